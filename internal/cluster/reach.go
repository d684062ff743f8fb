package cluster

import (
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/zones"
)

// Affinities are the distinct node affinities of a Match's PVs. They outlast the Match, because a PV that gets bound
// usually leaves another on the same node.
type Affinities struct {
	// Terms are those of all the PVs. Anywhere is set if one of the PVs has none.
	Terms    []v1.NodeSelectorTerm
	Anywhere bool

	// each is sorted by text. Its entries pass to the next Affinities, so each is located only once.
	each  []*affinity
	once  sync.Once
	reach Reach
}

type affinity struct {
	text  string
	terms []v1.NodeSelectorTerm
	once  sync.Once
	reach Reach
}

// updated returns the Affinities after some batches have changed, or a itself if those are the same. exampleOf returns
// a PV that has the affinity, or nil if none has.
func (a *Affinities) updated(changed []batchKey, exampleOf func(affinity string) *v1.PersistentVolume) *Affinities {
	next := a
	for _, key := range changed {
		pv := exampleOf(key.affinity)
		i, had := slices.BinarySearchFunc(next.each, key.affinity, func(e *affinity, text string) int { return strings.Compare(e.text, text) })
		if had == (pv != nil) {
			continue
		}
		if next == a {
			next = &Affinities{each: slices.Clone(a.each)}
		}
		if had {
			next.each = slices.Delete(next.each, i, i+1)
		} else {
			next.each = slices.Insert(next.each, i, &affinity{text: key.affinity, terms: AffinityOf(pv)})
		}
	}
	if next != a {
		terms := make([]v1.NodeSelectorTerm, 0, len(next.each))
		for _, e := range next.each {
			terms, next.Anywhere = append(terms, e.terms...), next.Anywhere || len(e.terms) == 0
		}
		next.Terms = slices.Clip(terms)
	}
	return next
}

// Reach returns the reach of a.Terms. It calls locate only for an affinity that has not been located yet.
func (a *Affinities) Reach(locate func([]v1.NodeSelectorTerm) Reach) Reach {
	a.once.Do(func() {
		a.reach = Reach{Zones: zones.Only(), Enforced: zones.Only(), Hosts: make([]string, 0, len(a.each)), Nodes: make([]string, 0, len(a.each))}
		for _, e := range a.each {
			e.once.Do(func() { e.reach = locate(e.terms) })
			a.reach.add(&e.reach)
		}
		a.reach.SortHosts()
	})
	return a.reach
}

// Reach says where the nodes are that some node selector terms allow. Package volumes works it out.
type Reach struct {
	// Zones is where the nodes are or could be, and Enforced are the zones that stock kube-scheduler allows.
	Zones, Enforced zones.Set
	// Hosts are the nodes as the terms name them, sorted. Nodes are the names of those that are in the cluster.
	Hosts, Nodes []string
	// BeyondHosts is set if one of the terms names no node.
	BeyondHosts bool
}

// Join returns the reach of two lists of terms together.
func (r Reach) Join(other Reach) Reach {
	r.Hosts, r.Nodes = slices.Clone(r.Hosts), slices.Clone(r.Nodes)
	r.add(&other)
	r.SortHosts()
	return r
}

func (r *Reach) add(other *Reach) {
	r.Zones, r.Enforced = r.Zones.Union(other.Zones), r.Enforced.Union(other.Enforced)
	r.Hosts, r.Nodes = append(r.Hosts, other.Hosts...), append(r.Nodes, other.Nodes...)
	r.BeyondHosts = r.BeyondHosts || other.BeyondHosts
}

// SortHosts sorts the Hosts, and drops repeats.
func (r *Reach) SortHosts() {
	slices.Sort(r.Hosts)
	r.Hosts = slices.Compact(r.Hosts)
}
