package scaledown

import (
	"fmt"
	"math"
	"slices"

	"k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
)

// mostTries is the most nodes of one zone that are tried for a pod, after those that are known to be full. A pod that
// fits none of them keeps its node, which is the safe outcome.
const mostTries = 200

// search caches what is known about one zone's nodes for all pods of one Shape, so that each pod need not try every
// node.
type search struct {
	// rest are the zone's nodes, without the leading ones that are known to refuse these pods.
	rest []*node
	// limited are the nodes that refuse these pods by a hidden limit, either as they really are or as the simulation
	// has filled them.
	limited []limitedNode
	// unjudged are the nodes whose real state has not been checked for a hidden limit yet. A pod cannot check its own
	// node, where its disks are already attached, so that node is left for the next pod.
	unjudged []*node
}

type searchKey struct{ shape, zone string }

type limitedNode struct {
	*node
	limit *limits.LimitUsage
}

// searchesFor returns the search of each zone of the set, and of the nodes that have no zone.
func (s *simulation) searchesFor(p *simulator.Pod, within zones.Set) []*search {
	var all []*search
	for _, zone := range s.Layout.ZonesWithin(within) {
		key, nodes := searchKey{p.Shape, zone}, s.inZone[zone]
		if len(nodes) == 0 {
			continue
		}
		if s.searches[key] == nil {
			s.searches[key] = &search{rest: nodes, unjudged: nodes}
		}
		all = append(all, s.searches[key])
	}
	return all
}

// prepare brings the pod's searches up to date. What it caches is never undone, so it must not be called while a move
// could still be.
func (s *simulation) prepare(p *simulator.Pod) {
	own := s.View.NodeNameOf(p.Pod)
	for _, search := range s.searchesFor(p, p.Volumes.Zones()) {
		note := func(n *node, refusal simulator.Refusal) {
			if limit := refusal.HiddenLimit(); limit != nil {
				search.limited = append(search.limited, limitedNode{n, limit})
			}
		}
		if p.Profile.AttachLimit && !p.Need.IsNothing() {
			var skipped []*node
			for _, n := range search.unjudged {
				if n.Name == own {
					skipped = append(skipped, n)
				} else {
					note(n, s.FilterActual(p, n.Node))
				}
			}
			search.unjudged = skipped
		}
		for ; len(search.rest) > 0; search.rest = search.rest[1:] {
			if n := search.rest[0]; n.isDestination() {
				refusal := s.Filter(p, n.Node)
				if !refusal.Refuses() {
					break
				}
				note(n, refusal)
			}
		}
	}
}

// findHome returns the node that takes the pod and is surest to stay, or nil. If a hidden limit keeps the pod off some
// node, it records that in s.limited.
func (s *simulation) findHome(p *simulator.Pod, from *node) (home *node) {
	if p.Problem != nil {
		return nil
	}
	allowed, own := s.TopologyFilter(p), s.View.NodeNameOf(p.Pod)
	var limited limitedNode
	for _, search := range s.searchesFor(p, s.Zones(p)) {
		if i := slices.IndexFunc(search.limited, func(l limitedNode) bool { return l.node != from && l.Name != own && allowed(l.Node) }); i >= 0 {
			limited = search.limited[i]
		}
		tries := 0
		for _, n := range search.rest {
			if tries == mostTries || home != nil && home.rank < n.rank {
				break
			}
			if n == from || !n.isDestination() {
				continue
			}
			if tries++; !allowed(n.Node) {
				continue
			}
			refusal := s.Filter(p, n.Node)
			if !refusal.Refuses() {
				home = n
				break
			}
			if limit := refusal.HiddenLimit(); limit != nil {
				limited = limitedNode{n, limit}
			}
		}
	}
	if limited.node != nil && s.limited[p.UID] == "" && (mayOrder(p) || s.mayPreemptOneThatOrders(p)) {
		s.limited[p.UID] = fmt.Sprintf("stock would move it to node %s, where it %s", limited.Name, limited.limit.Sentence("that node"))
	}
	return home
}

// mayPreemptOneThatOrders reports whether the pod, to get under a limit, could evict another for which a node would
// then be ordered. That one may be on any node by then, or be the victim of a victim.
func (s *simulation) mayPreemptOneThatOrders(p *simulator.Pod) bool {
	return p.Profile.AttachLimit && p.MayPreempt() && s.lowestThatOrders() < corev1.PodPriority(p.Pod)
}

// findLowestThatOrders returns the lowest priority of a running pod that, once evicted, could get a node ordered.
func (s *simulation) findLowestThatOrders() int32 {
	lowest := int32(math.MaxInt32)
	for _, n := range s.nodes {
		for _, pod := range n.Pods {
			if priority := corev1.PodPriority(pod); priority < lowest && mustMove(pod) && mayOrder(s.resolve(pod)) {
				lowest = priority
			}
		}
	}
	return lowest
}
