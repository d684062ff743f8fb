// Package spread decides which zones a pod's topology spread constraints allow. It counts two things that stock
// PodTopologySpread does not:
//
//   - a zone that has no node, if a NodeGroup could add one there for the pod;
//   - a replica that is away (see package replicas).
//
// It also has disk spread, which spreads the new disks of replicas that have no hard constraint.
package spread

import (
	"iter"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// Counter evaluates constraints against one moment of a cluster. Pods with equal constraints share their counts, and a
// simulation can change the counts with Move. It is not safe for concurrent use.
type Counter struct {
	view    *cluster.View
	layout  *cluster.Layout
	tallies map[string]map[string]*tally     // by namespace, then by scope
	disks   map[string]map[string]*diskTally // by namespace, then by workload
	// bySelector and byClaim find the tallies in which a pod may count.
	bySelector cluster.SelectorIndex[*tally]
	byClaim    map[types.NamespacedName][]mover
	// cache is nil, except in the scheduling loop.
	cache *Cache
	// moved has the simulated node of each pod that was passed to Move. It is nil for a pod that was removed.
	moved map[types.UID]*v1.Node
	// planned has the Planned nodes that were passed to Move.
	planned sets.Set[plannedUse]
}

// A mover is a tally of either kind.
type mover interface {
	move(view *cluster.View, pod *v1.Pod, node *v1.Node)
}

// plannedUse says that a pod of the namespace was moved to the node.
type plannedUse struct {
	namespace string
	node      *v1.Node
}

// NewCounter returns a Counter of the view. It counts the replicas for a constraint only when that is first evaluated.
func NewCounter(view *cluster.View) *Counter {
	return &Counter{
		view: view, layout: view.Layout(), moved: map[types.UID]*v1.Node{}, planned: sets.New[plannedUse](),
		tallies: map[string]map[string]*tally{}, disks: map[string]map[string]*diskTally{}, byClaim: map[types.NamespacedName][]mover{},
	}
}

// Move counts the pod on the node from now on, or takes it off its node if that is nil. The node need not exist.
func (c *Counter) Move(pod *v1.Pod, node *v1.Node) {
	c.moved[pod.UID] = node
	if use := (plannedUse{pod.Namespace, node}); node != nil && node.UID == Planned && !c.planned.Has(use) {
		c.planned.Insert(use)
		for _, t := range c.tallies[pod.Namespace] {
			t.addDomain(node)
		}
	}
	// A tally may be met twice, which does no harm.
	for t := range c.bySelector.For(pod) {
		t.move(c.view, pod, node)
	}
	for i := range pod.Spec.Volumes {
		for _, t := range c.byClaim[types.NamespacedName{Namespace: pod.Namespace, Name: volumes.ClaimName(pod, &pod.Spec.Volumes[i])}] {
			t.move(c.view, pod, node)
		}
	}
}

// follow has Move tell the tally of each pod that mounts one of the claims.
func (c *Counter) follow(namespace string, claims iter.Seq[string], t mover) {
	for name := range claims {
		key := types.NamespacedName{Namespace: namespace, Name: name}
		c.byClaim[key] = append(c.byClaim[key], t)
	}
}

// IsPlaced reports whether Move has put the pod on a node.
func (c *Counter) IsPlaced(pod *v1.Pod) bool { return c.moved[pod.UID] != nil }

func (c *Counter) tally(s *scope) *tally {
	id := s.id()
	if t := c.tallies[s.namespace][id]; t != nil {
		return t
	}
	if c.tallies[s.namespace] == nil {
		c.tallies[s.namespace] = map[string]*tally{}
	}
	t := c.count(s, id)
	c.tallies[s.namespace][id] = t
	c.bySelector.Add(s.namespace, s.selector, t)
	c.follow(s.namespace, maps.Keys(t.picked), t)
	return t
}

// nodeOf returns the pod's node, or nil if it has none or that is gone.
func (c *Counter) nodeOf(pod *v1.Pod) *v1.Node {
	if node, moved := c.moved[pod.UID]; moved {
		return node
	}
	return c.view.Nodes.Get(c.view.NodeNameOf(pod))
}
