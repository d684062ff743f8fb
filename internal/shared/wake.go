package shared

import (
	"cmp"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// WakeOnChange stands in for queueing hints on the kinds that the queue has no events for. It could
// watch them itself, but through informers of its own, which may be ahead of the view that the plugins read.
func (s *State) WakeOnChange(live *cluster.Live, activate func(...*v1.Pod)) error {
	wake := func(helps func(*v1.Pod, *simulator.Profile) bool) {
		activate(slices.DeleteFunc(live.UnboundPods(), func(pod *v1.Pod) bool {
			profile := s.Profiles[pod.Spec.SchedulerName]
			return profile == nil || !helps(pod, profile) || live.NodeNameOf(pod) != ""
		})...)
	}
	spreads := func(pod *v1.Pod, profile *simulator.Profile) bool { return profile.SpreadsOverZones(live.Keys, pod) }
	// A workload's size bears on FairShare, and a StatefulSet's size and revisions on which absent replicas count.
	resized := func(before, after metav1.Object) {
		if !cluster.SameToRules(before, after) {
			namespace := cmp.Or(after, before).GetNamespace()
			wake(func(pod *v1.Pod, profile *simulator.Profile) bool {
				return pod.Namespace == namespace && spreads(pod, profile)
			})
		}
	}
	live.OnMissedDeletion(func() { wake(func(*v1.Pod, *simulator.Profile) bool { return true }) })
	return errors.Join(
		// A group adds or removes a domain, or makes one Unavailable.
		live.OnChange(cluster.NodeGroup, func(before, after metav1.Object) {
			if before == nil || after == nil || !groups.SameEligibility(before.(*v1alpha1.NodeGroup), after.(*v1alpha1.NodeGroup)) {
				wake(spreads)
			}
		}),
		// A limit can give way, or make a group ineligible.
		live.OnChange(cluster.VolumeLimit, func(_, _ metav1.Object) {
			wake(func(pod *v1.Pod, profile *simulator.Profile) bool { return profile.AttachLimit && volumes.Any(pod) })
		}),
		live.OnChange(cluster.StatefulSet, resized),
		live.OnChange(cluster.Deployment, resized),
	)
}
