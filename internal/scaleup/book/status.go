package book

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Close ends the round with the plan, and that plan's orders and waits for this group.
func (b *Book) Close(p *plan.Plan, orders []*plan.Order, waits []plan.Wait) {
	b.takeOrders(p, orders)
	b.keepWalks(orders)
	b.runClocks(waits, b.takeJoins(p))

	nodes := map[string]int32{}
	for _, node := range b.members {
		nodes[b.zoneOf(node)]++
	}
	var unavailable []string
	for i := range b.Status.Zones {
		z := &b.Status.Zones[i]
		z.Nodes, z.WaitingPods = nodes[z.Name], int32(p.Waiting[plan.Place{Group: b.Group.Name, Zone: z.Name}])
		if b.setState(z); z.State == v1alpha1.ZoneUnavailable {
			unavailable = append(unavailable, z.Name)
		}
	}
	b.Status.Nodes, b.Status.WaitingPods = int32(len(b.members)), int32(p.Waiting[plan.Place{Group: b.Group.Name}])
	b.Status.UnavailableZones, b.Status.Drift = strings.Join(unavailable, ","), b.drift()
	b.setReady()
}

func (b *Book) setState(z *v1alpha1.ZoneStatus) {
	was, why := z.State, b.Group.WhyUnavailable(z.Name, z)
	if z.State = v1alpha1.ZoneAvailable; why != "" {
		z.State = v1alpha1.ZoneUnavailable
	}
	switch z.State {
	case was:
	case v1alpha1.ZoneUnavailable:
		b.say(v1alpha1.EventZoneUnavailable, "Zone %s is Unavailable: %s.", z.Name, why)
	default:
		b.say(v1alpha1.EventZoneAvailable, "Zone %s is Available again.", z.Name)
	}
}

func (b *Book) setReady() {
	ready := metav1.Condition{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonReady}
	if b.Group.Problem != "" {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec, b.Group.Problem
	} else if len(b.Memory.trouble) > 0 {
		ready.Status, ready.Reason = metav1.ConditionFalse, v1alpha1.ReasonCannotAsk
		ready.Message = b.Memory.trouble[slices.Min(slices.Collect(maps.Keys(b.Memory.trouble)))].text
	}
	b.setCondition(v1alpha1.ConditionReady, ready)
}

func (b *Book) setCondition(kind string, condition metav1.Condition) {
	condition.Type, condition.ObservedGeneration, condition.LastTransitionTime = kind, b.Group.Generation, metav1.NewTime(b.now)
	meta.SetStatusCondition(&b.Status.Conditions, condition)
}
