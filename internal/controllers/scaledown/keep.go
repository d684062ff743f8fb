package scaledown

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// walkedNodes returns the nodes that a walk in progress has bought. Were those removed, the cloud's balancing would start over.
func walkedNodes(m *simulator.Model) reasons {
	walked := reasons{}
	for _, g := range m.Catalog.Groups {
		for _, z := range g.Status.Zones {
			for _, r := range g.Status.Requests {
				if z.Walk != nil && r.Node != "" && r.Zone == z.Name && !r.OrderedAt.Before(&z.Walk.StartedAt) {
					walked[r.Node] = fmt.Sprintf("NodeGroup %s bought it on a walk to zone %s, which is in progress", g.Name, z.Name)
				}
			}
		}
	}
	return walked
}

// keepersOf returns one node in each of the groups' keepZones.
func keepersOf(m *simulator.Model) reasons {
	keepers := reasons{}
	for _, g := range m.Catalog.Groups {
		for _, zone := range g.Spec.KeepZones {
			if node := keeper(m, g, zone); node != nil {
				keepers[node.Name] = fmt.Sprintf("zone %s is in the keepZones of NodeGroup %s", zone, g.Name)
			}
		}
	}
	return keepers
}

// keeper prefers a usable node, then one that is marked already, then the first by name.
func keeper(m *simulator.Model, g *groups.Group, zone string) *v1.Node {
	var best *v1.Node
	bestRank := 0
	for _, node := range m.Members(g) {
		phase := g.PhaseOf(node, m.Now)
		if m.View.Keys.Of(node) != zone || phase == groups.Unusable {
			continue
		}
		rank := 1
		if phase == groups.Usable {
			rank += 2
		}
		if metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationScaleDownMark) {
			rank++
		}
		if rank > bestRank {
			best, bestRank = node, rank
		}
	}
	return best
}
