package book

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// launchPatience is the least time that a launched machine gets to join, however short the group's timeout.
const launchPatience = 10 * time.Minute

func (b *Book) newID() string {
	stem := strings.Trim(strings.ReplaceAll(fmt.Sprintf("%.32s", b.Group.Name), ".", "-"), "-")
	return stem + "-" + rand.String(12)
}

// isCommitted reports whether a machine may be on its way that no deletion of a placeholder would stop.
func (b *Book) isCommitted(r *v1alpha1.Request) bool {
	return r.State == v1alpha1.RequestLaunched ||
		r.State == v1alpha1.RequestOpen && b.Group.MethodOf(r) == v1alpha1.MethodAWSLaunch && !b.Memory.errands[r.ID].clean
}

// takeNodes lets each new member answer one request.
func (b *Book) takeNodes(asking sets.Set[string]) {
	seen := make(sets.Set[types.UID], len(b.members))
	var landed []*v1.Node
	for _, node := range b.members {
		if b.Memory.seen.Has(node.UID) && !b.awaitsInstance(node) {
			seen.Insert(node.UID)
			continue
		}
		// A node gets its zone label a moment after it registers.
		if b.zoneOf(node) == "" {
			continue
		}
		r := b.answeredBy(node)
		if r != nil && r.State == v1alpha1.RequestOpen && b.isCommitted(r) && asking.Has(r.ID) {
			continue // The reply will tell whether this is our machine.
		}
		if seen.Insert(node.UID); r == nil {
			continue
		}
		r.State, r.Node, r.NodeUID = v1alpha1.RequestDelivered, node.Name, node.UID
		b.Tallies = append(b.Tallies, Tally{metrics.Delivered, b.now.Sub(r.OrderedAt.Time)})
		if b.Group.MethodOf(r) == v1alpha1.MethodWalk || r.Zone == b.zoneOf(node) {
			landed = append(landed, node)
		}
		if r.Zone == b.zoneOf(node) {
			b.Deliveries = append(b.Deliveries, Delivery{node, b.Memory.errands[r.ID].pods})
		}
	}
	b.Memory.seen = seen
	b.takeSteps(landed)
}

func (b *Book) awaitsInstance(node *v1.Node) bool {
	return b.Group.Method == v1alpha1.MethodAWSLaunch && slices.ContainsFunc(b.Status.Requests, func(r v1alpha1.Request) bool {
		return r.State == v1alpha1.RequestLaunched && r.Instance == path.Base(node.Spec.ProviderID)
	})
}

// answeredBy returns the request that a new member answers, or nil: the oldest that it suits, or else the oldest in its zone.
func (b *Book) answeredBy(node *v1.Node) *v1alpha1.Request {
	var suited, inZone, elsewhere *v1alpha1.Request
	for i := len(b.Status.Requests) - 1; i >= 0; i-- {
		r := &b.Status.Requests[i]
		switch {
		case r.NodeUID == node.UID:
			return nil
		case !r.Outstanding() || b.Memory.errands[r.ID].clean && r.Instance == "":
		case r.Instance != "" && node.Spec.ProviderID != "":
			if r.Instance == path.Base(node.Spec.ProviderID) {
				return r
			}
		case b.first && !node.CreationTimestamp.After(r.OrderedAt.Time):
			// To a new leader all members are new. Those from before the request did not come for it.
		case r.Zone == b.zoneOf(node):
			if suits := b.Memory.errands[r.ID].suits; suits != nil && suits(node) {
				suited = r
			}
			inZone = r
		case b.Group.MethodOf(r) == v1alpha1.MethodWalk:
			elsewhere = r
		}
	}
	return cmp.Or(suited, inZone, elsewhere)
}

// ageRequests gives up on machines that never joined, and forgets the requests of over an hour ago.
func (b *Book) ageRequests() {
	for i := range b.Status.Requests {
		if r := &b.Status.Requests[i]; r.State == v1alpha1.RequestLaunched && b.isOverdue(r) {
			b.lose(r, "has not joined the cluster: see its boot log, and terminate it")
		}
	}
	b.Status.Requests = slices.DeleteFunc(b.Status.Requests, func(r v1alpha1.Request) bool {
		return !r.Outstanding() && b.passed(r.OrderedAt.Add(time.Hour))
	})
	for zone, t := range b.Memory.trouble {
		if b.passed(t.until) {
			delete(b.Memory.trouble, zone)
		}
	}
}

