package diagnose

import (
	"cmp"
	"slices"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
)

// Tally counts the nodes that accept a pod, or that reject it for the same reason.
type Tally struct {
	Nodes int `json:"nodes"`
	// Example is the node that Answer describes. If the nodes reject the pod because of a limit,
	// it is the one that comes closest to fitting.
	Example string `json:"example"`
	// Answer is the result as a clause whose subject is the pod, such as "fits" or "has a disk that the node cannot reach".
	Answer string `json:"answer"`

	// kind is Answer without the numbers that differ between nodes. Tallies of the same kind are merged.
	kind  string
	limit *limits.LimitUsage
	// unresolvable is set if freeing room on these nodes would not help, as with the framework's UnschedulableAndUnresolvable.
	unresolvable bool
	// byTopology is set if the nodes have room, and only the pod's spread or pod affinity rules them out.
	byTopology bool
	fits       bool
}

// The values of Tally.Answer that do not come from a simulator.Refusal.
const (
	answerFits      = "fits"
	answerBooting   = "cannot run while the node is booting"
	answerUnusable  = "cannot run while the node is cordoned, not ready or leaving"
	answerUnreached = "has a disk that the node cannot reach"
	answerInUse     = "has a disk that is in use on another node"
	answerTopology  = "would break its spread or pod affinity there"
)

// zoneResult holds the results of filtering one zone's nodes. It applies to all pods with the
// same simulator.Pod.Shape, so it leaves out spread, pod affinity and the location of disks.
type zoneResult struct {
	refusals []Tally
	fitting  []*simulator.Node
	// candidates are the nodes that fit such a pod, or would if they had room or had finished booting.
	candidates []*simulator.Node
}

type zoneResultKey struct{ shape, zone string }

// maxCached bounds each of the Diagnoser's caches, which would otherwise grow with the number of distinct pod shapes.
const maxCached = 512

func (d *Diagnoser) filterZone(p *simulator.Pod, zone string) *zoneResult {
	key := zoneResultKey{p.Shape, zone}
	if s := d.zoneResults[key]; s != nil {
		return s
	}
	s := &zoneResult{}
	for _, node := range d.Layout.InZone[zone] {
		n := d.Node(node.Name)
		t := Tally{Nodes: 1, Example: n.Name, Answer: answerUnusable, unresolvable: true}
		switch n.Phase {
		case groups.Booting:
			booted := d.Booted(n)
			t.Answer, t.unresolvable = answerBooting, booted == nil || d.Filter(p, booted).IsByPlacement()
		case groups.Usable:
			refusal := d.Filter(p, n)
			t.Answer, t.limit, t.unresolvable, t.fits = refusal.String(), refusal.Limit, refusal.IsByPlacement(), !refusal.Refuses()
		case groups.Unusable:
		}
		if !t.unresolvable {
			s.candidates = append(s.candidates, n)
		}
		if t.fits {
			s.fitting = append(s.fitting, n)
		} else {
			s.refusals = merge(s.refusals, t)
		}
	}
	if len(d.zoneResults) == maxCached {
		clear(d.zoneResults)
	}
	d.zoneResults[key] = s
	return s
}

func merge(tallies []Tally, more Tally) []Tally {
	if more.kind = more.Answer; more.limit != nil {
		more.kind = more.limit.Reason()
	}
	i := slices.IndexFunc(tallies, func(t Tally) bool { return t.kind == more.kind })
	if i < 0 {
		return append(tallies, more)
	}
	nodes := tallies[i].Nodes + more.Nodes
	if more.limit != nil && more.limit.CloserThan(tallies[i].limit) {
		tallies[i] = more
	}
	tallies[i].Nodes = nodes
	return tallies
}

// zonesWithin returns the zones of the set that have nodes. Unless the set is a finite list,
// that includes "", which stands for the nodes with no zone label.
func (d *Diagnoser) zonesWithin(within zones.Set) []string {
	return within.Among(append(slices.Clip(d.Layout.Zones), ""))
}

// Answers filters the nodes in the given zones for a pending pod, and groups them by result.
// The nodes that come closest to fitting are first.
func (d *Diagnoser) Answers(p *simulator.Pod, within zones.Set) []Tally {
	var all []Tally
	allowed, byDisks := d.TopologyFilter(p), d.DiskSpreadZones(p)
	inUse := d.InUse(p)
	for _, zone := range d.zonesWithin(within) {
		if nodes := d.Layout.InZone[zone]; zone != "" && len(nodes) > 0 && !p.Volumes.Zones().Has(zone) {
			all = merge(all, Tally{Nodes: len(nodes), Example: nodes[0].Name, Answer: answerUnreached, unresolvable: true})
			continue
		}
		s := d.filterZone(p, zone)
		for _, t := range s.refusals {
			all = merge(all, t)
		}
		for _, n := range s.fitting {
			t := Tally{Nodes: 1, Example: n.Name}
			switch {
			case !p.Reaches(d.Model, n):
				t.Answer, t.unresolvable = answerUnreached, true
			case !inUse.Allow(n.Name):
				t.Answer, t.unresolvable = answerInUse, true
			case !allowed(n):
				t.Answer, t.byTopology = answerByTopology(p, n, byDisks), true
			default:
				t.Answer, t.fits = answerFits, true
			}
			all = merge(all, t)
		}
	}
	rank := func(t Tally) int {
		return slices.Index([]bool{t.fits, t.limit != nil, !t.unresolvable, true}, true)
	}
	slices.SortStableFunc(all, func(a, b Tally) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Nodes, a.Nodes)) })
	return all
}

// HasNodeFor reports whether some node can reach the pod's disks and would fit the pod if it had room.
func (d *Diagnoser) HasNodeFor(p *simulator.Pod) bool {
	return slices.ContainsFunc(d.zonesWithin(p.Volumes.Zones()), func(zone string) bool {
		return slices.ContainsFunc(d.filterZone(p, zone).candidates, func(n *simulator.Node) bool { return n.Phase == groups.Booting || p.Reaches(d.Model, n) })
	})
}

// GroupsFor returns the NodeGroups that could add a node for the pod in one of the given
// zones. Zones that are Unavailable for the pod do not count.
func GroupsFor(p *simulator.Pod, within zones.Set) (able []*groups.Group) {
	within = within.Intersect(zones.AllBut(p.Eligibility.Unavailable...))
	for _, offer := range p.Eligibility.Offers {
		if len(Reaching(p, offer.Group, within.Among(offer.Zones))) > 0 {
			able = append(able, offer.Group)
		}
	}
	return able
}

// Reaching returns those of the zones in which a new node of the group would satisfy the node affinity of the pod's
// disks, leaving aside the disks' own zones. A new node never reaches a node-local disk.
func Reaching(p *simulator.Pod, g *groups.Group, among []string) []string {
	local := slices.ContainsFunc(p.Volumes, func(v volumes.Volume) bool { return v.Pin != nil })
	return slices.DeleteFunc(slices.Clone(among), func(zone string) bool { return local || !p.IsReachedBy(g, zone) })
}
