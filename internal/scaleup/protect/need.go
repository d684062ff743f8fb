// Package protect marks against scale-down the nodes that zonewise would order
// again. An autoscaler simulates a removal with stock rules, and so could remove
// them without end. It imports the API, metrics, demand, fit and the rules below those.
package protect

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/volumes"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// ProfileOf returns the profile of a pod that may order nodes, or false.
type ProfileOf func(*v1.Pod) (fit.Profile, bool)

// isNeeded reports whether, without the node, one of its pods would need a new one by zonewise's rules.
func isNeeded(m *fit.Model, name string, profileOf ProfileOf) bool {
	m = m.Fresh()
	node := m.Node(name)
	if node == nil || node.Phase != groups.Usable {
		return false
	}
	var movers []*v1.Pod
	for _, pod := range node.Pods {
		concerned := volumes.Any(pod) || len(pod.Spec.TopologySpreadConstraints) > 0 || pod.Spec.Affinity != nil || len(pod.Spec.NodeSelector) > 0 || m.Rules.TakeResources()
		if profile, ours := profileOf(pod); ours && pod.DeletionTimestamp == nil && !fit.IsDaemon(pod) && (concerned || profile.Constraints != nil && profile.Constraints(pod) != nil) {
			movers = append(movers, pod)
			m.Lift(pod)
		}
	}
	return slices.ContainsFunc(movers, func(pod *v1.Pod) bool {
		profile, _ := profileOf(pod)
		return wouldOrder(m, m.Pod(pod, profile), node)
	})
}

// wouldOrder seats the pod on another node if it can.
func wouldOrder(m *fit.Model, p *fit.Pod, leaving *fit.Node) bool {
	within, welcome := m.Zones(p), m.Welcome(p)
	// limited is set if a volume limit is all that keeps it from some node, and hidden if stock would not see that limit.
	limited, hidden := false, false
	for _, zone := range within.Among(m.Layout.Zones) {
		for _, other := range m.Layout.InZone[zone] {
			n := m.Node(other.Name)
			if n == nil || n == leaving || n.Phase != groups.Usable {
				continue
			}
			refusal := m.Carries(p, n)
			if refusal.Refuses() && (refusal.Limit == nil || hidden || limited && refusal.Limit.IsStock()) || !welcome(n) {
				continue
			}
			if !refusal.Refuses() {
				m.Seat(p, n)
				return false
			}
			limited, hidden = true, !refusal.Limit.IsStock()
		}
	}
	if within.IsAny() && !limited || slices.ContainsFunc(p.Volumes, func(v volumes.Volume) bool { return v.Pin != "" }) {
		return false
	}
	// Karpenter keeps or replaces by itself a node for a need that it sees. A mark would only stop it from upgrading that node.
	unseen := hidden || demand.IsUnseen(m, p, within)
	return slices.ContainsFunc(p.Eligibility.Offers, func(o groups.Offer) bool {
		g := o.Group
		return (unseen || g.Method != v1alpha1.MethodKarpenter) && g.Permits(m.View, p.Namespace) &&
			slices.ContainsFunc(within.Among(o.Zones), func(zone string) bool { return !g.IsDisabled(zone) })
	})
}
