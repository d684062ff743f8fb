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
// took, which leaves the CPU to scheduling. longestRest is well within the ten minutes for which Cluster Autoscaler, by
// default, must find a node unneeded before it removes it.
const (
	stepEvery   = time.Second
	restFactor  = 49
	longestRest = 2 * time.Minute
)

// resyncEvery forces a step even if nothing has changed, because no event signals the end of a node's driverGrace.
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
func (g *Controller) Changed() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// Await sets the nodes to mark because pods wait for them. A node that is Ready before its CSI driver has started looks
// empty to an autoscaler, which could remove it. No mark is removed before the first call, because a new leader does
// not know these nodes yet.
func (g *Controller) Await(nodes sets.Set[string]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.awaited == nil || !nodes.Equal(g.awaited) {
		g.awaited = nodes.Clone()
		g.Changed()
	}
}

// Run works until the context ends. Only the leader may call it, once its informers have synced.
func (g *Controller) Run(ctx context.Context) {
	for g.Changed(); ; {
		select {
		case <-g.changed:
		case <-g.clock.After(resyncEvery):
		case <-ctx.Done():
			return
		}
		if !g.step(ctx) {
			g.Changed()
		}
		select {
		case <-g.clock.After(stepEvery):
		case <-ctx.Done():
			return
		}
	}
}

// step updates the marks once, and reports whether nothing is left to do. While the Controller rests after a
// simulation, step reuses that simulation's result. It then adds marks but removes none, since the result may be out of
// date.
func (g *Controller) step(ctx context.Context) (done bool) {
	g.mu.Lock()
	awaited := g.awaited
	g.mu.Unlock()

	start := g.clock.Now()
	m := g.cluster.Model(start)
	keepers, current := keepersOf(m), !start.Before(g.rested)
	if current {
		g.needed = neededNodes(m, g.profileOf, keepers)
		g.rested = g.clock.Now().Add(min(restFactor*g.clock.Since(start), longestRest))
	}
	wanted := walkedNodes(m)
	for name := range awaited {
		wanted[name] = "a pod waits for its CSI driver"
	}
	maps.Copy(wanted, g.needed)
	maps.Copy(wanted, keepers)

	err := g.apply(ctx, m, wanted, current && awaited != nil)
	if err != nil && ctx.Err() == nil && !errors.Is(err, errStale) {
		klog.FromContext(ctx).Error(err, "Could not update scale-down marks; retrying")
	}
	return current && err == nil
}
