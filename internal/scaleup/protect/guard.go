package protect

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/fit"
)

// One Step judges up to mostFresh nodes that have just got a pod, and then goes on with the queue for stepTime, but at least leastNodes.
// At one Step a second, a pass over 5,000 nodes takes some minutes, which is less than Cluster Autoscaler waits.
const (
	mostFresh  = 16
	stepTime   = 8 * time.Millisecond
	leastNodes = 16
)

// Guard goes round the groups' nodes in small steps, until it has judged each since the last change.
// Changed and Bound may be called from any goroutine, and the other methods from one only.
type Guard struct {
	nodes     NodePatcher
	clock     clock.PassiveClock
	profileOf ProfileOf
	pace      pace
	changed   atomic.Bool
	fresh     freshNodes

	// queue has the nodes that have yet to be judged, in their turn.
	queue []string
	// needed has the nodes that have been judged. Any other keeps its mark for now.
	needed map[string]bool
	// awaited are the nodes that pods wait for to boot.
	awaited sets.Set[string]
	// unsettled is set while marks differ from what they should be.
	unsettled bool
}

// NewGuard returns a Guard that starts with a pass over all nodes.
func NewGuard(nodes NodePatcher, clock clock.PassiveClock, profileOf ProfileOf) *Guard {
	g := &Guard{nodes: nodes, clock: clock, profileOf: profileOf, needed: map[string]bool{}}
	g.Changed()
	return g
}

// Changed has every node judged again.
func (g *Guard) Changed() { g.changed.Store(true) }

// Bound says that the scheduler has put a pod on the node, which is how most nodes come to be needed.
func (g *Guard) Bound(node string) {
	g.pace.bindings.Add(1)
	g.fresh.add(node)
	g.Changed()
}

// Hurry puts a node at the head of the queue, as one that was just bought.
func (g *Guard) Hurry(node string) { g.queue = slices.Insert(g.queue, 0, node) }

// Await keeps the nodes that pods wait for. One that is Ready before its CSI driver looks empty to an autoscaler.
func (g *Guard) Await(nodes sets.Set[string]) {
	if !nodes.Equal(g.awaited) {
		g.awaited = nodes
		g.Changed()
	}
}

// Due returns when to call Step, or false if there is no work.
func (g *Guard) Due() (time.Time, bool) {
	return g.pace.next, len(g.queue) > 0 || g.unsettled || g.changed.Load()
}

// Step judges some nodes, and sets or takes off marks, unless it is too early. It calls model for the cluster as it is.
func (g *Guard) Step(ctx context.Context, model func() *fit.Model) error {
	if _, busy := g.Due(); !busy || !g.pace.allows(g.clock.Now()) {
		return nil
	}
	defer func() { g.pace.rest(g.clock.Now()) }()

	// News is taken before the model is, so that the model shows all of it.
	changed, fresh := g.changed.Swap(false), g.fresh.take()
	m := model()
	if changed {
		g.requeue(m.Layout.Nodes)
	}
	for _, name := range fresh {
		g.judge(m, name)
	}
	for start, judged := g.clock.Now(), 0; len(g.queue) > 0 && (judged < leastNodes || g.clock.Since(start) < stepTime); judged++ {
		g.judge(m, g.queue[0])
		g.queue = g.queue[1:]
	}
	return g.apply(ctx, m)
}

// requeue puts the nodes behind those that wait already, so that each is judged within one pass of any change. It forgets nodes that have gone.
func (g *Guard) requeue(nodes []*v1.Node) {
	waiting, known := sets.New(g.queue...), g.needed
	g.needed = make(map[string]bool, len(known))
	for _, node := range nodes {
		if !waiting.Has(node.Name) {
			g.queue = append(g.queue, node.Name)
		}
		if needed, judged := known[node.Name]; judged {
			g.needed[node.Name] = needed
		}
	}
}

func (g *Guard) judge(m *fit.Model, name string) {
	node := m.View.Nodes.Get(name)
	g.needed[name] = node != nil && len(m.Catalog.Of(node)) > 0 && isNeeded(m, name, g.profileOf)
}

// freshNodes are the first mostFresh nodes that have got a pod since the last Step. Others wait for their turn in the queue.
type freshNodes struct {
	mu    sync.Mutex
	names []string
}

func (f *freshNodes) add(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.names) < mostFresh && !slices.Contains(f.names, name) {
		f.names = append(f.names, name)
	}
}

func (f *freshNodes) take() (names []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	names, f.names = f.names, nil
	return names
}
