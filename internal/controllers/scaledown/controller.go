package scaledown

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/simulator"
)

// The Controller takes a step at most every stepEvery. After a simulation it rests for restFactor times as long as that
// took, which leaves the CPU to scheduling.
//
// The rest is at most restPerObject for each node and pod, which is about twice the usual. A process that was short of CPU
// for a moment would otherwise put off its marks a hundred times as long. longestRest is well within the ten minutes for
// which Cluster Autoscaler, by default, must find a node unneeded before it removes it.
const (
	stepEvery     = time.Second
	restFactor    = 99
	restPerObject = 10 * time.Millisecond
	longestRest   = 2 * time.Minute
)

// resyncEvery brings a step though nothing has changed, because no event tells that a node has been booting for too long.
const resyncEvery = 5 * time.Minute

// Controller adds and removes the nodes' scale-down marks. Changed and Await may be called from any goroutine.
type Controller struct {
	nodes     NodePatcher
	cluster   *simulator.Cluster
	clock     clock.Clock
	profileOf ProfileOf

	// changed holds one signal.
	changed chan struct{}
	mu      sync.Mutex
	awaited sets.Set[string]

	// needed is the result of the last simulation, and rested is when the next may start. Only Run's goroutine uses
	// them.
	needed reasons
	rested time.Time
}

// New returns a Controller that does nothing until Run. Nothing else may use the Cluster.
func New(nodes NodePatcher, cluster *simulator.Cluster, clock clock.Clock, profileOf ProfileOf) *Controller {
	return &Controller{nodes: nodes, cluster: cluster, clock: clock, profileOf: profileOf, changed: make(chan struct{}, 1)}
}

// Changed asks the Controller to work out the marks again. It never blocks.
func (c *Controller) Changed() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// Await sets the nodes to mark because pods wait for them. A node that is Ready before its CSI driver has started looks
// empty to an autoscaler, which could remove it. No mark is removed before the first call, because a new leader does
// not know these nodes yet.
func (c *Controller) Await(nodes sets.Set[string]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.awaited == nil || !nodes.Equal(c.awaited) {
		c.awaited = nodes.Clone()
		c.Changed()
	}
}

// Run works until the context ends. Only the leader may call it, once its informers have synced.
func (c *Controller) Run(ctx context.Context) {
	for c.Changed(); ; {
		select {
		case <-c.changed:
		case <-c.clock.After(resyncEvery):
		case <-ctx.Done():
			return
		}
		if !c.step(ctx) {
			c.Changed()
		}
		select {
		case <-c.clock.After(stepEvery):
		case <-ctx.Done():
			return
		}
	}
}

// step updates the marks once, and reports whether nothing is left to do. While the Controller rests after a
// simulation, step reuses that simulation's result. It then adds marks but removes none, since the result may be out of
// date.
func (c *Controller) step(ctx context.Context) (done bool) {
	c.mu.Lock()
	awaited := c.awaited
	c.mu.Unlock()

	start := c.clock.Now()
	m := c.cluster.Model(start)
	keepers, current := keepersOf(m), !start.Before(c.rested)
	if current {
		c.needed = neededNodes(m, c.profileOf, keepers)
		objects := len(m.Layout.Nodes) + len(m.View.Pods.List())
		c.rested = c.clock.Now().Add(min(restFactor*c.clock.Since(start), time.Duration(objects)*restPerObject, longestRest))
	}
	wanted := walkedNodes(m)
	for name := range awaited {
		wanted[name] = "a pod waits for its CSI driver"
	}
	maps.Copy(wanted, c.needed)
	maps.Copy(wanted, keepers)

	err := c.apply(ctx, m, wanted, current && awaited != nil)
	if err != nil && ctx.Err() == nil && !errors.Is(err, errStale) {
		klog.FromContext(ctx).Error(err, "Could not update scale-down marks; retrying")
	}
	return current && err == nil
}
