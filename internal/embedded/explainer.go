package embedded

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/podstatus"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
)

const (
	// rest follows each pass, and grows with its cost, which leaves the CPU to scheduling.
	leastRest  = 100 * time.Millisecond
	restFactor = 9
	// recheck is the longest time between two passes.
	recheck = 10 * time.Second
)

// explainer tells the waiting pods what they need. It also wakes those that fit by now for
// a reason that the queue has no event for, such as a hold on a pool or a deadline that has run out.
type explainer struct {
	shared   *shared.State
	cluster  *simulator.Cluster
	attempts *pending.Store
	writer   *podstatus.Writer
	activate func(...*v1.Pod)
	// news holds one signal.
	news chan struct{}
}

func newExplainer(state *shared.State, attempts *pending.Store, writer *podstatus.Writer, activate func(...*v1.Pod)) *explainer {
	return &explainer{
		shared: state, cluster: simulator.NewCluster(state.View, state.Groups, state.Pools), attempts: attempts, writer: writer, activate: activate,
		news: make(chan struct{}, 1),
	}
}

// rejected never blocks. The attempt has no condition, since the stock failure handler writes that.
func (e *explainer) rejected(pod *v1.Pod) {
	e.attempts.Record(pod, pending.Attempt{})
	select {
	case e.news <- struct{}{}:
	default:
	}
}

func (e *explainer) run(ctx context.Context) {
	ticks := time.Tick(recheck)
	for {
		// A pod that a rule unknown to zonewise rejects seems to fit. Waking it after each rejection would never end.
		wake := false
		select {
		case <-ctx.Done():
			return
		case <-e.news:
		case <-ticks:
			wake = true
		}
		began := time.Now()
		if fitting := e.explain(began); wake {
			e.activate(fitting...)
		}
		time.Sleep(min(max(leastRest, restFactor*time.Since(began)), recheck))
	}
}

// explain publishes a verdict on each waiting pod, and returns those that fit a node.
func (e *explainer) explain(now time.Time) (fitting []*v1.Pod) {
	m := e.cluster.Model(now)
	m.ShapeLimit = simulator.MaxShapes
	for _, pod := range m.View.UnboundPods() {
		profile := e.shared.Profiles[pod.Spec.SchedulerName]
		if profile == nil || !cluster.IsSchedulable(pod) || m.IsAssumed(pod) || e.attempts.Of(pod).Count == 0 && !cluster.Says(pod, v1.PodReasonUnschedulable) {
			continue
		}
		p := m.Pod(pod, *profile)
		if p == nil {
			continue
		}
		d := demand.Of(m, p)
		if d.FitsNow {
			fitting = append(fitting, pod)
		}
		if profile.ZoneDemand {
			e.writer.Publish(pod, &podstatus.Verdict{Needed: d.Needed, Reason: d.Reason, Sentences: d.Sentences()})
		}
	}
	e.writer.Confirm()
	return fitting
}
