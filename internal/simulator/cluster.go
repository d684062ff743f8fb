// Package simulator decides whether a pod would run on a node, outside the scheduling loop. The node may exist, be
// booting, or be one that a NodeGroup could add. The package combines the rules under internal/rules, so that the
// controllers and the kubectl plugin get the same answers as the scheduler plugins.
package simulator

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/resources"
)

// Cluster caches what can be reused from one Model to the next: each node's pods and volume usage. A Cluster and its
// Models must be used from one goroutine, and a Model must not be used after the next call of Cluster.Model.
type Cluster struct {
	View *cluster.View

	registry *groups.Registry
	ledger   *limits.Ledger
	usage    *limits.Tracker
	journal  *cluster.Journal

	occupancy  map[string]*occupancy
	generation int64
}

// occupancy is a node and the pods that the API shows on it.
type occupancy struct {
	node        *v1.Node
	generation  int64
	pods        []*v1.Pod
	allocatable resources.Amounts
	requested   resources.Amounts
	ports       []v1.ContainerPort
}

// NewCluster returns a Cluster over the view.
func NewCluster(view *cluster.View, registry *groups.Registry, ledger *limits.Ledger) *Cluster {
	return &Cluster{
		View: view, registry: registry, ledger: ledger,
		usage: limits.NewTracker(view), journal: view.NewJournal(cluster.Pod, cluster.Node),
	}
}

// Model returns the cluster as it is now.
func (c *Cluster) Model(now time.Time) *Model {
	// Read the assumed pods before the bound ones. A pod that is bound in between is then seen twice, which Model.Node
	// handles. In the other order it would be missed.
	assumed, assumedPods := map[string][]*v1.Pod{}, map[types.UID]bool{}
	for _, pod := range c.View.UnboundPods() {
		if node := c.View.NodeNameOf(pod); node != "" {
			assumed[node], assumedPods[pod.UID] = append(assumed[node], pod), true
		}
	}
	m := c.ModelWith(now, func(node string) []*v1.Pod { return assumed[node] })
	m.assumedPods = assumedPods
	return m
}

// ModelWith is Model for a scheduling cycle, whose snapshot tells the pods on each node. It saves a visit to every
// unbound pod. IsAssumed does not work on the result.
func (c *Cluster) ModelWith(now time.Time, podsOn func(node string) []*v1.Pod) *Model {
	changes, complete := c.journal.Drain()
	if !complete {
		c.occupancy = map[string]*occupancy{}
	}
	for _, change := range changes {
		if pod, ok := change.Object.(*v1.Pod); ok {
			delete(c.occupancy, pod.Spec.NodeName)
		} else {
			delete(c.occupancy, change.Object.GetName())
		}
	}
	m := &Model{Cluster: c, Now: now, Rules: c.usage.Refresh(), Layout: c.View.Layout(), Catalog: c.registry.CatalogAt(now), podsOn: podsOn}
	m.departures = c.View.Departures()
	m.PoolHolds, m.PoolExpiry = c.ledger.Sync()
	return m.Fresh()
}

func (c *Cluster) occupancyOf(name string) *occupancy {
	if o := c.occupancy[name]; o != nil {
		return o
	}
	node := c.View.Nodes.Get(name)
	if node == nil {
		return nil
	}
	c.generation++
	o := &occupancy{
		node: node, generation: c.generation, pods: c.View.PodsOn(name),
		allocatable: resources.FromList(node.Status.Allocatable), requested: resources.Amounts{},
	}
	for _, pod := range o.pods {
		o.requested.Add(resources.OfPod(pod))
		o.requested[v1.ResourcePods]++
		o.ports = append(o.ports, resources.HostPorts(pod)...)
	}
	c.occupancy[name] = o
	return o
}
