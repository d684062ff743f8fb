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

// Tally is the nodes that give a pod the same answer.
type Tally struct {
	Nodes int `json:"nodes"`
	// Example is the node that Answer speaks of. Among nodes that refuse by a limit, it is the nearest miss.
	Example string `json:"example"`
	// Answer is a clause with the pod as its subject.
	Answer string `json:"answer"`

	// kind is Answer without its numbers.
	kind  string
	limit *limits.LimitUsage
	// barred is set if no amount of room on those nodes would help.
	barred bool
	// byTopology is set if the nodes have room, and only the pod's spread or pod affinity rules them out.
	byTopology bool
	fits       bool
}

// The answers that are not a simulator.Refusal's.
const (
	answerFits      = "fits"
	answerBooting   = "cannot use a node that is still booting"
	answerUnusable  = "cannot use a node that is cordoned, not ready or leaving"
	answerUnreached = "has a disk that the node cannot reach"
	answerUnwelcome = "would break its spread or pod affinity there"
)

// survey is how one zone's nodes answer all pods of one Shape.
type survey struct {
	refusals []Tally
	carriers []*simulator.Node
	// admitting are the nodes that would carry such a pod if they had room, or once they have booted.
	admitting []*simulator.Node
}

type surveyKey struct{ shape, zone string }

// maxSurveys bounds the memory that pods of ever new shapes can take.
const maxSurveys = 512

func (d *Doctor) survey(p *simulator.Pod, zone string) *survey {
	key := surveyKey{p.Shape, zone}
	if s := d.surveys[key]; s != nil {
		return s
	}
	s := &survey{}
	for _, node := range d.Layout.InZone[zone] {
		n := d.Node(node.Name)
		t := Tally{Nodes: 1, Example: n.Name, Answer: answerUnusable, barred: true}
		switch n.Phase {
		case groups.Booting:
			twin := d.Booted(n)
			t.Answer, t.barred = answerBooting, twin == nil || d.Filter(p, twin).IsByPlacement()
		case groups.Usable:
			refusal := d.Filter(p, n)
			t.Answer, t.limit, t.barred, t.fits = refusal.String(), refusal.Limit, refusal.IsByPlacement(), !refusal.Refuses()
		case groups.Unusable:
		}
		if !t.barred {
			s.admitting = append(s.admitting, n)
		}
		if t.fits {
			s.carriers = append(s.carriers, n)
		} else {
			s.refusals = merge(s.refusals, t)
		}
	}
	if len(d.surveys) == maxSurveys {
		clear(d.surveys)
	}
	d.surveys[key] = s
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

// zonesWithin adds the nodes that have no zone, unless the set is a list of zones.
func (d *Doctor) zonesWithin(within zones.Set) []string {
	return within.Among(append(slices.Clip(d.Layout.Zones), ""))
}

// Answers sums up what the nodes in the zones say to a pod that is not bound. Those that came nearest to taking it are first.
func (d *Doctor) Answers(p *simulator.Pod, within zones.Set) []Tally {
	var all []Tally
	allowed := d.TopologyFilter(p)
	for _, zone := range d.zonesWithin(within) {
		if nodes := d.Layout.InZone[zone]; zone != "" && len(nodes) > 0 && !p.Volumes.Zones().Has(zone) {
			all = merge(all, Tally{Nodes: len(nodes), Example: nodes[0].Name, Answer: answerUnreached, barred: true})
			continue
		}
		s := d.survey(p, zone)
		for _, t := range s.refusals {
			all = merge(all, t)
		}
		for _, n := range s.carriers {
			t := Tally{Nodes: 1, Example: n.Name}
			switch {
			case !p.Reaches(d.Model, n):
				t.Answer, t.barred = answerUnreached, true
			case !allowed(n):
				t.Answer, t.byTopology = answerUnwelcome, true
			default:
				t.Answer, t.fits = answerFits, true
			}
			all = merge(all, t)
		}
	}
	rank := func(t Tally) int {
		return slices.Index([]bool{t.fits, t.limit != nil, !t.barred, true}, true)
	}
	slices.SortStableFunc(all, func(a, b Tally) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Nodes, a.Nodes)) })
	return all
}

// HasNodeFor reports whether some node reaches the pod's disks and would take it, given room.
func (d *Doctor) HasNodeFor(p *simulator.Pod) bool {
	return slices.ContainsFunc(d.zonesWithin(p.Volumes.Zones()), func(zone string) bool {
		return slices.ContainsFunc(d.survey(p, zone).admitting, func(n *simulator.Node) bool { return n.Phase == groups.Booting || p.Reaches(d.Model, n) })
	})
}

// GroupsFor returns the groups that could give the pod a node in one of the zones, and where that is not Unavailable.
func GroupsFor(p *simulator.Pod, within zones.Set) (able []*groups.Group) {
	within = within.Intersect(zones.AllBut(p.Eligibility.Unavailable...))
	for _, offer := range p.Eligibility.Offers {
		if len(within.Among(offer.Zones)) > 0 && Reaches(offer.Group, p.Volumes) {
			able = append(able, offer.Group)
		}
	}
	return able
}

// Reaches reports whether a new node of the group could get at the disks, zones aside.
func Reaches(g *groups.Group, disks volumes.List) bool {
	return !slices.ContainsFunc(disks, func(v volumes.Volume) bool { return v.Pin != nil || !g.Reaches(v.Terms) })
}
