package scaledown

import (
	"cmp"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/simulator"
)

// simulation consolidates a cluster as an autoscaler would, but by zonewise's rules.
type simulation struct {
	*simulator.Model
	profileOf ProfileOf
	// nodes are all nodes. inZone has, by zone, those that take pods. Both are sorted by surestFirst.
	nodes  []*node
	inZone map[string][]*node
	// staying has, by zone, the nodes that no autoscaler will remove.
	staying map[string][]*v1.Node

	searches map[searchKey]*search
	// limited has the pods that some node refuses by a hidden limit (see mayHideLimit), with the reason.
	limited map[types.UID]string
	// lowestThatOrders is findLowestThatOrders, worked out once.
	lowestThatOrders func() int32
}

func newSimulation(m *simulator.Model, profileOf ProfileOf, keepers reasons) *simulation {
	s := &simulation{
		Model: m.Fresh(), profileOf: profileOf, inZone: map[string][]*node{}, staying: map[string][]*v1.Node{},
		searches: map[searchKey]*search{}, limited: map[types.UID]string{},
	}
	s.lowestThatOrders = sync.OnceValue(s.findLowestThatOrders)
	for _, listed := range s.Layout.Nodes {
		if n := s.Node(listed.Name); n != nil {
			s.nodes = append(s.nodes, newNode(s.Model, n, keepers[n.Name] != ""))
		}
	}
	slices.SortFunc(s.nodes, surestFirst)
	for i, n := range s.nodes {
		if n.rank = i; n.tenure != leaving {
			s.inZone[n.Zone] = append(s.inZone[n.Zone], n)
		}
		if n.tenure == certain {
			s.keep(n)
		}
	}
	return s
}

func (s *simulation) keep(n *node) {
	n.stays = true
	s.staying[n.Zone] = append(s.staying[n.Zone], n.Node.Node)
}

// resolve returns the simulator's form of the pod. A pod for which zonewise orders no nodes is simulated too, since it
// still takes room.
func (s *simulation) resolve(pod *v1.Pod) *simulator.Pod {
	profile, _ := s.profileOf(pod)
	return s.Pod(pod, profile)
}

// limitedPods finds more pods that a hidden limit may keep off a node. One consolidation can miss them, because an
// autoscaler may remove other nodes, or send the pods without volumes elsewhere. So this simulation moves only the pods
// with volumes: first those of each node alone, and then those of all nodes together.
func limitedPods(m *simulator.Model, profileOf ProfileOf, keepers reasons) map[types.UID]string {
	s := newSimulation(m, profileOf, keepers)
	for _, n := range s.nodes {
		if n.load = slices.DeleteFunc(n.load, func(pod *v1.Pod) bool { return !volumes.Any(pod) }); n.isCandidate() {
			s.undo(n, s.drain(n))
		}
	}
	s.consolidate()
	return s.limited
}

// consolidate tries to remove each node of a NodeGroup, starting with the one that is least sure to stay.
// It also tries those that are likely to stay, because not every autoscaler has Cluster Autoscaler's defaults.
func (s *simulation) consolidate() {
	for _, n := range slices.Backward(s.nodes) {
		if !n.isCandidate() {
			continue
		}
		moves := s.drain(n)
		if len(moves) < len(n.load) {
			s.undo(n, moves)
			continue
		}
		for _, move := range moves {
			move.to.load = append(move.to.load, move.pod)
		}
		n.load, n.removed = nil, true
	}
}

// move is a pod that the simulation has assumed on another node.
type move struct {
	pod      *v1.Pod
	to       *node
	unassume func()
}

// drain assumes the node's load on other nodes. It returns fewer moves than there are pods if some pod fits nowhere.
func (s *simulation) drain(from *node) (moves []move) {
	pods := make([]*simulator.Pod, len(from.load))
	for i, pod := range from.load {
		pods[i] = s.resolve(pod)
		s.Remove(pod)
		s.prepare(pods[i])
	}
	// Pods with volumes have the fewest places, so they choose first.
	slices.SortFunc(pods, func(a, b *simulator.Pod) int {
		return cmp.Or(cmp.Compare(len(b.Volumes), len(a.Volumes)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for i, p := range pods {
		// Once a pod has fitted nowhere, the node stays. The other pods are tried only to learn whether a hidden limit
		// affects them.
		if len(moves) < i && p.Need.IsNothing() {
			continue
		}
		if home := s.findHome(p, from); home != nil {
			moves = append(moves, move{p.Pod, home, s.AssumeForNow(p, home.Node)})
		}
	}
	return moves
}

// undo reverses a drain.
func (s *simulation) undo(from *node, moves []move) {
	for _, move := range slices.Backward(moves) {
		move.unassume()
	}
	for _, pod := range from.load {
		s.PutBack(pod, from.Node)
	}
}
