package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
)

const (
	// warmUp pods are bound before any clock starts, so that a scheduler's start is not charged to the others.
	warmUp      = 15
	warmUpLimit = 15 * time.Minute
	// A scheduler has settled once it has written nothing for so long.
	quietPeriod = 2 * time.Second
)

// A sample is one run's figures. One that could not be worked out, as no pod was bound in time, is NaN.
type sample struct {
	bound, rate, cpuMillis, p99Millis, peakMiB float64

	// The rest is the outage's. The rate above is the one during it.
	rateBefore, refused, idleMillicores, idleWrites float64
}

// measure runs the workload with each scheduler in turn, round after round.
func (b *bench) measure(ctx context.Context, w workload, r *report) error {
	if err := b.create(ctx, b.setting(w)...); err != nil {
		return err
	}
	turns := slices.Clone(b.schedulers)
	for round := range b.rounds {
		for _, by := range turns {
			s, err := (&trial{bench: b, workload: w, by: by}).run(ctx)
			if err != nil {
				return fmt.Errorf("%s with %s: %w", w, by, err)
			}
			log.Printf("%s, %s, round %d: %.0f pods, %.1f pods/s, %.2f ms of CPU each, %.0f MiB", w, by, round+1, s.bound, s.rate, s.cpuMillis, s.peakMiB)
			r.samples[series{w, by}] = append(r.samples[series{w, by}], s)
		}
		slices.Reverse(turns) // so that neither always follows the other
	}
	// Profiling costs CPU, so this run's figures are dropped.
	if b.profiles != "" {
		path := filepath.Join(b.profiles, string(w)+".pprof")
		if _, err := (&trial{bench: b, workload: w, by: zonewise, profile: path}).run(ctx); err != nil {
			return fmt.Errorf("profiling %s: %w", w, err)
		}
		log.Printf("wrote %s", path)
	}
	if w == b.workloads[len(b.workloads)-1] {
		return nil
	}
	return b.remove(ctx, b.setting(w)...)
}

// A trial is one run: a new scheduler process, on a cluster that is left as it was found.
type trial struct {
	*bench
	workload workload
	by       scheduler
	// profile is where the CPU profile of the measured stage goes, or "".
	profile string

	process *rig.Process
	watcher *watcher
	litter  []batch
}

func (t *trial) run(ctx context.Context) (s sample, err error) {
	if t.watcher, err = t.watch(ctx); err == nil {
		s, err = t.schedule(ctx)
	}
	if err = errors.Join(err, t.watcher.stop()); err != nil {
		return s, err
	}
	api := t.cluster.Client
	return s, errors.Join(
		t.remove(ctx, t.litter...),
		api.DeleteAllOf(ctx, &v1.Pod{}, client.InNamespace(v1alpha1.PlaceholderNamespace)),
		api.DeleteAllOf(ctx, &v1.Event{}, client.InNamespace(metav1.NamespaceDefault)))
}

func (t *trial) schedule(ctx context.Context) (s sample, err error) {
	// Both get a client rate that never holds them back.
	t.process, err = t.cluster.StartScheduler(ctx, rig.Scheduler{
		Stock: t.by == stock, Serve: true, Args: []string{"--kube-api-qps=5000", "--kube-api-burst=5000"},
	})
	if err != nil {
		return s, err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w\nthe end of its log:\n%s", err, t.process.Tail(10))
		}
		t.process.Kill()
	}()
	if err := rig.Within(ctx, warmUpLimit, t.ready(ctx)); err != nil {
		return s, err
	}
	if s, err = t.flow(ctx, warming, warmUp, warmUpLimit); err != nil {
		return s, err
	} else if s.bound < warmUp {
		return s, fmt.Errorf("only %.0f of the %d pods of the warm-up were bound", s.bound, warmUp)
	}
	if t.workload == outage {
		return t.outage(ctx)
	}
	return t.flow(ctx, measured, t.pods, t.limit)
}

func (t *trial) ready(ctx context.Context) rig.Condition {
	return func() error {
		if status, exited := t.process.Exited(); exited {
			return rig.Final(fmt.Errorf("the scheduler exited with status %d", status))
		}
		_, err := t.process.Get(ctx, "/readyz")
		return err
	}
}

// flow measures one stage. The clocks start before any of its pods exists:
// scheduling runs ahead of binding, and would otherwise escape them.
func (t *trial) flow(ctx context.Context, at stage, count int, limit time.Duration) (sample, error) {
	claims, pods := t.workload.claims(at, count), t.workload.pods(at, count, t.by)
	t.litter = append(t.litter, pods, claims, t.workload.provisioned(at, count))
	if err := t.create(ctx, claims); err != nil {
		return sample{}, err
	}
	// Serving /metrics costs CPU, so it is read outside the window.
	earlier, err := countersOf(ctx, t.process)
	from, usageErr := usageOf(t.process)
	if err = errors.Join(err, usageErr); err != nil {
		return sample{}, err
	}

	start, done := time.Now(), make(chan struct{})
	beside, failed := errgroup.WithContext(ctx)
	if t.profile != "" && at == measured {
		beside.Go(func() error { return recordProfile(ctx, t.process, t.profile, done) })
	}
	beside.Go(func() error { return t.create(ctx, pods) })
	handled := float64(t.watcher.await(failed, at, count, limit))
	took := time.Since(start)
	to, usageErr := usageOf(t.process)
	close(done)

	later, err := countersOf(ctx, t.process)
	s := sample{
		bound: handled, rate: handled / took.Seconds(), cpuMillis: math.NaN(), peakMiB: to.peakMiB,
		p99Millis: 1000 * later.attempts.quantileSince(earlier.attempts, 0.99),
	}
	if handled > 0 {
		s.cpuMillis = 1000 * (to.cpuSeconds - from.cpuSeconds) / handled
	}
	return s, errors.Join(beside.Wait(), usageErr, err)
}

// outage has one process bind the same kind of pods twice: before the stranded pods come, and while they wait.
func (t *trial) outage(ctx context.Context) (sample, error) {
	t.litter = append(t.litter, lostGroup())
	if err := t.create(ctx, lostGroup()); err != nil {
		return sample{}, err
	}
	calm, err := t.flow(ctx, before, t.pods, t.limit)
	if err != nil {
		return sample{}, err
	}
	refused, err := t.flow(ctx, stranded, t.waiting, t.limit)
	if err = errors.Join(err, t.settle(ctx)); err != nil {
		return sample{}, err
	}
	s, err := t.flow(ctx, measured, t.pods, t.limit)
	if err = errors.Join(err, t.settle(ctx)); err != nil {
		return sample{}, err
	}
	s.rateBefore, s.refused = calm.rate, refused.bound

	earlier, err := countersOf(ctx, t.process)
	from, fromErr := usageOf(t.process)
	pause(ctx, t.idle)
	to, toErr := usageOf(t.process)
	later, laterErr := countersOf(ctx, t.process)
	s.idleMillicores, s.idleWrites, s.peakMiB = 1000*(to.cpuSeconds-from.cpuSeconds)/t.idle.Seconds(), later.writes-earlier.writes, to.peakMiB
	return s, errors.Join(err, fromErr, toErr, laterErr)
}

// settle waits until the scheduler has stopped writing, or the time is up. One that never stops shows in the idle writes.
func (t *trial) settle(ctx context.Context) error {
	writes := -1.0
	for start := time.Now(); time.Since(start) < t.limit; pause(ctx, quietPeriod) {
		now, err := countersOf(ctx, t.process)
		if err != nil || now.writes == writes {
			return err
		}
		writes = now.writes
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
