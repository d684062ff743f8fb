package plan

import (
	"cmp"
	"slices"

	"zonewise.dev/zonewise/internal/groups"
)

type waitKey struct {
	offer *groups.Offer
	zone  string
}

// wait runs the option's clock, unless the fault is on our side.
func (p *planner) wait(o *option) {
	if key := (waitKey{o.offer, o.zone}); o.trouble == "" && !p.waits[key] {
		p.waits[key] = true
		p.plan.Waits = append(p.plan.Waits, Wait{o.place(), o.offer.Profile, p.created[o.shape]})
	}
}

// finish settles what depends on the whole plan.
func (p *planner) finish() {
	p.keepRequests()
	for _, order := range p.plan.Orders {
		p.settle(order)
	}
	coming, moving := map[string][]string{}, map[string]bool{}
	for _, pod := range p.Pods {
		switch outcome := p.plan.Outcomes[pod.UID]; {
		case outcome.Kind == Fits:
			moving[pod.Namespace] = true
		case outcome.Covered && !slices.Contains(coming[pod.Namespace], outcome.zone()):
			coming[pod.Namespace] = append(coming[pod.Namespace], outcome.zone())
		}
	}
	waiting := map[*menu]int{}
	for _, pod := range p.Pods {
		outcome := p.plan.Outcomes[pod.UID]
		if outcome.Kind == Follows {
			outcome.Covered = p.mayOrder(pod) && slices.ContainsFunc(coming[pod.Namespace], pod.Demand.Zones.Has) || pod.Covered && moving[pod.Namespace]
			p.plan.Outcomes[pod.UID] = outcome
		}
		if outcome.Kind == Fits || !pod.StepsIn() {
			continue
		}
		menu := p.menuFor(pod, pod.Demand.Zones)
		waiting[menu]++
		if outcome.Kind != Booting && p.mayOrder(pod) && (outcome.Kind != Ordered || outcome.Why != "") {
			p.waitUnasked(menu, outcome.Kind != Follows)
		}
	}
	for menu, pods := range waiting {
		for i, o := range menu.options {
			p.plan.Waiting[o.place()] += pods
			if i == 0 || menu.options[i-1].offer != o.offer {
				p.plan.Waiting[Place{Group: o.offer.Group.Name}] += pods
			}
		}
	}
}

// settle runs the clocks of the order's pods. If its request cannot be made, it shows them to autoscalers instead.
func (p *planner) settle(order *Order) {
	if !order.sized {
		order.trim()
	}
	state := p.stateOf(order.Group)
	if trouble := cmp.Or(state.Failing[order.ID], state.Trouble[order.Zone]); trouble != "" {
		for _, pod := range order.Pods {
			p.plan.Outcomes[pod.UID] = Outcome{Kind: Ordered, Order: order, Why: trouble}
		}
		return
	}
	for _, o := range order.options {
		p.wait(o)
	}
}

// waitUnasked runs the clocks of the zones that a pod waits for with no request:
// those that are left to others, and with stalled set, those that cannot be asked.
func (p *planner) waitUnasked(menu *menu, stalled bool) {
	if menu.waited[stalled] {
		return
	}
	menu.waited[stalled] = true
	for _, o := range menu.options {
		if o.permitted && !o.disabled && (o.left || stalled && (o.halted != "" || p.budget.isFull(o))) {
			p.wait(o)
		}
	}
}

func (o *Outcome) zone() string {
	if o.Order != nil {
		return o.Order.Zone
	}
	return o.Node.Zone
}
