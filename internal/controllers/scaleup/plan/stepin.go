package plan

import (
	"slices"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// An autoscaler knows prices, priorities, back-off, DaemonSets and devices, and zonewise does not.
// So zonewise orders a node only where the autoscaler would get it wrong. This file has that rule.

// misses returns what each kind of autoscaler would get wrong about the pod, among the others that wait.
func (p *Pod) misses() demand.Misses {
	misses := p.Demand.Stock.Misses
	switch {
	case misses.ClusterAutoscaler != "":
	case p.isCoupled():
		misses.ClusterAutoscaler = "adds nodes to one zone at a time, and the waiting replicas need several"
	case p.crowded:
		misses.ClusterAutoscaler = "does not count how many disks a new node can attach"
	case p.Declined:
		// Its template for a group with no nodes may lack a label that the pod's disk requires. A placeholder has no disk.
		misses.ClusterAutoscaler = "has declined the pod itself"
	}
	return misses
}

// whyStepIn says what the group's autoscaler would get wrong about a pod that needs one of the zones, or is "".
func whyStepIn(g *groups.Group, misses demand.Misses, within zones.Set) string {
	switch {
	case g.Method == v1alpha1.MethodNone:
		return ""
	case g.Method == v1alpha1.MethodKarpenter:
		return misses.Karpenter
	case !canAim(g, within):
		return "cannot choose the zone of a new node in this group"
	default:
		return misses.ClusterAutoscaler
	}
}

// canAim reports whether a node that the group's autoscaler adds for the zones will be in one of them.
func canAim(g *groups.Group, within zones.Set) bool {
	return g.Method != v1alpha1.MethodWalk && g.Method != v1alpha1.MethodAWSLaunch || len(within.Among(g.Spec.Zones)) == len(g.Spec.Zones)
}

// findCrowds marks the pods that need more nodes than Cluster Autoscaler would count, and reports whether there are any.
// It packs those that are left to the autoscaler onto new nodes, and looks for one that runs out of slots or bytes first.
func (p *planner) findCrowds(pods []*Pod) (found bool) {
	type trial struct {
		node    *simulator.Node
		pods    []*Pod
		crowded bool
	}
	trials := map[Place]*trial{}
	for _, pod := range pods {
		if len(pod.Volumes) == 0 || pod.Demand.Obstacle != "" {
			continue
		}
		options := p.candidatesFor(pod, pod.Demand.Zones).options
		i := slices.IndexFunc(options, func(o *option) bool {
			return o.isLeftToAutoscaler() && o.offer.Group.Method != v1alpha1.MethodKarpenter
		})
		if i < 0 {
			continue
		}
		o := options[i]
		t := trials[o.place()]
		if t == nil {
			t = &trial{}
			trials[o.place()] = t
		}
		if t.pods = append(t.pods, pod); t.crowded {
			continue
		}
		if t.node != nil {
			if refusal := p.Model.Filter(pod.Pod, t.node); refusal.Refuses() {
				t.node, t.crowded = nil, refusal.Limit != nil
			}
		}
		if t.node == nil {
			// Of a node whose size is not known, nobody can say what runs out first.
			node, sized := p.Model.Planned(o.offer.Group, o.zone, "", false)
			if !sized {
				continue
			}
			t.node = node
		}
		t.node.Load(pod.Pod)
	}
	for _, t := range trials {
		for _, pod := range t.pods {
			pod.crowded = t.crowded
		}
		found = found || t.crowded
	}
	return found
}

// isIgnored reports whether the group's autoscaler would add no node for the pod itself, if it saw it.
//
// A pod whose zone has failed is shown to autoscalers. Only if they ignore it may a placeholder go on asking in its place.
func (p *planner) isIgnored(pod *Pod, g *groups.Group) bool {
	stock := &pod.Demand.Stock
	if g.Method == v1alpha1.MethodKarpenter {
		return !pod.Spread.OnZones() && p.fitsByStock(pod)
	}
	// The template of a group across zones has one of them, and is a copy of any member.
	unaimed := !canAim(g, stock.Zones) && !slices.ContainsFunc(g.Spec.Zones, func(zone string) bool { return stock.Zones.Has(zone) && p.hasMember.Has(Place{g.Name, zone}) })
	return stock.NeedsPool || unaimed || !slices.ContainsFunc(pod.Eligibility.Zones, stock.Zones.Has) || p.fitsByStock(pod)
}

// stockLoad is what an autoscaler would seat on a node that exists.
type stockLoad struct {
	requests resources.Amounts
	// solitary is set once it has a pod that may not share a node with its like.
	solitary bool
}

// fitsByStock reports whether an autoscaler would find room for the pod on a node that exists, after the pods that were asked about before.
func (p *planner) fitsByStock(pod *Pod) bool {
	fits, known := p.stockFits[pod]
	if known {
		return fits
	}
	solitary := len(cluster.AntiAffinityOf(pod.Pod.Pod))+len(resources.HostPorts(pod.Pod.Pod)) > 0 ||
		slices.ContainsFunc(pod.Spread.Constraints, func(c *spread.Constraint) bool { return !c.IsZonal() })
	for _, n := range pod.Demand.Stock.Fits {
		before, together := p.stockLoad[n], resources.Amounts{}
		together.Add(before.requests)
		if together.Add(pod.Need.Requests); n.HasRoomFor(together) && (!solitary || !before.solitary) {
			p.stockLoad[n], fits = stockLoad{together, solitary || before.solitary}, true
			break
		}
	}
	p.stockFits[pod] = fits
	return fits
}
