package autoscaler

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// expand chooses among groups that could each help some pod, as --expander=priority,least-waste does.
// How many pods a group helps plays no part. On a tie the first listed wins, where the real one draws lots.
func (m *Model) expand(s *scan, options []option) option {
	return slices.MinFunc(options, func(a, b option) int {
		return cmp.Or(
			cmp.Compare(m.rank(a.group.Name), m.rank(b.group.Name)),
			cmp.Compare(a.waste(s.templates[a.group.Name]), b.waste(s.templates[b.group.Name])))
	})
}

// rank is lowest for the groups that Priorities prefers, and highest for those that it does not name.
func (m *Model) rank(group string) int {
	if i := slices.IndexFunc(m.Priorities, func(prefix string) bool { return strings.HasPrefix(group, prefix) }); i >= 0 {
		return i
	}
	return len(m.Priorities)
}

// waste is the fraction of the new nodes' CPU that the pods leave idle, plus that of their memory.
func (o *option) waste(template *v1.Node) float64 {
	cpu, memory := shares(template, o.helped)
	return 2 - (cpu+memory)/float64(o.nodes)
}
