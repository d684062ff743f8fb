package embedded

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/podstatus"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
)

const (
	// After each pass the explainer rests for restFactor times as long as the pass took, and at least leastRest. That
	// leaves the CPU to scheduling.
	leastRest  = 100 * time.Millisecond
	restFactor = 9
	// recheck is the longest time between two passes.
	recheck = 10 * time.Second
	// maxActivations bounds how often in a row a pod is activated because it seems to fit. A plugin that zonewise does
	// not know may be what rejects it, and that plugin's queueing hints then decide when it is tried again.
	maxActivations = 2
)

// explainer stands in for the scale-up controller: it publishes what each waiting pod needs, but orders nothing. It
// also activates the pods that have come to fit for a reason that the scheduling queue has no event for, such as the
// end of a hold on a storage pool, or of a deadline.
type explainer struct {
	shared   *shared.State
	cluster  *simulator.Cluster
	attempts *pending.Store
	writer   *podstatus.Writer
	activate func(...*v1.Pod)
	// news holds one signal.
	news chan struct{}
	// activations counts, for each pod that seems to fit, how often it has been activated since it began to.
	activations map[types.UID]int
}

func newExplainer(state *shared.State, attempts *pending.Store, writer *podstatus.Writer, activate func(...*v1.Pod)) *explainer {
	return &explainer{
		shared: state, cluster: simulator.NewCluster(state.View, state.Groups, state.Pools), attempts: attempts, writer: writer, activate: activate,
		news: make(chan struct{}, 1),
	}
}

// rejected records a failed attempt and asks for a pass. It never blocks. The attempt has no condition, since the stock
// failure handler writes that.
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
		// Activate pods only on a tick. A pod that some other plugin rejects still seems to fit, and activating it
		// after each rejection would loop for ever.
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
			e.activateSparingly(fitting)
		}
		time.Sleep(min(max(leastRest, restFactor*time.Since(began)), recheck))
	}
}

func (e *explainer) activateSparingly(fitting []*v1.Pod) {
	activations := make(map[types.UID]int, len(fitting))
	for _, pod := range fitting {
		if activations[pod.UID] = e.activations[pod.UID] + 1; activations[pod.UID] <= maxActivations {
			e.activate(pod)
		}
	}
	e.activations = activations
}

// explain publishes a verdict on each waiting pod, and returns those that fit a node.
func (e *explainer) explain(now time.Time) (fitting []*v1.Pod) {
	m := e.cluster.Model(now)
	for _, pod := range m.LimitShapes() {
		profile := e.shared.Profiles[pod.Spec.SchedulerName]
		if profile == nil || !cluster.IsSchedulable(pod) || m.IsAssumed(pod) || e.attempts.Of(pod).Count == 0 && !cluster.IsUnscheduledFor(pod, v1.PodReasonUnschedulable) {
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
