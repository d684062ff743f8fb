package spread

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
)

// mostCached bounds a Cache, whose keys come from pod specs.
const mostCached = 64

// Cache keeps the counts of pods on nodes from one scheduling cycle to the next, so that placing a workload's replicas
// does not take time in the square of their number. Only the scheduling loop may use it.
type Cache struct {
	view    *cluster.View
	journal *cluster.Journal
	layout  *cluster.Layout
	tallies map[types.NamespacedName]*tally // by namespace and scope
}

// NewCache returns an empty Cache.
func NewCache(view *cluster.View) *Cache {
	return &Cache{view: view, journal: view.NewJournal(cluster.Pod, cluster.Assumption), tallies: map[types.NamespacedName]*tally{}}
}

// Counter returns a Counter of the view as it is now. Earlier Counters, and their results, must not be used any more.
func (c *Cache) Counter() *Counter {
	counter := NewCounter(c.view)
	changes, complete := c.journal.Drain()
	if !complete || counter.layout != c.layout || len(c.tallies) >= mostCached {
		clear(c.tallies)
		changes = nil
	}
	counter.cache, c.layout = c, counter.layout
	changed := sets.New[types.NamespacedName]()
	for _, change := range changes {
		changed.Insert(types.NamespacedName{Namespace: change.Object.GetNamespace(), Name: change.Object.GetName()})
	}
	for name := range changed {
		pod := c.view.Pods.Get(cluster.Key(name.Namespace, name.Name))
		var node *v1.Node
		if pod != nil {
			node = counter.nodeOf(pod)
		}
		for key, t := range c.tallies {
			if key.Namespace == name.Namespace {
				t.update(c.view, name.Name, pod, node)
			}
		}
	}
	return counter
}

// onNodes is Counter.countOnNodes, cached.
func (c *Cache) onNodes(counter *Counter, s *scope, id string) *tally {
	key := types.NamespacedName{Namespace: s.namespace, Name: id}
	if c.tallies[key] == nil {
		c.tallies[key] = counter.countOnNodes(s)
	}
	return c.tallies[key].clone()
}
