// Package hints has helpers for writing the plugins' queueing hints.
package hints

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/rules/volumes"
)

// Always returns a hint that has a rejected pod tried again after every such event.
func Always(resource fwk.EventResource, action fwk.ActionType) fwk.ClusterEventWithHint {
	return fwk.ClusterEventWithHint{Event: fwk.ClusterEvent{Resource: resource, ActionType: action}}
}

// When returns a hint that has a rejected pod tried again if helps returns true. For an addition before is nil, and
// for a deletion after is nil.
func When[T any](resource fwk.EventResource, action fwk.ActionType, helps func(pod *v1.Pod, before, after *T) bool) fwk.ClusterEventWithHint {
	event := Always(resource, action)
	event.QueueingHintFn = func(_ klog.Logger, pod *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
		before, _ := oldObj.(*T)
		after, _ := newObj.(*T)
		// Neither is set for an object whose deletion the watch missed.
		if before == nil && after == nil || helps(pod, before, after) {
			return fwk.Queue, nil
		}
		return fwk.QueueSkip, nil
	}
	return event
}

// Mounts reports whether the pod uses the claim.
func Mounts(pod *v1.Pod, namespace, claim string) bool {
	return pod.Namespace == namespace && slices.ContainsFunc(pod.Spec.Volumes, func(vol v1.Volume) bool { return volumes.ClaimName(pod, &vol) == claim })
}
