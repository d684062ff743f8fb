package queuefilter

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Selective is implemented by a plugin that can tell which pods an event concerns without looking at every pod. For
// example, a change to a claim concerns only the pods that mount it. The filter then runs the plugin's hints for those
// pods only.
type Selective interface {
	// Subjects names the objects that the pod depends on. The result must depend on nothing but the pod.
	Subjects(pod *v1.Pod) []types.NamespacedName
	// Subject names the object that an event is about. It may return ok only if the plugin's hints would skip every
	// pod that does not have that object among its Subjects.
	Subject(before, after any) (subject types.NamespacedName, ok bool)
}

// pluginHints are one plugin's queueing hints.
type pluginHints struct {
	hints []fwk.ClusterEventWithHint
	// selective is nil if the plugin does not implement Selective.
	selective Selective
}

// A change is a cluster event with its old and new object, as the stock queue receives them.
type change struct {
	event         fwk.ClusterEvent
	before, after any
}

func (p pluginHints) hintsAt(event fwk.ClusterEvent) []fwk.QueueingHintFn {
	var hints []fwk.QueueingHintFn
	for _, hint := range p.hints {
		if framework.MatchClusterEvents(hint.Event, event) {
			hints = append(hints, hint.QueueingHintFn)
		}
	}
	return hints
}

// wakes reports whether one of the hints wants the pod to be tried again. As in the stock queue, a hint that is nil or
// returns an error does.
func (c change) wakes(logger klog.Logger, pod *v1.Pod, hints []fwk.QueueingHintFn) bool {
	return slices.ContainsFunc(hints, func(hint fwk.QueueingHintFn) bool {
		if hint == nil {
			return true
		}
		answer, err := hint(logger, pod, c.before, c.after)
		return err != nil || answer != fwk.QueueSkip
	})
}
