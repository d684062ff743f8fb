package plan

import (
	"fmt"
	"math"
	"slices"

	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// budget is how many more nodes may be ordered.
//
// A request that exists counts from the start, whether or not this plan
// continues it: an autoscaler may be acting on it. The exception is one in a
// zone that has failed or is disabled. That must be free to move, so it counts only if it stays.
type budget struct {
	caps        Caps
	outstanding int
	byNamespace map[string]int
	groups      map[string]*account
}

type account struct {
	// room is what maxNodes leaves.
	room int
	// hour counts the last hour's requests, and hourOf those of each namespace.
	hour   int
	hourOf map[string]int
	// counted and movable are, by zone, the outstanding requests that no order continues yet.
	counted, movable map[string][]*v1alpha1.Request
}

func newBudget(in Input) *budget {
	b := &budget{caps: in.Caps, byNamespace: map[string]int{}, groups: map[string]*account{}}
	for _, g := range in.Model.Catalog.Groups {
		a := &account{room: math.MaxInt32, hourOf: map[string]int{}, counted: map[string][]*v1alpha1.Request{}, movable: map[string][]*v1alpha1.Request{}}
		if g.Spec.MaxNodes != nil {
			a.room = int(*g.Spec.MaxNodes) - len(in.Model.Members(g))
		}
		b.groups[g.Name] = a
		state := in.stateOf(g)
		for i := range state.Requests {
			r := &state.Requests[i]
			switch committed := state.Committed.Has(r.ID); {
			case !r.Outstanding():
				a.hour++
				a.hourOf[r.Namespace]++
			case committed:
				b.count(a, r.Namespace)
				a.counted[r.Zone] = slices.Insert(a.counted[r.Zone], 0, r)
			case IsMovable(g, state, r.Zone) || a.room <= 0:
				a.movable[r.Zone] = append(a.movable[r.Zone], r)
			default:
				b.count(a, r.Namespace)
				a.counted[r.Zone] = append(a.counted[r.Zone], r)
			}
		}
	}
	return b
}

// IsMovable reports whether a request that leaves the zone is taken never to have bought a node.
func IsMovable(g *groups.Group, state *GroupState, zone string) bool {
	status := g.Status.Zone(zone)
	return g.IsDisabled(zone) || state.Trouble[zone] != "" || status != nil && len(status.Failures) > 0
}

func (b *budget) count(a *account, namespace string) {
	b.outstanding++
	b.byNamespace[namespace]++
	a.room--
	a.hour++
	a.hourOf[namespace]++
}

func (b *budget) canContinue(o *option) bool {
	a := b.groups[o.offer.Group.Name]
	return len(a.counted[o.zone])+len(a.movable[o.zone]) > 0
}

func (b *budget) isFull(o *option) bool {
	a := b.groups[o.offer.Group.Name]
	return a.room <= 0 && len(a.counted[o.zone]) == 0
}

// refusal returns nil if the namespace may have a node by the option. Otherwise it returns a function that says why not.
func (b *budget) refusal(o *option, namespace string) func() string {
	g := o.offer.Group
	say := func(format string, args ...any) func() string {
		return func() string { return fmt.Sprintf(format, args...) }
	}
	// The last tenth of the hour's orders is kept for other namespaces.
	switch a, share := b.groups[g.Name], g.NodesPerHour-g.NodesPerHour/10; {
	case len(a.counted[o.zone]) > 0:
		return nil
	case a.room <= 0:
		return say("NodeGroup %s is at its maxNodes of %d: raise that, or free a node", g.Name, *g.Spec.MaxNodes)
	case a.hour >= g.NodesPerHour:
		return say("NodeGroup %s has ordered its maxNodesPerHour of %d: wait, or raise that", g.Name, g.NodesPerHour)
	case a.hourOf[namespace] >= share:
		return say("this namespace has ordered its share of %d of the maxNodesPerHour of NodeGroup %s: wait, or raise that", share, g.Name)
	case b.byNamespace[namespace] >= b.caps.RequestsPerNamespace:
		return say("this namespace has its cap of %d outstanding requests: wait, or raise ZoneDemand's maxRequestsPerNamespace", b.caps.RequestsPerNamespace)
	case b.outstanding >= b.caps.Requests:
		return say("the cluster has its cap of %d outstanding requests: wait, or raise ZoneDemand's maxRequests", b.caps.Requests)
	default:
		return nil
	}
}

// spend lets the order continue a request, or counts it as a new one.
func (b *budget) spend(order *Order) {
	a := b.groups[order.Group.Name]
	if counted := a.counted[order.Zone]; len(counted) > 0 {
		order.ID, order.Namespace, a.counted[order.Zone] = counted[0].ID, counted[0].Namespace, counted[1:]
		return
	}
	if movable := a.movable[order.Zone]; len(movable) > 0 {
		order.ID, a.movable[order.Zone] = movable[0].ID, movable[1:]
	}
	b.count(a, order.Namespace)
}
