package upstream

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/rules/zones"
)

// Sampling says how many feasible nodes the scheduler finds and scores, once PreFilter has named a shortlist.
//
// The framework would take the shortlist for the whole cluster. In a cluster of 500 nodes it would score 100 of a zone's
// 167, where stock, which has no shortlist, scores them all. At 5,000 nodes it would score 617, and stock 500.
type Sampling struct {
	// Percentage is the configuration's percentageOfNodesToScore. A profile's own takes precedence.
	Percentage *int32
	Keys       zones.Keys
	// ConstraintsOf returns a pod's spread constraints, which may be its profile's defaults.
	ConstraintsOf func(*v1.Pod) []v1.TopologySpreadConstraint
}

// These are kube-scheduler's, which does not export them.
const (
	leastNodesToScore      = 100
	leastDefaultPercentage = 5
)

// nodesToScore returns the number for a pod that PreFilter allows on so many of the cluster's nodes.
//
// It is stock's number if the user has set a percentage or an extender, or if the pod prefers certain nodes. Otherwise
// the cluster's default percentage applies to the allowed nodes. So as many of a zone's nodes are compared as for a pod
// that may go to any zone.
func (s Sampling) nodesToScore(profile framework.Framework, pod *v1.Pod, allowed, cluster int) int {
	percentage, of := int(ptr.Deref(profile.PercentageOfNodesToScore(), ptr.Deref(s.Percentage, 0))), cluster
	if percentage == 0 {
		percentage = max(50-cluster/125, leastDefaultPercentage)
		if len(profile.Extenders()) == 0 && !s.hasPreference(pod) {
			of = allowed
		}
	}
	return max(of*percentage/100, leastNodesToScore)
}

// hasPreference reports whether the pod asks for something that only scores, and that few of a zone's nodes may have.
func (s Sampling) hasPreference(pod *v1.Pod) bool {
	if a := pod.Spec.Affinity; a != nil && (a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0) {
		return true
	}
	return slices.ContainsFunc(s.ConstraintsOf(pod), func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.ScheduleAnyway && !s.Keys.Has(c.TopologyKey)
	})
}
