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
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

const (
	// warmUp pods are bound before any clock starts, so that a scheduler's start is not charged to the others.
	warmUp      = 15
	warmUpLimit = 15 * time.Minute
	// A scheduler has settled once it has written nothing for so long. zonewise rests for up to four seconds between two
	// rounds of writes, and one more round follows the last of them.
	quietPeriod = 10 * time.Second
)

// commonConfig gives both schedulers a client rate that never holds them back.
const commonConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {qps: 5000, burst: 5000}
`

// uncappedProfile is zonewise's default profile, except that one namespace may ask for all its nodes at once.
var uncappedProfile = fmt.Sprintf(`
profiles:
  - schedulerName: zonewise
    plugins:
      multiPoint:
        enabled: [{name: VolumeTopology}, {name: ZoneSpread, weight: 2}, {name: AttachLimit, weight: 2}, {name: ZoneDemand}]
        disabled: [{name: PodTopologySpread}, {name: NodeVolumeLimits}]
      postFilter:
        enabled: [{name: AttachLimit}, {name: ZoneDemand}]
    pluginConfig:
      - {name: ZoneDemand, args: {maxRequests: %[1]d, maxRequestsPerNamespace: %[1]d}}
`, mostOrders)

// A sample is one run's figures. One that could not be worked out, as no pod was bound in time, is NaN.
type sample struct {
	bound, rate, cpuMillis, p99Millis, peakMiB float64

	// refused counts the waiting pods that were judged in time.
	refused float64
	// These are the outage's. The rate above is the one during it.
	rateBefore, idleMillicores, idleWrites float64
	// These are the wake-up's. Its CPU time is that of both its steps, and its other figures are those of the second.
	ordered, askSeconds, bindSeconds float64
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
			log.Printf("%s, %s, round %d: %.0f handled, %.1f a second, %.2f ms of CPU each, %.0f MiB", w, by, round+1, s.bound, s.rate, s.cpuMillis, s.peakMiB)
			r.samples[series{w, by}] = append(r.samples[series{w, by}], s)
		}
		slices.Reverse(turns) // so that neither always follows the other
	}
	// Profiling costs CPU, so this run's figures are dropped.
	if b.profiles != "" {
		if _, err := (&trial{bench: b, workload: w, by: zonewise, profiled: true}).run(ctx); err != nil {
			return fmt.Errorf("profiling %s: %w", w, err)
		}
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
	profiled bool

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
		t.remove(ctx, append(t.litter, t.watcher.provisioned())...),
		api.DeleteAllOf(ctx, &v1.Pod{}, client.InNamespace(v1alpha1.PlaceholderNamespace)),
		api.DeleteAllOf(ctx, &v1.Event{}, client.InNamespace(metav1.NamespaceDefault)))
}

func (t *trial) schedule(ctx context.Context) (s sample, err error) {
	how := rig.Scheduler{Stock: t.by == stock, Serve: true, Config: commonConfig}
	if t.by == zonewise && t.workload == wakeUp {
		how.Config += uncappedProfile
	}
	if t.process, err = t.cluster.StartScheduler(ctx, how); err != nil {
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
	switch t.workload {
	case restart:
		return t.restart(ctx)
	case outage:
		return t.outage(ctx)
	case bystanders:
		return t.bystanders(ctx)
	case wakeUp:
		return t.wakeUp(ctx)
	default:
		return t.flow(ctx, measured, t.pods, t.limit)
	}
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
	storage, pods := t.workload.objects(at, count, t.by, t.options)
	t.litter = append(t.litter, pods)
	if err := t.add(ctx, storage); err != nil {
		return sample{}, err
	}
	until, profile := placed, ""
	switch at {
	case stranded:
		until = decided
	case measured:
		profile = string(t.workload)
	}
	return t.window(ctx, profile, func(ctx context.Context) (int, error) { return t.createAndAwait(ctx, pods, at, until, count, limit) })
}

// restart measures the deletion of running replicas, and the placing of their next pods.
func (t *trial) restart(ctx context.Context) (sample, error) {
	storage, pod := restart.builders(measured, t.pods, t.by, t.options)
	running := batch{t.pods, func(i int) []fx.Fixture {
		return []fx.Fixture{pod(i).WithLabels(before.labels()).OnNode(nodeName(i % t.nodes))}
	}}
	if err := errors.Join(t.add(ctx, storage), t.add(ctx, running)); err != nil {
		return sample{}, err
	}
	return t.window(ctx, string(restart), func(ctx context.Context) (int, error) {
		if err := t.remove(ctx, running); err != nil {
			return 0, err
		}
		return t.createAndAwait(ctx, podsOf(t.pods, pod), measured, placed, t.pods, t.limit)
	})
}

// createAndAwait creates the objects, and returns how many pods of the stage have got that far, once all have or the
// time is up.
func (t *trial) createAndAwait(ctx context.Context, objects batch, at stage, until outcome, count int, limit time.Duration) (int, error) {
	creating, failed := errgroup.WithContext(ctx)
	creating.Go(func() error { return t.create(ctx, objects) })
	handled := t.watcher.await(failed, progress{at, until}, count, limit)
	return handled, creating.Wait()
}

// window measures the scheduler while work runs, which returns how many objects were handled. A profiled trial writes
// the CPU profile of that time under the given name, unless that is "".
func (t *trial) window(ctx context.Context, profile string, work func(context.Context) (int, error)) (sample, error) {
	// Serving /metrics costs CPU, so it is read outside the window.
	earlier, err := countersOf(ctx, t.process)
	from, usageErr := usageOf(t.process)
	if err = errors.Join(err, usageErr); err != nil {
		return sample{}, err
	}

	start, done := time.Now(), make(chan struct{})
	var profiler errgroup.Group
	if t.profiled && profile != "" {
		path := filepath.Join(t.profiles, profile+".pprof")
		log.Printf("writing %s", path)
		profiler.Go(func() error { return recordProfile(ctx, t.process, path, done) })
	}
	count, workErr := work(ctx)
	handled, took := float64(count), time.Since(start)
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
	return s, errors.Join(workErr, profiler.Wait(), usageErr, err)
}
