package simulator

import (
	"iter"
	"slices"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// Survey is how one zone's nodes answer all pods of one Shape, before anything is simulated.
// It spares a thousand equal pods from each trying every node.
type Survey struct {
	// Fits are the usable nodes that carry such a pod.
	Fits []*Node
	// Coming are the young nodes that will, as they are expected to be.
	Coming []*Node
	// Limited are the usable nodes that would but for a volume limit, the nearest miss first.
	Limited []Limited
}

// Limited is a node and the limit by which it refuses a pod.
type Limited struct {
	Node  *Node
	Limit *limits.LimitUsage
}

type surveyKey struct{ shape, zone string }

// maxSurveys bounds the memory that pods of ever new shapes can take.
const maxSurveys = 512

// Surveys yields the survey of each zone of the set that has nodes, and of the nodes that have no zone.
func (m *Model) Surveys(p *Pod, within zones.Set) iter.Seq[*Survey] {
	return func(yield func(*Survey) bool) {
		for _, zone := range append(within.Among(m.Layout.Zones), "") {
			if len(m.Layout.InZone[zone]) > 0 && !yield(m.survey(p, zone)) {
				return
			}
		}
	}
}

func (m *Model) survey(p *Pod, zone string) *Survey {
	key := surveyKey{p.Shape, zone}
	if s := m.surveys[key]; s != nil {
		return s
	}
	s := &Survey{}
	for _, node := range m.Layout.InZone[zone] {
		n := m.Node(node.Name)
		if n == nil || n.Phase == groups.Unusable {
			continue
		}
		if n.Phase == groups.Usable {
			refusal := m.filter(p, n, &n.actual, nil)
			if !refusal.Refuses() {
				s.Fits = append(s.Fits, n)
				continue
			}
			if refusal.Limit != nil {
				s.Limited = append(s.Limited, Limited{n, refusal.Limit})
			}
			if !refusal.mayPass(n) {
				continue
			}
		}
		if twin := m.Booted(n); twin != nil && !m.filter(p, twin, &n.actual, nil).Refuses() {
			s.Coming = append(s.Coming, twin)
		}
	}
	slices.SortStableFunc(s.Limited, func(a, b Limited) int {
		switch {
		case a.Limit.CloserThan(b.Limit):
			return -1
		case b.Limit.CloserThan(a.Limit):
			return 1
		default:
			return 0
		}
	})
	if len(m.surveys) == maxSurveys {
		clear(m.surveys)
	}
	m.surveys[key] = s
	return s
}

// mayPass reports whether a usable node refuses for want of something that comes late: a driver, its pool, or a device.
func (r Refusal) mayPass(n *Node) bool {
	if r.Limit != nil {
		return r.Limit.Kind == limits.Driver || r.Limit.Kind == limits.Pool && r.Limit.Most == 0
	}
	return r.rule == resourceRule && n.room(r.lacks) == 0
}

// First returns the first of the nodes that takes the pod now, or nil. Nodes that
// no longer carry its Shape are dropped from the front of the list, so that the next pod skips them.
func (m *Model) First(p *Pod, nodes *[]*Node, allowed func(*Node) bool) *Node {
	for len(*nodes) > 0 && m.Filter(p, (*nodes)[0]).Refuses() {
		*nodes = (*nodes)[1:]
	}
	for _, n := range *nodes {
		if allowed(n) && !m.Filter(p, n).Refuses() {
			return n
		}
	}
	return nil
}
