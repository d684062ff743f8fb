// Package soak runs random work under random faults on a real control plane, and has the
// record judged by package check. It reaches zonewise only as a program, through package proxy.
//
// A seed fixes what the soak does and in which order. It cannot fix how the processes interleave,
// so a failing seed is likely to fail again, not certain to.
package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/soak/check"
	"zonewise.dev/zonewise/test/soak/history"
	"zonewise.dev/zonewise/test/soak/proxy"
)

// StartCluster starts a control plane that a soak can run on.
func StartCluster(ctx context.Context) (*rig.Cluster, error) {
	cluster, err := rig.Start(ctx, rig.Options{
		Install: rig.Manifests, Controllers: []string{"statefulset", "deployment", "replicaset"},
		// It would only slow the API server down: the proxy does the throttling.
		APIServerFlags: map[string]string{"enable-priority-and-fairness": "false"},
	})
	if err != nil {
		return nil, err
	}
	// The scheduler runs as a process here, and its Deployment would make a new ReplicaSet after each reset.
	if err := cluster.Client.DeleteAllOf(ctx, &appsv1.Deployment{}, client.InNamespace(v1alpha1.SystemNamespace)); err != nil {
		return nil, errors.Join(err, cluster.Stop())
	}
	return cluster, nil
}

// Options says how long a seed is, and what it runs.
type Options struct {
	Seed uint64
	// Faults is how many to inject. Each comes with StepsPerFault changes to the workloads, limits and groups.
	Faults, StepsPerFault int
	// Pace is the time from one fault to the next.
	Pace time.Duration
	// APIServerRestarts is how many of the faults are one. Each takes many seconds.
	APIServerRestarts int
	// ScaleDowns is how many times the autoscaler may remove nodes once all is at rest.
	ScaleDowns int
	// Lag is as in check.Config.
	Lag time.Duration
	// Patience is how long the cluster may take to come to rest. Below five minutes, no pod can owe its node to the queue's flush.
	Patience time.Duration
	// Scheduler is the path of the program to test, or "" for bin/zonewise-scheduler.
	Scheduler string
}

// Defaults make a seed of about a minute.
var Defaults = Options{Seed: 1, Faults: 30, StepsPerFault: 3, Pace: 900 * time.Millisecond, APIServerRestarts: 1, ScaleDowns: 2, Lag: 4 * time.Second, Patience: time.Minute}

// A run is one seed.
type run struct {
	Options
	cluster *rig.Cluster
	log     *history.Log
	// random is used by the main goroutine alone, and never by what it has seen of the cluster.
	random *rand.Rand

	proxy    *proxy.Proxy
	replicas *replicas
	world    *world
	work     work

	// background is what runs until the context ends.
	background sync.WaitGroup
	abort      context.CancelCauseFunc
	result     Result
}

// Run plays one seed, and leaves the cluster as it found it. An error means that the soak could not be run to a verdict.
func Run(ctx context.Context, cluster *rig.Cluster, opts Options) (*Result, error) {
	r := &run{Options: opts, cluster: cluster, log: &history.Log{}, random: rand.New(rand.NewPCG(opts.Seed, 0))}
	r.result = Result{Seed: opts.Seed, Faults: map[FaultKind]int{}}
	started := time.Now()

	playing, abort := context.WithCancelCause(ctx)
	r.abort = abort
	err := r.play(playing)
	if cause := context.Cause(playing); cause != nil {
		err = cause
	}
	abort(nil)
	r.background.Wait()

	r.result.History = r.log.Snapshot()
	always, counts := r.checker().Always()
	r.result.Violations, r.result.Counts = append(always, r.result.Violations...), counts
	err = errors.Join(err, cluster.Reset(ctx))
	r.result.Took = time.Since(started)
	if err != nil {
		err = fmt.Errorf("seed %d: %w", opts.Seed, err)
	}
	return &r.result, err
}

func (r *run) checker() *check.Checker {
	return check.New(r.log.Snapshot(), check.Config{Lag: r.Lag, MaxRequests: maxRequests, MaxRequestsPerNamespace: maxRequestsPerNamespace})
}

func (r *run) play(ctx context.Context) error {
	for _, phase := range []struct {
		name string
		play func(context.Context) error
	}{
		{"record", r.record}, {"world", r.startWorld}, {"schedulers", r.startSchedulers},
		{"faults", r.storm}, {"obstacles", r.endure}, {"calm", r.calm}, {"scale-down", r.scaleDown}, {"empty", r.empty},
	} {
		r.log.Note(history.Phase, phase.name)
		if err := phase.play(ctx); err != nil {
			return fmt.Errorf("in the phase %q: %w", phase.name, err)
		}
		if len(r.result.Violations) > 0 {
			break
		}
	}
	return nil
}

// storm interleaves work and faults. It ends with work alone: a new leader tries every pod afresh, which would hide a missing wake-up.
func (r *run) storm(ctx context.Context) error {
	const quietBeats = 3
	faults := r.drawFaults()
	obstacles := r.drawObstacles(len(faults))
	for beat := range len(faults) + quietBeats {
		r.raise(obstacles, beat)
		if beat == 0 || beat == len(faults) {
			if err := r.addWorkloadToEachPool(ctx); err != nil {
				return err
			}
		}
		if beat < len(faults) {
			r.result.Faults[faults[beat]]++
			if err := r.inject(ctx, faults[beat]); err != nil {
				return err
			}
		}
		for range r.StepsPerFault {
			if err := errors.Join(r.step(ctx), sleep(ctx, r.Pace/time.Duration(r.StepsPerFault))); err != nil {
				return err
			}
		}
	}
	return nil
}

// every calls do in the background, once in each scanPeriod, until the context ends.
func (r *run) every(ctx context.Context, do func()) {
	r.background.Go(func() {
		for sleep(ctx, scanPeriod) == nil {
			do()
		}
	})
}

// atEnd calls do once the context has ended, before Run returns.
func (r *run) atEnd(ctx context.Context, do func()) {
	r.background.Go(func() {
		<-ctx.Done()
		do()
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
