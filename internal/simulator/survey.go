package simulator

import (
	"iter"
	"slices"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// Survey is the result of filtering one zone's nodes for one pod Shape, without any simulated pods. It is cached, so
// that a thousand identical pods do not each try every node.
type Survey struct {
	// Fits are the usable nodes that such a pod fits.
	Fits []*Node
	// Coming are the young nodes that it will fit once they have booted, as Booted returns them.
	Coming []*Node
	// Limited are the usable nodes that reject it only for a volume limit, the one that comes closest to fitting
	// first.
	Limited []Limited
}

// Limited is a node and the limit by which it refuses a pod.
type Limited struct {
	Node  *Node
	Limit *limits.LimitUsage
}

type surveyKey struct{ shape, zone string }

// maxSurveys bounds the cache of surveys, which pods with many different Shapes could otherwise grow without limit.
const maxSurveys = 512

// Surveys yields the survey of each zone of the set that has nodes, and of the nodes that have no zone.
func (m *Model) Surveys(p *Pod, within zones.Set) iter.Seq[*Survey] {
	return func(yield func(*Survey) bool) {
		for _, zone := range m.Layout.ZonesWithin(within) {
			if !yield(m.survey(p, zone)) {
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
		if booted := m.Booted(n); booted != nil && !m.filter(p, booted, &n.actual, nil).Refuses() {
			s.Coming = append(s.Coming, booted)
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
	return remember(m.surveys, key, s)
}

// remember adds an entry to a cache that has at most maxSurveys.
func remember[T any](cache map[surveyKey]T, key surveyKey, value T) T {
	if len(cache) == maxSurveys {
		clear(cache)
	}
	cache[key] = value
	return value
}

// mayPass reports whether the refusal may end by itself, because the node lacks something that can appear after it is
// Ready: a CSI driver, its storage pool, or a device.
func (r Refusal) mayPass(n *Node) bool {
	if r.Limit != nil {
		return r.Limit.Kind == limits.Driver || r.Limit.Kind == limits.Pool && r.Limit.Most == 0
	}
	return r.rule == resourceRule && n.room(r.lacks) == 0
}

// First returns the first of the nodes that is allowed and passes Filter, or nil. It drops the nodes that fail Filter
// from the front of the list, so that the next pod of the same Shape skips them.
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