// lose ends a launched request whose node will not come.
func (b *Book) lose(r *v1alpha1.Request, what string) {
	r.State = v1alpha1.RequestLost
	b.tally(metrics.Lost)
	b.say(v1alpha1.EventOrderFailed, "Instance %s was launched in zone %s and %s.", r.Instance, r.Zone, what)
	b.Deliveries = append(b.Deliveries, Delivery{Pods: b.Memory.errands[r.ID].pods})
}

func (b *Book) isOverdue(r *v1alpha1.Request) bool {
	return b.passed(r.OrderedAt.Add(max(b.Group.Timeout, launchPatience)))
}

// State returns what the planner needs to know.
func (b *Book) State() *plan.GroupState {
	state := &plan.GroupState{
		Requests: b.Status.Requests, Refusals: b.Status.Refusals, Committed: sets.New[string](),
		RequestOf: map[types.UID]string{}, Left: map[string][]types.UID{}, Halted: b.halted(), Unsized: b.Memory.Unsized,
	}
	state.Failing, state.Trouble = b.troubles()
	for i := range b.Status.Requests {
		r := &b.Status.Requests[i]
		if b.isCommitted(r) {
			state.Committed.Insert(r.ID)
		}
		e := b.Memory.errands[r.ID]
		state.Left[r.ID] = e.left
		for _, pod := range e.pods {
			state.RequestOf[pod] = r.ID
		}
	}
	return state
}

// takeOrders makes the requests those of the plan, and gives each new order its ID.
func (b *Book) takeOrders(p *plan.Plan, orders []*plan.Order) {
	_, troubled := b.troubles()
	wanted, payer := sets.New[string](), map[string]string{}
	for _, order := range orders {
		if order.ID == "" {
			order.ID = b.newID()
			b.Status.Requests = append(b.Status.Requests, v1alpha1.Request{
				ID: order.ID, Zone: order.Zone, State: v1alpha1.RequestOpen, Namespace: order.Namespace, OrderedAt: metav1.NewTime(b.now),
			})
			fresh := errand{clean: true}
			if troubled[order.Zone] != "" {
				fresh.trouble = b.Memory.trouble[order.Zone].text
			}
			b.Memory.errands[order.ID] = fresh
			b.tally(metrics.Ordered)
			b.say(v1alpha1.EventNodeOrdered, "A node is on order in zone %s, by the method %s, as request %s.", order.Zone, b.Group.Method, order.ID)
		}
		order.Method = b.Group.MethodOf(b.request(order.ID))
		wanted.Insert(order.ID)
		payer[order.ID] = order.Namespace
		e := b.Memory.errands[order.ID]
		e.left = e.leftBy(p, order)
		e.pods, e.profiles, e.suits = nil, order.Profiles(), order.Suits()
		for _, pod := range order.Pods {
			e.pods = append(e.pods, pod.UID)
		}
		b.Memory.errands[order.ID] = e
	}

	kept := make([]v1alpha1.Request, 0, len(b.Status.Requests))
	for _, r := range b.Status.Requests {
		r.Namespace = cmp.Or(payer[r.ID], r.Namespace)
		if committed := b.isCommitted(&r); r.State == v1alpha1.RequestOpen && !wanted.Has(r.ID) && (!committed || b.isOverdue(&r)) {
			r.State = v1alpha1.RequestWithdrawn
			b.tally(metrics.Withdrawn)
			if b.Memory.errands[r.ID].clean || !committed && plan.IsMovable(b.Group, troubled, r.Zone) {
				continue // It bought nothing, so it does not count against the hour.
			}
		}
		if kept = append(kept, r); r.Outstanding() {
			wanted.Insert(r.ID)
		}
	}
	b.Status.Requests = kept
	maps.DeleteFunc(b.Memory.errands, func(id string, _ errand) bool { return !wanted.Has(id) })
}
