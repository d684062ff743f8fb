package book

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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

// lateness is how long the node of an abandoned request may still come. It is Cluster Autoscaler's default --max-node-provision-time.
const lateness = 15 * time.Minute

func (b *Book) newID() string {
	stem := strings.Trim(strings.ReplaceAll(fmt.Sprintf("%.32s", b.Group.Name), ".", "-"), "-")
	return stem + "-" + rand.String(12)
}

// isCommitted reports whether a machine may be on its way that no deletion of a placeholder would stop.
func (b *Book) isCommitted(r *v1alpha1.Request) bool {
	return r.State == v1alpha1.RequestLaunched ||
		r.State == v1alpha1.RequestOpen && b.Group.MethodOf(r) == v1alpha1.MethodAWSLaunch && !b.Memory.errands[r.ID].clean
}

// ageRequests gives up on machines that never joined, and forgets the requests of over an hour ago.
func (b *Book) ageRequests() {
	for i := range b.Status.Requests {
		if r := &b.Status.Requests[i]; r.State == v1alpha1.RequestLaunched && b.isOverdue(r) {
			b.lose(r, "has not joined the cluster: see its boot log, and terminate it")
		}
	}
	b.Status.Requests = slices.DeleteFunc(b.Status.Requests, func(r v1alpha1.Request) bool {
		if r.State == v1alpha1.RequestAbandoned {
			return b.passed(r.OrderedAt.Add(lateness))
		}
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
	b.tally(metrics.Lost, r, "its instance "+what)
	b.say(v1alpha1.EventOrderFailed, "Instance %s was launched in zone %s and %s.", r.Instance, r.Zone, what)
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
	wanted := sets.New[string]()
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
			b.tally(metrics.Ordered, b.request(order.ID), fmt.Sprintf("pod %s/%s needs it, and the autoscaler %s", order.Pods[0].Namespace, order.Pods[0].Name, order.Why))
			b.say(v1alpha1.EventNodeOrdered, "A node is on order in zone %s, by the method %s, as request %s.", order.Zone, b.Group.Method, order.ID)
		}
		r := b.request(order.ID)
		r.Namespace, r.Needs, r.Alternatives = order.Namespace, order.Needs(), nil
		for _, g := range order.Alternatives {
			r.Alternatives = append(r.Alternatives, g.Name)
		}
		order.Method = b.Group.MethodOf(r)
		wanted.Insert(order.ID)
		e := b.Memory.errands[order.ID]
		e.left = e.leftBy(p, order)
		e.pods, e.blames, e.suits, e.resources, e.packed = nil, order.Blames, order.Suits(), order.Resources, order.IsPacked()
		for _, pod := range order.Pods {
			e.pods = append(e.pods, pod.UID)
		}
		b.Memory.errands[order.ID] = e
	}

	kept := make([]v1alpha1.Request, 0, len(b.Status.Requests))
	for _, r := range b.Status.Requests {
		if committed := b.isCommitted(&r); r.State == v1alpha1.RequestOpen && !wanted.Has(r.ID) && (!committed || b.isOverdue(&r)) {
			b.tally(metrics.Withdrawn, &r, whyWithdrawn(p, b.Memory.errands[r.ID].pods))
			switch movable := !committed && plan.IsMovable(b.Group, troubled, r.Zone); {
			case b.Memory.errands[r.ID].clean || movable && !b.IsMade(r.ID):
				continue // It bought nothing, so it does not count against the hour.
			case movable:
				r.State, r.OrderedAt = v1alpha1.RequestAbandoned, metav1.NewTime(b.now)
			default:
				r.State, r.Needs = v1alpha1.RequestWithdrawn, nil
			}
		}
		if kept = append(kept, r); r.Outstanding() {
			wanted.Insert(r.ID)
		}
	}
	b.Status.Requests = kept
	maps.DeleteFunc(b.Memory.errands, func(id string, _ errand) bool { return !wanted.Has(id) })
}

// whyWithdrawn says what the plan has in store for the first pod of a request that it does not continue.
func whyWithdrawn(p *plan.Plan, pods []types.UID) string {
	for _, pod := range pods {
		switch outcome, waits := p.Outcomes[pod]; {
		case !waits:
		case outcome.Kind == plan.Ordered:
			return fmt.Sprintf("its pods have moved to a request of NodeGroup %s in zone %s", outcome.Order.Group.Name, outcome.Order.Zone)
		case outcome.Kind == plan.NotOrdered:
			return outcome.Why
		case outcome.Kind == plan.Left:
			return "its pods are left to the autoscaler"
		default:
			return "its pods have room on other nodes"
		}
	}
	return "no pod waits for it"
}
