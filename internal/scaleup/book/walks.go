package book

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// counts leaves out disabled zones: the cloud is taken to have been told of them too.
func (b *Book) counts() balance {
	counts := balance{}
	for _, zone := range b.Group.Spec.Zones {
		if !b.Group.IsDisabled(zone) {
			counts[zone] = 0
		}
	}
	for _, node := range b.members {
		if _, listed := counts[b.zoneOf(node)]; listed {
			counts[b.zoneOf(node)]++
		}
	}
	return counts
}

// takeSteps ends the walks that the nodes have brought to their zone, or shown to be hopeless.
func (b *Book) takeSteps(landed []*v1.Node) {
	if len(landed) == 0 {
		return
	}
	counts, underway := b.counts(), int32(0)
	for i := range b.Status.Requests {
		if b.Status.Requests[i].Outstanding() {
			underway++
		}
	}
	for i := range b.Status.Zones {
		z := &b.Status.Zones[i]
		if z.Walk == nil {
			continue
		}
		if slices.ContainsFunc(landed, func(node *v1.Node) bool { return b.zoneOf(node) == z.Name }) {
			z.Walk = nil
			continue
		}
		z.Walk.Steps += int32(len(landed))
		stray := slices.IndexFunc(landed, func(node *v1.Node) bool { return counts.strays(b.zoneOf(node), underway) })
		switch _, most := balance(z.Walk.From).detour(z.Name); {
		case stray >= 0:
			b.giveUp(z, fmt.Sprintf("node %s landed in zone %s, where balancing would not have put it: see the cloud group's capacity and zones", landed[stray].Name, b.zoneOf(landed[stray])))
		case z.Walk.Steps > most+underway:
			b.giveUp(z, fmt.Sprintf("%d nodes landed in other zones, more than balancing needs: see the cloud group's capacity and zones", z.Walk.Steps))
		}
	}
}

func (b *Book) giveUp(z *v1alpha1.ZoneStatus, why string) {
	var profiles []groups.Profile
	for _, r := range b.Group.Status.Requests {
		if r.Outstanding() && r.Zone == z.Name {
			for _, blame := range b.Memory.errands[r.ID].blames {
				profiles = append(profiles, blame.Profile)
			}
		}
	}
	if len(profiles) == 0 {
		// A new leader does not know the pods yet. The cloud's balancing does not depend on them.
		profiles = []groups.Profile{{}}
	}
	z.Walk = nil
	for _, profile := range profiles {
		b.mark(z.Name, profile, v1alpha1.FailureWalkGaveUp, fmt.Sprintf("the walk to zone %s gave up, since %s", z.Name, why))
	}
}

// halted says, by zone, why no walk may go there.
func (b *Book) halted() map[string]string {
	halted := map[string]string{}
	for _, z := range b.Status.Zones {
		if i := slices.IndexFunc(z.Failures, func(f v1alpha1.Failure) bool { return f.Reason == v1alpha1.FailureWalkGaveUp }); i >= 0 {
			halted[z.Name] = fmt.Sprintf("NodeGroup %s: %s", b.Group.Name, z.Failures[i].Message)
		} else if b.Group.Method == v1alpha1.MethodWalk {
			halted[z.Name] = b.tooFar(z.Name)
		}
	}
	return halted
}

// tooFar says why a walk to the zone would cost too much, or is "".
func (b *Book) tooFar(zone string) string {
	switch detour, _ := b.counts().detour(zone); {
	case detour > maxDetour:
		return fmt.Sprintf("a walk of NodeGroup %s would buy %d nodes before it reached zone %s, and the cap is %d: use a cloud group per zone",
			b.Group.Name, detour, zone, maxDetour)
	case detour > 0 && b.Group.Spec.MaxNodes != nil && int32(len(b.members))+detour >= *b.Group.Spec.MaxNodes:
		return fmt.Sprintf("a walk of NodeGroup %s cannot reach zone %s within its maxNodes of %d: raise that", b.Group.Name, zone, *b.Group.Spec.MaxNodes)
	default:
		return ""
	}
}

// walkInstead turns a request that may not launch into a step of a walk.
func (b *Book) walkInstead(r *v1alpha1.Request) {
	if why, z := b.tooFar(r.Zone), b.Status.Zone(r.Zone); why != "" && z != nil {
		b.giveUp(z, "a launch is not safe, and "+why)
	} else {
		r.Walks = true
	}
}

// keepWalks starts a walk to each zone that has an order which walks, and ends those to zones that have no order.
func (b *Book) keepWalks(orders []*plan.Order) {
	for i := range b.Status.Zones {
		z := &b.Status.Zones[i]
		if !slices.ContainsFunc(orders, func(o *plan.Order) bool { return o.Zone == z.Name }) {
			z.Walk = nil
		} else if z.Walk == nil && slices.ContainsFunc(orders, func(o *plan.Order) bool { return o.Zone == z.Name && o.Method == v1alpha1.MethodWalk }) {
			z.Walk = &v1alpha1.Walk{StartedAt: metav1.NewTime(b.now), From: b.counts()}
		}
	}
}
