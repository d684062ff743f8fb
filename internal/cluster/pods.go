package cluster

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Refusal returns the pod's PodScheduled condition if that is False, or nil.
func Refusal(pod *v1.Pod) *v1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == v1.PodScheduled && c.Status == v1.ConditionFalse {
			return c
		}
	}
	return nil
}

// IsUnscheduledFor reports whether the pod's PodScheduled condition is False with one of the reasons.
func IsUnscheduledFor(pod *v1.Pod, reasons ...string) bool {
	refusal := Refusal(pod)
	return refusal != nil && slices.Contains(reasons, refusal.Reason)
}

// IsSchedulable reports whether a scheduler would try the unbound pod: it is not being deleted, and has no gate.
func IsSchedulable(pod *v1.Pod) bool {
	return pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
}
