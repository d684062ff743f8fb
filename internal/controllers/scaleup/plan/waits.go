package plan

import (
	"slices"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Two clocks run for a zone that a pod needs, each for the group's timeout.
//
// The pod's deadline runs from when it first needs the zone, whatever the obstacle. When it has passed, the pod's spread stops
// waiting for the zone. The obstacle may be the namespace's own, such as a cap, so this holds for that namespace only.
//
// The zone's clock runs while a node is expected there. When it has run out, the zone is at fault.

type waitKey struct {
	offer  *groups.Offer
	zone   string
	reason v1alpha1.FailureReason
	isOver bool
}

func (p *planner) wait(pod *Pod, key waitKey, scope func() groups.FailureScope) {
	if !p.waits[key] {
		p.waits[key] = true
		wait := Wait{Place: Place{key.offer.Group.Name, key.zone}, Reason: key.reason, Scope: scope(), Since: p.created[pod.Eligibility], IsOver: key.isOver}
		if len(wait.Scope.Size)+len(wait.Scope.Choices)+len(wait.Scope.Namespace) > 0 {
			wait.Need = pod.Digest
		}
		p.plan.Waits = append(p.plan.Waits, wait)
	}
}

// runDeadlines runs the pod's deadline in each zone that it waits for.
func (p *planner) runDeadlines(pod *Pod) {
	for i := range pod.Eligibility.Offers {
		offer := &pod.Eligibility.Offers[i]
		for _, zone := range pod.Demand.Awaited.Among(offer.Zones) {
			if offer.Barred == "" && !offer.Group.IsDisabled(zone) {
				p.wait(pod, waitKey{offer: offer, zone: zone, reason: v1alpha1.FailureDeadlinePassed}, func() groups.FailureScope { return offer.Scope })
			}
		}
	}
}

// endHopelessWaits ends the pod's wait for the groups that their caps keep from being asked, in a zone where a request was turned down.
// No group there is left to deliver.
func (p *planner) endHopelessWaits(pod *Pod, candidates *candidateSet) {
	isTurnedDown := func(o *option) bool {
		return o.failure != nil && (o.failure.Reason == v1alpha1.FailureDeclined || o.failure.Reason == v1alpha1.FailureCloudRefused)
	}
	for _, options := range candidates.byZone {
		if !slices.ContainsFunc(options, isTurnedDown) {
			continue
		}
		for _, o := range options {
			if o.isOpen() && o.failure == nil && (o.full || o.why != "" && !p.budget.hasRequests(o) && p.budget.isCapped(o)) {
				p.wait(pod, waitKey{o.offer, o.zone, v1alpha1.FailureDeadlinePassed, true}, func() groups.FailureScope { return o.offer.Scope })
			}
		}
	}
}

// waitForNode runs the zone's clock, unless the fault is on our side.
func (p *planner) waitForNode(pod *Pod, o *option) {
	if o.trouble == "" {
		p.wait(pod, waitKey{offer: o.offer, zone: o.zone, reason: v1alpha1.FailureTimeout}, func() groups.FailureScope { return p.blamed(pod, o) })
	}
}

// waitUnasked runs the clocks of the zones where a node is expected with no request. That is the one zone of a pod which
// is left to others, and with stalled set, any zone where the group can add no node.
func (p *planner) waitUnasked(pod *Pod, candidates *candidateSet, stalled bool) {
	for _, o := range candidates.options {
		if o.isOpen() && (o.why == "" && len(candidates.byZone) == 1 || o.why != "" && stalled && (o.halted != "" || p.budget.isFull(o))) {
			p.waitForNode(pod, o)
		}
	}
}

// blamed returns the pods for which the option's zone turns Unavailable if it fails this one.
//
// That is all pods, if this one fits the group's known nodes and asks for nothing unusual. Otherwise the pod may
// be at fault, and it is only those that are at least as large and as narrow.
func (p *planner) blamed(pod *Pod, o *option) groups.FailureScope {
	scope := o.offer.Scope
	if pod.topology != "" || pod.Refuses != nil {
		return scope // No scope says what is odd about it, so it speaks for its own namespace only.
	}
	scope.Namespace = ""
	node, known := p.typical[o.place()]
	if !known {
		node, _ = p.Model.Planned(o.offer.Group, o.zone, "", false)
		p.typical[o.place()] = node
	}
	// An autoscaler that has declined the pod for its size knows the group's nodes better.
	tooLarge := o.failure != nil && o.failure.Reason == v1alpha1.FailureDeclined && len(o.failure.Size) > 0
	if len(scope.Choices) > 0 || tooLarge || !node.IsKnownToHave(pod.Need.Size()) || p.Model.Filter(pod.Pod, node).Refuses() {
		return scope
	}
	return groups.FailureScope{Drivers: scope.Drivers}
}

// Blame is who is affected if a group fails a request in its zone.
type Blame struct {
	Group string
	// Scope is as a Wait's. Sized is the same, if the autoscaler says that the pod is too large.
	Scope, Sized groups.FailureScope
}

// blamesOf returns those of all the order's groups, for each kind of pod that it carries.
func (p *planner) blamesOf(order *Order) (blames []Blame) {
	var seen []*groups.Offer
	for _, c := range order.carried {
		if first := c.options[0].offer; !slices.Contains(seen, first) {
			seen = append(seen, first)
			for _, g := range order.Groups() {
				o := c.optionOf(g)
				blame := Blame{Group: g.Name, Scope: p.blamed(c.Pod, o), Sized: o.offer.Scope}
				blame.Sized.Namespace = blame.Scope.Namespace
				blames = append(blames, blame)
			}
		}
	}
	return blames
}
