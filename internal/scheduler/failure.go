package scheduler

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"zonewise.dev/zonewise/internal/host"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/report"
)

// failureHandler lets the controller see every failed attempt: with no nodes and after Reserve too, where PostFilter does not run.
func failureHandler(stock kube.FailureHandlerFn, h *host.Host, attempts *pending.Store, writer *report.Writer, wake func()) kube.FailureHandlerFn {
	return func(ctx context.Context, f framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time) {
		if profile := h.Profiles[f.ProfileName()]; profile != nil {
			f = &intercept{Framework: f, ctx: ctx, attempts: attempts, writer: writer, ours: profile.ZoneDemand}
			defer wake()
		}
		stock(ctx, f, info, status, nomination, start)
	}
}

// intercept is a framework that takes over the stock handler's one write, the pod's status.
// Stock would write Unschedulable at every retry, which an autoscaler must not see while a request covers the pod.
type intercept struct {
	framework.Framework
	ctx      context.Context // PatchPodStatus takes none, and the value lives for one call.
	attempts *pending.Store
	writer   *report.Writer
	// ours is set if the writer is to write the condition.
	ours bool
}

func (i *intercept) APICacher() fwk.APICacher { return statusWriter{i.Framework.APICacher(), i} }

// statusWriter is asked for nothing but PatchPodStatus. The APICacher in it is nil unless calls are asynchronous.
type statusWriter struct {
	fwk.APICacher
	*intercept
}

func (w statusWriter) PatchPodStatus(pod *v1.Pod, conditions []*v1.PodCondition, nomination *fwk.NominatingInfo) (<-chan error, error) {
	status := pod.Status.DeepCopy()
	attempt := w.attempts.Of(pod)
	if nomination.Mode() == fwk.ModeOverride {
		status.NominatedNodeName, attempt.Nominated = nomination.NominatedNodeName, nomination.NominatedNodeName
	}
	attempt.Condition, attempt.Erred = nil, conditions[0].Reason != v1.PodReasonUnschedulable
	if w.ours && !attempt.Erred {
		attempt.Condition, conditions = conditions[0], nil
	}
	if w.attempts.Record(pod, attempt); w.ours {
		w.writer.Attempted(pod)
	}

	if w.APICacher != nil {
		return w.APICacher.PatchPodStatus(pod, conditions, nomination)
	}
	for _, condition := range conditions {
		podutil.UpdatePodCondition(status, condition)
	}
	return nil, util.PatchPodStatus(w.ctx, w.ClientSet(), pod.Name, pod.Namespace, &pod.Status, status)
}
