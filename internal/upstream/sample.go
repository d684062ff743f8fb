package upstream

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/zones"
)

// A sample says how many feasible nodes the scheduler finds and scores, once PreFilter has named a shortlist.
//
// The framework would take the shortlist for the whole cluster. In a cluster of 500 nodes it would score 100 of a zone's
// 167, where stock, which has no shortlist, scores them all. At 5,000 nodes it would score 617, and stock 500.
type sample struct {
	// cluster counts all the nodes.
	cluster int
	// configured is percentageOfNodesToScore, or 0 for the default.
	configured    int32
	hasPreference bool
}

// These are kube-scheduler's, which does not export them.
const (
	leastNodesToScore      = 100
	leastDefaultPercentage = 5
)

// percentageOf returns the percentageOfNodesToScore for a shortlist of that many nodes.
//
// If the user has asked for a percentage, or the pod for certain nodes, as many nodes are scored as in stock. Otherwise
// the cluster's default percentage applies to the shortlist. So as many of a zone's nodes are compared as for a pod that
// may go to any zone.
func (s sample) percentageOf(shortlist int) int32 {
	percentage := int(s.configured)
	if percentage == 0 {
		if percentage = max(50-s.cluster/125, leastDefaultPercentage); !s.hasPreference {
			return int32(percentage)
		}
	}
	wanted := max(s.cluster*percentage/100, leastNodesToScore)
	if wanted >= shortlist {
		return 100
	}
	return int32((100*wanted + shortlist - 1) / shortlist)
}

// hasPreference reports whether the pod asks for something that only scores, and that few of a zone's nodes may have.
func hasPreference(pod *v1.Pod, keys zones.Keys) bool {
	if a := pod.Spec.Affinity; a != nil && (a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0) {
		return true
	}
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.ScheduleAnyway && !keys.Has(c.TopologyKey)
	})
}
