package upstream

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"zonewise.dev/zonewise/internal/pending"
)

// A FailureListener is told about the failed scheduling attempts of one profile.
type FailureListener struct {
	Attempts *pending.Store
	// WritesCondition is set if the listener writes the PodScheduled condition of a rejected pod, so that
	// kube-scheduler must not.
	WritesCondition bool
	// WaitsItsTurn gives the field of that name in a pending.Attempt.
	WaitsItsTurn func(*v1.Pod) bool
	// Failed is called once the attempt is recorded, and the pod is back in the queue.
	Failed func(*v1.Pod)
}

// OnFailure passes every failed attempt to its profile's listener, if that has one.
// Unlike PostFilter, the failure handler also runs when there are no nodes, and after Reserve.
func OnFailure(sched *kube.Scheduler, listeners map[string]*FailureListener) {
	stock := sched.FailureHandler
	sched.FailureHandler = func(ctx context.Context, f framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time) {
		if listener := listeners[f.ProfileName()]; listener != nil {
			f = &intercept{Framework: f, ctx: ctx, listener: listener}
			defer listener.Failed(info.Pod)
		}
		stock(ctx, f, info, status, nomination, start)
	}
}

// intercept wraps a framework to take over the stock failure handler's update of the pod's status. That handler would
// write the reason Unschedulable after every attempt. While zonewise has a node on order for the pod, an autoscaler
// must not see that reason, or it would add a second node.
type intercept struct {
	framework.Framework
	ctx      context.Context // PatchPodStatus takes none, and the value lives for one call.
	listener *FailureListener
}

func (i *intercept) APICacher() fwk.APICacher { return statusWriter{i.Framework.APICacher(), i} }

// statusWriter overrides PatchPodStatus, the only method that the failure handler calls. The embedded APICacher is nil
// unless the scheduler makes its API calls asynchronously.
type statusWriter struct {
	fwk.APICacher
	*intercept
}

func (w statusWriter) PatchPodStatus(pod *v1.Pod, conditions []*v1.PodCondition, nomination *fwk.NominatingInfo) (<-chan error, error) {
	status := pod.Status.DeepCopy()
	attempt := w.listener.Attempts.Of(pod)
	if nomination.Mode() == fwk.ModeOverride {
		status.NominatedNodeName, attempt.Nominated = nomination.NominatedNodeName, nomination.NominatedNodeName
	}
	attempt.Condition, attempt.Erred = nil, conditions[0].Reason != v1.PodReasonUnschedulable
	attempt.WaitsItsTurn = !attempt.Erred && w.listener.WaitsItsTurn(pod)
	if w.listener.WritesCondition && !attempt.Erred {
		attempt.Condition, conditions = conditions[0], nil
	}
	w.listener.Attempts.Record(pod, attempt)

	if w.APICacher != nil {
		return w.APICacher.PatchPodStatus(pod, conditions, nomination)
	}
	for _, condition := range conditions {
		podutil.UpdatePodCondition(status, condition)
	}
	return nil, util.PatchPodStatus(w.ctx, w.ClientSet(), pod.Name, pod.Namespace, &pod.Status, status)
}
