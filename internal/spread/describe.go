package spread

import (
	"math"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cluster"
)

// KnownDomains returns the domains that have a node or an eligible group, sorted.
func (c *Constraint) KnownDomains() []string { return c.domains() }

// Selects returns the selector of the pods that the constraint counts, as kubectl's -l spells it.
func (c *Constraint) Selects() string { return c.tally.selector.String() }

// ReplicaClaimsSelector returns the pod's replica-claims selector, or nil if it has none that parses.
func ReplicaClaimsSelector(pod *v1.Pod) labels.Selector {
	selector, _ := replicaClaimsOf(pod)
	return selector
}

// ReplicasWithClaims returns the names of the set's pods that have claims, with those claims. It leaves out
// what a scale-down left behind, unless the set is at zero: then it is asleep, and all may be used again.
func ReplicasWithClaims(view *cluster.View, set *appsv1.StatefulSet) map[string][]string {
	if ptr.Deref(set.Spec.Replicas, 1) == 0 {
		awake := *set
		awake.Spec.Replicas = new(int32(math.MaxInt32))
		set = &awake
	}
	replicas := map[string][]string{}
	for i := range set.Spec.VolumeClaimTemplates {
		stem := set.Spec.VolumeClaimTemplates[i].Name + "-" + set.Name
		for _, claim := range view.ClaimsWithStem(set.Namespace, stem) {
			if ordinal, current := ordinalOf(set, claim.Name, stem); current && claim.DeletionTimestamp == nil {
				name := podName(set, ordinal)
				replicas[name] = append(replicas[name], claim.Name)
			}
		}
	}
	return replicas
}
