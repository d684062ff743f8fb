package scaledown

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"pgregory.net/rapid"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

// A world is a small cluster in plain numbers. It is judged by trying every placement, with none of the product's rules.
// Each node has 8 cpus and attaches 30Gi, and the group has the zones a, b and c.
type world struct {
	nodes []string
	pods  []placed
}

// placed is a pod with a disk in its node's zone, a replica under a hard spread, or neither.
type placed struct {
	node    string
	cpu, gi int
	spreads bool
}

// quiet discards the log of every mark.
var quiet = klog.NewContext(context.Background(), logr.Discard())

func zoneOf(node string) string { return node[:1] }

// takes reports whether the node takes the pod. Stock counts no bytes, and knows only the zones that have a node.
func (w world) takes(node string, p placed, stock bool) bool {
	cpu, gi, replicas := p.cpu, p.gi, map[string]int{}
	for _, other := range w.pods {
		if other.node == node {
			cpu, gi = cpu+other.cpu, gi+other.gi
		}
		if other.spreads {
			replicas[zoneOf(other.node)]++
		}
	}
	skews := func(zone string) bool {
		known := !stock || slices.ContainsFunc(w.nodes, func(n string) bool { return zoneOf(n) == zone })
		return known && replicas[zone] < replicas[zoneOf(node)]
	}
	return cpu <= 8 && (p.gi == 0 || zoneOf(node) == zoneOf(p.node) && (stock || gi <= 30)) && (!p.spreads || !slices.ContainsFunc(abc, skews))
}

// houses reports whether all the evicted pods can get a node.
func (w world) houses(evicted []placed, stock bool) bool {
	return len(evicted) == 0 || slices.ContainsFunc(w.nodes, func(node string) bool {
		moved := evicted[0]
		moved.node = node
		return w.takes(node, evicted[0], stock) && world{w.nodes, append(slices.Clip(w.pods), moved)}.houses(evicted[1:], stock)
	})
}

func (w world) without(removed []string) (rest world, evicted []placed) {
	rest.nodes = slices.DeleteFunc(slices.Clone(w.nodes), func(node string) bool { return slices.Contains(removed, node) })
	for _, p := range w.pods {
		if slices.Contains(removed, p.node) {
			evicted = append(evicted, p)
		} else {
			rest.pods = append(rest.pods, p)
		}
	}
	return rest, evicted
}

// These are what drawWorld draws from.
var (
	mixedZones = []string{"a", "a", "a", "b", "c"}
	diskPods   = []placed{{cpu: 1, gi: 20}, {cpu: 1, gi: 15}, {cpu: 2, gi: 10}, {cpu: 1, gi: 30}}
	mixedPods  = append(slices.Clip(diskPods), placed{cpu: 1, spreads: true}, placed{cpu: 1, spreads: true}, placed{cpu: 2}, placed{cpu: 5})
)

// drawWorld places pods as zonewise could have. Some nodes have a mark, from zonewise or from somebody else.
func drawWorld(t *rapid.T, leastNodes int, zones []string, pods []placed) (world, *guarded) {
	var w world
	objects := fx.Objects{group(abc), byteCap(30)}
	for i := range rapid.IntRange(leastNodes, 6).Draw(t, "nodes") {
		name := fmt.Sprint(rapid.SampledFrom(zones).Draw(t, "zone"), i)
		mark := rapid.SampledFrom([][]fx.NodeEdit{nil, nil, nil, {markedByUs}, {markedByAnother}}).Draw(t, "mark")
		w.nodes, objects = append(w.nodes, name), append(objects, member(name, mark...))
	}
	for i := range rapid.IntRange(3, 9).Draw(t, "pods") {
		p := rapid.SampledFrom(pods).Draw(t, "pod")
		if p.node = rapid.SampledFrom(w.nodes).Draw(t, "node"); !w.takes(p.node, p, false) {
			continue
		}
		switch name := fmt.Sprint("pod-", i); {
		case p.gi > 0:
			objects = append(objects, withDisk(name, p.node, p.gi, cpu(p.cpu)))
		case p.spreads:
			objects = append(objects, running(name, p.node, cpu(p.cpu)).WithSpread(fx.HardSpread("web")))
		default:
			objects = append(objects, running(name, p.node, cpu(p.cpu)))
		}
		w.pods = append(w.pods, p)
	}
	return w, newGuarded(objects...)
}

func (g *guarded) isMarked(node string) bool {
	return g.view.Nodes.Get(node).Annotations[clusterAutoscalerMark] != ""
}

// isMisjudged reports whether stock would move the pod to a node whose byte limit refuses it.
func (w world) isMisjudged(p placed) bool {
	return p.gi > 0 && slices.ContainsFunc(w.nodes, func(node string) bool { return node != p.node && w.takes(node, p, true) && !w.takes(node, p, false) })
}

func TestMisjudgedPodsHaveRoomOnceAllUnmarkedNodesHaveGone(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		// Such a pod needs other disks in its zone, and a node to spare. So this draws more disks, and more nodes in one zone.
		w, g := drawWorld(t, 5, append([]string{"a", "a", "a"}, mixedZones...), slices.Concat(diskPods, mixedPods))
		g.step(quiet)
		rest, evicted := w.without(slices.DeleteFunc(slices.Clone(w.nodes), g.isMarked))
		evicted = slices.DeleteFunc(evicted, func(p placed) bool { return !w.isMisjudged(p) })
		if !rest.houses(evicted, false) {
			t.Fatalf("in %+v, with the marks %q, there is no room for all of %+v", w, g.needed, evicted)
		}
		return len(evicted) > 0
	})
}

// An autoscaler removes a set of unmarked nodes if stock rules find a place for all their pods. zonewise must then find one too.
// If disks are to move, the set has one node with pods, beside any empty ones. Across more,
// the best packing can reach a limit that first-fit does not.
func TestWhatStockWouldRemoveLeavesNoPodWithoutANode(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		w, g := drawWorld(t, 2, mixedZones, mixedPods)
		g.step(quiet)
		for set := range 1 << len(w.nodes) {
			var removed []string
			for i, node := range w.nodes {
				if set>>i&1 == 1 {
					removed = append(removed, node)
				}
			}
			rest, evicted := w.without(removed)
			if slices.ContainsFunc(evicted, func(p placed) bool { return p.gi > 0 }) && slices.ContainsFunc(evicted, func(p placed) bool { return p.node != evicted[0].node }) {
				continue
			}
			if rest.houses(evicted, true) && !rest.houses(evicted, false) {
				if reached = true; !slices.ContainsFunc(removed, g.isMarked) {
					t.Fatalf("in %+v, with the marks %q, stock would remove %v, whose pods then have no place", w, g.needed, removed)
				}
			}
		}
		return reached
	})
}

func TestMarksSettleInOneStep(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		w, g := drawWorld(t, 2, mixedZones, mixedPods)
		g.step(quiet)
		reached, g.patches = len(g.patches) > 0, nil
		if g.step(quiet); len(g.patches) > 0 {
			t.Fatalf("in %+v, the second step patches %v", w, g.patches)
		}
		return reached
	})
}
