package queuefilter

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// A Selective plugin can tell from some events alone which pods they concern. Its hints are then asked about no others.
type Selective interface {
	// Subjects names the objects that the pod depends on. It goes by the pod alone.
	Subjects(pod *v1.Pod) []types.NamespacedName
	// Subject names what an event is about, if the hints would skip every pod that does not depend on that.
	Subject(before, after any) (subject types.NamespacedName, ok bool)
}

// pluginHints are one plugin's queueing hints.
type pluginHints struct {
	hints []fwk.ClusterEventWithHint
	// selective is nil for a plugin that is not.
	selective Selective
}

// A change is an event with its objects, whose type is the stock queue's.
type change struct {
	event         fwk.ClusterEvent
	before, after any
}

func (v pluginHints) hintsAt(event fwk.ClusterEvent) []fwk.QueueingHintFn {
	var hints []fwk.QueueingHintFn
	for _, hint := range v.hints {
		if framework.MatchClusterEvents(hint.Event, event) {
			hints = append(hints, hint.QueueingHintFn)
		}
	}
	return hints
}

// wakes reads the hints as the stock queue does: one that is nil, or fails, says yes.
func (c change) wakes(logger klog.Logger, pod *v1.Pod, hints []fwk.QueueingHintFn) bool {
	return slices.ContainsFunc(hints, func(hint fwk.QueueingHintFn) bool {
		if hint == nil {
			return true
		}
		answer, err := hint(logger, pod, c.before, c.after)
		return err != nil || answer != fwk.QueueSkip
	})
}
