package shared

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// WakeOnChange has waiting pods tried again when a NodeGroup, VolumeLimit, StatefulSet or Deployment changes in a way
// that could help them.
//
// It takes the place of queueing hints for these kinds. The scheduling queue could watch them, but it would use
// informers of its own, and so might retry a pod before the View that the plugins read shows the change.
func (s *State) WakeOnChange(live *cluster.Live, activate func(...*v1.Pod)) {
	wake := (&waker{state: s, activate: activate}).wake
	spreads := func(pod *v1.Pod, profile *simulator.Profile) bool { return profile.MayWaitForZones(live.View, pod) }
	// FairShare depends on a workload's replica count. A StatefulSet's replica count and revisions also decide which
	// of its absent replicas count in a spread.
	resized := func(before, after metav1.Object) {
		if !cluster.IsIrrelevantUpdate(before, after) {
			wake(cause{cluster.StatefulSet, cmp.Or(after, before).GetNamespace()}, spreads)
		}
	}
	limitsChanged := func(_, _ metav1.Object) {
		wake(cause{kind: cluster.VolumeLimit}, func(pod *v1.Pod, profile *simulator.Profile) bool { return profile.AttachLimit && volumes.Any(pod) })
	}
	live.OnMissedDeletion(func() { wake(cause{}, func(*v1.Pod, *simulator.Profile) bool { return true }) })
	// A NodeGroup can add a zone to a pod's spread domains, remove one, or make one Unavailable.
	live.OnChange(cluster.NodeGroup, func(before, after metav1.Object) {
		if before == nil || after == nil || !groups.SameEligibility(before.(*v1alpha1.NodeGroup), after.(*v1alpha1.NodeGroup)) {
			wake(cause{kind: cluster.NodeGroup}, spreads)
		}
	})
	// A VolumeLimit can be raised or deleted. It can also make a group ineligible for a pod, which removes spread
	// domains.
	live.OnChange(cluster.VolumeLimit, limitsChanged)
	// A VolumeAttributesClass can take volumes out of a VolumeLimit's parameters.
	live.OnChange(cluster.AttributesClass, limitsChanged)
	live.OnChange(cluster.StatefulSet, resized)
	live.OnChange(cluster.Deployment, resized)
}
