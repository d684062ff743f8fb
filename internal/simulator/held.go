package simulator

import (
	"cmp"
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/rules/resources"
)

// Between a replica's deletion and its next pod's binding, its room on the node is free for any pod to take. On a full
// cluster one will, and the replica's disk keeps it from going elsewhere. This file holds that room.

// ReasonHeld is what the scheduler says of such a node. It names no replica, which may be another tenant's.
const ReasonHeld = "node(s) had their room held for a replica that is restarting"

// Hold is the room of a replica that has left a node and is expected back.
type Hold struct {
	// Replica is its pending pod, or a stand-in.
	Replica *v1.Pod
	// Departure is how it left.
	Departure cluster.Departure

	need  *limits.Need
	ports []v1.ContainerPort
	// resolved is made only if another pod competes for the room.
	resolved *Pod
}

// Until returns when the hold ends, if the replica has not come back.
func (h *Hold) Until() time.Time { return h.Departure.At.Add(cluster.DeparturesLast) }

// HoldAgainst returns a hold that keeps the pod off the node, or nil. Room is held against pods of the same or lower
// priority, for a replica that fits its node and no other.
func (m *Model) HoldAgainst(p *Pod, n *Node) *Hold {
	if !p.Profile.ZoneSpread || m.departures.IsEmpty {
		return nil
	}
	blocks := func(holds []*Hold) bool { return len(holds) > 0 && !m.fitsBeside(p, n, holds) }
	if !blocks(m.holdsOn(n)) || m.Filter(p, n).Refuses() {
		return nil
	}
	// Where there is room for only some of the replicas, the first of them get it. They would otherwise wait for each other.
	holds := m.holdsThatFit(m.Node(n.Name), p.Profile)
	if slices.ContainsFunc(holds, func(h *Hold) bool { return h.Replica.UID == p.UID }) {
		return nil
	}
	holds = slices.DeleteFunc(holds, func(h *Hold) bool { return corev1.PodPriority(h.Replica) < corev1.PodPriority(p.Pod) })
	moved := map[*Node][]*Hold{}
	for i := 0; i < len(holds) && blocks(holds); i++ {
		if other := m.otherNodeFor(holds[i], p.Profile, moved); other != nil {
			moved[other] = append(moved[other], holds[i])
			holds, i = slices.Delete(holds, i, i+1), i-1
		}
	}
	if blocks(holds) {
		return holds[0]
	}
	return nil
}

// holdsOn returns the replicas that have left the node and have no other yet, highest priority first.
func (m *Model) holdsOn(n *Node) []*Hold {
	holds, known := m.holds[n.Name]
	if !known {
		for _, departure := range m.departures.From(n.Name) {
			if replica := replicas.Returning(m.View, departure); replica != nil {
				holds = append(holds, &Hold{Replica: replica, Departure: departure, need: m.Rules.Need(m.View, replica), ports: resources.HostPorts(replica)})
			}
		}
		slices.SortFunc(holds, func(a, b *Hold) int {
			return cmp.Or(cmp.Compare(corev1.PodPriority(b.Replica), corev1.PodPriority(a.Replica)),
				cmp.Compare(a.Replica.Namespace, b.Replica.Namespace), cmp.Compare(a.Replica.Name, b.Replica.Name))
		})
		m.holds[n.Name] = holds
	}
	// The scheduler's copy of the node may still have the old pod, or have the new one as nominated.
	return slices.DeleteFunc(slices.Clone(holds), func(h *Hold) bool {
		return m.counter.IsPlaced(h.Replica) || slices.ContainsFunc(n.Pods, func(pod *v1.Pod) bool { return pod.UID == h.Departure.Pod.UID || pod.UID == h.Replica.UID })
	})
}

// holdsThatFit returns the holds whose replicas the node can take back together.
func (m *Model) holdsThatFit(n *Node, profile Profile) (fitting []*Hold) {
	if n == nil || n.Phase != groups.Usable {
		return nil
	}
	for _, h := range m.holdsOn(n) {
		if r := m.resolveHold(h, profile); r != nil && m.fitsBeside(r, n, fitting) && m.placementFilter(r)(n) {
			fitting = append(fitting, h)
		}
	}
	return fitting
}

// resolveHold returns nil for a replica that can run nowhere.
func (m *Model) resolveHold(h *Hold, profile Profile) *Pod {
	if h.resolved == nil {
		h.resolved = m.Pod(h.Replica, profile)
	}
	if h.resolved == nil || h.resolved.Problem != nil {
		return nil
	}
	return h.resolved
}

// otherNodeFor returns another node that has room for the replica, beside that node's own holds and those that were moved to it.
func (m *Model) otherNodeFor(h *Hold, profile Profile, moved map[*Node][]*Hold) *Node {
	r := m.resolveHold(h, profile)
	allowed := m.placementFilter(r)
	for _, zone := range m.Layout.ZonesWithin(r.Volumes.Zones()) {
		for n := range m.spareNodes(r, zone) {
			if n.Name != h.Departure.Pod.Spec.NodeName && allowed(n) && m.fitsBeside(r, n, append(m.holdsOn(n), moved[n]...)) {
				return n
			}
		}
	}
	return nil
}

// spare has those of a zone's first few nodes that take pods of one Shape beside their holds.
type spare struct {
	nodes []*Node
	tried int
}

// spareNodes yields the zone's nodes that have room for the pod beside their holds. It tries each node once for a Shape,
// and only when the earlier ones did not do. So a scheduling cycle visits every node only if the zone is full.
func (m *Model) spareNodes(p *Pod, zone string) iter.Seq[*Node] {
	key, all := surveyKey{p.Shape, zone}, m.Layout.InZone[zone]
	s := m.spares[key]
	if s == nil {
		s = remember(m.spares, key, &spare{})
	}
	return func(yield func(*Node) bool) {
		for i := 0; ; i++ {
			for ; i == len(s.nodes) && s.tried < len(all); s.tried++ {
				if n := m.Node(all[s.tried].Name); n != nil && n.Phase == groups.Usable && m.hasRoomBeside(p, n, m.holdsOn(n)) {
					s.nodes = append(s.nodes, n)
				}
			}
			if i == len(s.nodes) || !yield(s.nodes[i]) {
				return
			}
		}
	}
}

func (m *Model) fitsBeside(p *Pod, n *Node, holds []*Hold) bool {
	return m.hasRoomBeside(p, n, holds) && !slices.ContainsFunc(holds, func(h *Hold) bool { return m.census.KeepsOffNode(p.Pod, h.Replica) })
}

func (m *Model) hasRoomBeside(p *Pod, n *Node, holds []*Hold) bool {
	l := *n.simulated
	for _, h := range holds {
		l = l.with(h.need, h.ports)
	}
	return !m.filter(p, n, &l, m.taken).Refuses()
}

// WithPods returns the node as it would be with other pods, as during preemption.
func (m *Model) WithPods(n *Node, pods []*v1.Pod) *Node {
	other := *n
	other.Pods = pods
	return m.Without(&other, func(*v1.Pod) bool { return false })
}
