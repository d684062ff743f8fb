package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/rules/zones"
)

// Layout groups the cluster's nodes by zone and by other labels. A node's status updates do not rebuild it, so only
// the names, labels and taints of its Node objects are current. It is safe for concurrent use.
type Layout struct {
	// Nodes is sorted by name.
	Nodes []*v1.Node
	// Zones are those that have a node, sorted.
	Zones []string
	// InZone has the nodes by zone. Those that have no zone are under "".
	InZone map[string][]*v1.Node

	keys zones.Keys

	mu        sync.Mutex
	domains   map[string]map[string][]*v1.Node
	spans     map[[2]string]map[string][]string
	names     map[choice]sets.Set[string]
	certain   map[string][]string
	uncertain []string
}

// Layout returns the current layout. It is the same value for as long as no node's labels or taints change.
func (v *View) Layout() *Layout {
	v.layoutMu.Lock()
	defer v.layoutMu.Unlock()
	changes, complete := v.layoutJournal.Drain()
	if !complete || slices.ContainsFunc(changes, func(c Change) bool { return !v.layout.shows(c.Object.GetName(), v) }) {
		v.layout = newLayout(v.Keys, v.Nodes.List())
	}
	return v.layout
}

func newLayout(keys zones.Keys, nodes []*v1.Node) *Layout {
	slices.SortFunc(nodes, func(a, b *v1.Node) int { return strings.Compare(a.Name, b.Name) })
	l := &Layout{
		Nodes: nodes, InZone: map[string][]*v1.Node{}, keys: keys,
		domains: map[string]map[string][]*v1.Node{}, spans: map[[2]string]map[string][]string{}, names: map[choice]sets.Set[string]{},
	}
	for _, node := range nodes {
		zone := keys.Of(node)
		l.InZone[zone] = append(l.InZone[zone], node)
	}
	l.Zones = zones.AllBut("").Among(slices.Sorted(maps.Keys(l.InZone)))
	return l
}

// ZonesWithin returns those of the zones that have nodes, and then "" if some node has no zone. Such a node may be in any.
func (l *Layout) ZonesWithin(within zones.Set) []string {
	found := within.Among(l.Zones)
	if len(l.InZone[""]) > 0 {
		return append(found, "")
	}
	return found
}

// shows reports whether the layout is still up to date for the named node.
func (l *Layout) shows(name string, v *View) bool {
	i, had := slices.BinarySearchFunc(l.Nodes, name, func(node *v1.Node, name string) int { return strings.Compare(node.Name, name) })
	now := v.Nodes.Get(name)
	if !had || now == nil {
		return !had && now == nil
	}
	return SamePlace(l.Nodes[i], now)
}

// SamePlace reports whether two versions of a node have the same identity, labels and taints.
func SamePlace(a, b *v1.Node) bool {
	return a.UID == b.UID && maps.Equal(a.Labels, b.Labels) && slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, SameTaint)
}

// memos is the most results that each of a Layout's caches keeps. Their keys come from pod specs, so without a bound
// users could make them grow forever.
const memos = 64

// Domains returns the nodes that have the label, by its value.
func (l *Layout) Domains(key string) map[string][]*v1.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	domains, ok := l.domains[key]
	if !ok {
		domains = map[string][]*v1.Node{}
		for _, node := range l.Nodes {
			if value, ok := node.Labels[key]; ok {
				domains[value] = append(domains[value], node)
			}
		}
		if len(l.domains) == memos {
			clear(l.domains)
		}
		l.domains[key] = domains
	}
	return domains
}

// Spans maps each value of the zone label from to the values that the same nodes have for the zone label to. The
// caller must not change the result.
func (l *Layout) Spans(from, to string) map[string][]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	spans, ok := l.spans[[2]string{from, to}]
	if !ok {
		spans = map[string][]string{}
		for _, node := range l.Nodes {
			if name, value := node.Labels[from], node.Labels[to]; name != "" && value != "" && !slices.Contains(spans[name], value) {
				spans[name] = append(spans[name], value)
			}
		}
		l.spans[[2]string{from, to}] = spans
	}
	return spans
}

// NamesWithin returns the names of the nodes in the allowed zones, and of those whose zone is not certain (see
// zones.Keys.Certain). The caller must not change the result.
func (l *Layout) NamesWithin(allowed zones.Set) sets.Set[string] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.certain == nil {
		l.certain = map[string][]string{}
		for _, node := range l.Nodes {
			if zone, ok := l.keys.Certain(node); ok {
				l.certain[zone] = append(l.certain[zone], node.Name)
			} else {
				l.uncertain = append(l.uncertain, node.Name)
			}
		}
	}
	return l.remember(choice{values: allowed.String()}, func(names sets.Set[string]) {
		names.Insert(l.uncertain...)
		for zone, members := range l.certain {
			if allowed.Has(zone) {
				names.Insert(members...)
			}
		}
	})
}

// NamesLabelled returns the nodes that have the label with one of the values. The caller must not change the result.
func (l *Layout) NamesLabelled(key string, values []string) sets.Set[string] {
	domains := l.Domains(key)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.remember(choice{key: key, values: fmt.Sprintf("%q", values)}, func(names sets.Set[string]) {
		for _, value := range values {
			for _, node := range domains[value] {
				names.Insert(node.Name)
			}
		}
	})
}

// DomainsWith returns the label's values on the nodes that pass the test. Tests with the same id must be equal, and may read
// only a node's name, labels and taints. The caller must not change the result.
func (l *Layout) DomainsWith(key, id string, passes func(*v1.Node) bool) sets.Set[string] {
	domains := l.Domains(key)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.remember(choice{key: key, test: id}, func(values sets.Set[string]) {
		for value, nodes := range domains {
			if slices.ContainsFunc(nodes, passes) {
				values.Insert(value)
			}
		}
	})
}

// A choice is the cache key for a set of node names or of domains. NamesWithin sets no key, and DomainsWith no values.
type choice struct{ key, values, test string }

func (l *Layout) remember(c choice, fill func(sets.Set[string])) sets.Set[string] {
	if l.names[c] == nil {
		if len(l.names) == memos {
			clear(l.names)
		}
		l.names[c] = sets.New[string]()
		fill(l.names[c])
	}
	return l.names[c]
}
