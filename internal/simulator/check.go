package simulator

import (
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// Refusal says why a pod does not fit a node. The zero value means that it fits.
type Refusal struct {
	// Limit is set if nothing but a volume limit is in the way.
	Limit *limits.LimitUsage

	rule  rule
	taint *v1.Taint
	lacks v1.ResourceName
}

type rule int

const (
	noRule rule = iota
	taintRule
	affinityRule
	resourceRule
	portRule
	limitRule
)

// Refuses reports whether there is a refusal.
func (r Refusal) Refuses() bool { return r.rule != noRule }

// IsByPlacement reports whether the node's taints or labels are in the way, so that no amount of room there would help.
func (r Refusal) IsByPlacement() bool { return r.rule == taintRule || r.rule == affinityRule }

// String describes the refusal in words that can follow "The pod".
func (r Refusal) String() string {
	switch r.rule {
	case taintRule:
		return "does not tolerate the node's taint " + r.taint.ToString()
	case affinityRule:
		return "has a node selector or affinity that the node's labels do not meet"
	case resourceRule:
		return "needs more " + string(r.lacks) + " than the node has left"
	case portRule:
		return "needs a host port that is taken"
	case limitRule:
		return r.Limit.Sentence("the node")
	default:
		return "fits"
	}
}

// Filter checks the node's taints, labels, resources, host ports and volume limits, counting the simulated pods. These
// depend only on the pod's Shape. The pod must pass TopologyFilter too.
func (m *Model) Filter(p *Pod, n *Node) Refusal { return m.filter(p, n, n.simulated, m.taken) }

func (m *Model) filter(p *Pod, n *Node, l *load, taken map[limits.PoolID]int64) Refusal {
	// A planned node's taints and labels were already checked, when its group was found eligible.
	if n.UID != spread.Planned {
		if taint, repelled := corev1.FindMatchingUntoleratedTaint(logr.Discard(), n.Spec.Taints, p.Spec.Tolerations, cluster.Repels, true); repelled {
			return Refusal{rule: taintRule, taint: new(taint)}
		}
		if !zones.MatchesAny(p.Terms, n.Node) {
			return Refusal{rule: affinityRule}
		}
	}
	if name := n.lacks(l, p.Need.Requests); name != "" {
		return Refusal{rule: resourceRule, lacks: name}
	}
	for _, port := range p.ports {
		if slices.ContainsFunc(l.ports, func(taken v1.ContainerPort) bool { return resources.Clash(port, taken) }) {
			return Refusal{rule: portRule}
		}
	}
	limit := p.Need.Check(n.limits(l))
	if limit == nil && p.PoolClaims != nil {
		_, limit = p.PoolClaims.On(n.Labels, taken, n.Phase != groups.Usable)
	}
	if limit != nil {
		return Refusal{rule: limitRule, Limit: limit}
	}
	return Refusal{}
}

// HasPoolFor reports whether the node's storage pools have room for the pod's new claims, counting the simulated pods.
func (m *Model) HasPoolFor(p *Pod, n *Node) bool {
	if p.PoolClaims == nil {
		return true
	}
	_, limit := p.PoolClaims.On(n.Labels, m.taken, n.Phase != groups.Usable)
	return limit == nil
}

// Reaches reports whether the node meets the zones and node affinity of all the pod's disks. For a node that is
// planned or booting, it counts on the labels that CSI drivers are expected to add.
func (p *Pod) Reaches(m *Model, n *Node) bool {
	if len(p.Volumes) == 0 {
		return true
	}
	zone, certain := m.View.Keys.Certain(n.Node)
	for i := range p.Volumes {
		v := &p.Volumes[i]
		var reaches bool
		switch {
		case n.UID == spread.Planned:
			reaches = v.Pin == nil && v.Zones.Has(n.Zone) && n.Group.Reaches(p.DiskAffinities[i], n.Zone)
		case certain && !v.Enforced.Has(zone):
		case zones.MatchesAny(v.Terms, n.Node):
			reaches = true
		case n.Phase == groups.Booting && n.Group != nil && p.DiskAffinities[i] != nil:
			reaches = v.Zones.Has(n.Zone) && n.Group.WillReach(p.DiskAffinities[i], n.Node)
		}
		if !reaches {
			return false
		}
	}
	return true
}

// TopologyFilter returns a function that checks what depends on where a node is: the location of the pod's disks, its
// spread, its pod affinity, and the room that is held there. Get a new one after simulating or removing any pod.
func (m *Model) TopologyFilter(p *Pod) func(*Node) bool {
	allowed, byDisks := m.requiredTopology(p), m.DiskSpreadZones(p)
	return func(n *Node) bool { return byDisks.Has(n.Zone) && allowed(n) }
}

// requiredTopology is TopologyFilter without disk spread, which gives way if no node passes this.
func (m *Model) requiredTopology(p *Pod) func(*Node) bool {
	allowed := m.placementFilter(p)
	return func(n *Node) bool { return allowed(n) && m.HoldAgainst(p, n) == nil }
}

// placementFilter is requiredTopology without the held room.
func (m *Model) placementFilter(p *Pod) func(*Node) bool {
	skews := make([]*spread.Skew, len(p.Spread.Constraints))
	for i, c := range p.Spread.Constraints {
		skews[i] = c.Skew()
	}
	inUse := m.InUse(p)
	return func(n *Node) bool {
		for i, c := range p.Spread.Constraints {
			if domain, labelled := n.Labels[c.Key]; labelled && !skews[i].Allows(domain) {
				return false
			}
		}
		return p.Spread.HasKeys(n.Node) && inUse.Allow(n.Name) && p.Reaches(m, n) && p.AffinityTerms.Allows(n.Labels) &&
			p.Away.Refuses(n.Labels) == nil && !slices.Contains(p.NewDisk.Disabled, n.Zone)
	}
}

// Zones returns the zones that the pod's disks, node affinity, spread and pod affinity allow, counting the simulated
// pods.
func (m *Model) Zones(p *Pod) zones.Set {
	byPods, _ := p.AffinityTerms.Zones()
	byAway, _ := p.Away.Zones(m.View.Keys)
	return p.Volumes.Zones().Intersect(m.View.Keys.InTerms(p.Terms)).Intersect(p.Spread.Zones()).Intersect(byPods).
		Intersect(byAway).Intersect(p.NewDisk.Allowed()).Intersect(m.DiskSpreadZones(p))
}
