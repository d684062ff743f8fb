package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

func one[T any](t *rapid.T, what string, of ...T) T { return rapid.SampledFrom(of).Draw(t, what) }

// member builds a node as the groups of drawCluster deliver it.
func member(name, group, zone string) *fx.NodeBuilder {
	return fx.BareNode(name, zone).WithLabels(fx.Labels{"pool": group}).WithSlots(3)
}

// drawCluster gives groups of a known size, and workloads that wait. With guards, caps are tight and zones fail.
func drawCluster(t *rapid.T, guards bool) (cluster.Static, plan.Caps) {
	view, drawn := fx.View(fx.Class(fx.DefaultClass)), caps
	for i := range one(t, "groups", 1, 2, 3) {
		name := fmt.Sprint("g", i)
		g := fx.Group(name, one(t, "zones", abc, abc[:2], abc[2:])...).WithLabels(fx.Labels{"pool": name}).Apply(perHour(1000)).WithResources(size{"cpu": "8", "memory": "32Gi", "attachable-volumes-ebs": "3"})
		if guards {
			switch one(t, "guard", "none", "maxNodes", "maxNodesPerHour", "disabled", "failed") {
			case "maxNodes":
				g.Apply(atMost(3))
			case "maxNodesPerHour":
				g.Apply(perHour(2))
			case "disabled":
				g.WithDisabledZones(g.Spec.Zones[0])
			case "failed":
				g.WithFailure(g.Spec.Zones[0], "1m")
			}
		}
		view.Put(g.Stored())
		for j := range one(t, "members", 0, 1, 2) {
			node := fmt.Sprint(name, "-", j)
			view.Put(fx.Flatten(member(node, name, one(t, "member's zone", g.Spec.Zones...)))...)
			view.Put(fx.Pod("on-"+node).OnNode(node).WithRequest(v1.ResourceCPU, one(t, "in use", "8", "4")).Stored())
		}
	}
	if guards {
		drawn.Requests, drawn.RequestsPerNamespace = one(t, "maxRequests", 100, 4, 2), one(t, "maxRequestsPerNamespace", 25, 2, 1)
	}
	for i := range one(t, "workloads", 1, 2, 3) {
		app, team := fmt.Sprint("w", i), one(t, "namespace", fx.DefaultNamespace, "other")
		cpu, rule := one(t, "cpu", "1", "3", "6"), one(t, "rule", "none", "spread", "own zone", "own host")
		for j := range one(t, "pods", 1, 2, 3, 5) {
			name := fmt.Sprint(app, "-", j)
			pod := fx.Pod(name, name).InNamespace(team).WithLabels(fx.App(app)).WithRequest(v1.ResourceCPU, cpu)
			switch rule {
			case "spread":
				pod.WithSpread(fx.HardSpread(app))
			case "own zone":
				pod.WithAntiAffinity(app, fx.ZoneKey)
			case "own host":
				pod.WithAntiAffinity(app, fx.HostKey)
			}
			view.Put(pod.Stored())
			if zones := one(t, "disk", nil, abc[:1], abc[2:], abc[1:]); zones != nil {
				view.Put(fx.Flatten(fx.Disk(name, zones...).InNamespace(team))...)
			} else {
				view.Put(fx.Claim(name).InNamespace(team).Stored())
			}
		}
	}
	return view, drawn
}

// outstanding names a plan's orders, and returns them as requests.
func outstanding(p *plan.Plan) states {
	known := states{}
	for i, order := range p.Orders {
		if order.ID = fmt.Sprint("r", i); known[order.Group.Name] == nil {
			known[order.Group.Name] = &plan.GroupState{RequestOf: map[types.UID]string{}, Failing: map[string]string{}}
		}
		state := known[order.Group.Name]
		state.Requests = append(state.Requests, v1alpha1.Request{ID: order.ID, Zone: order.Zone, Namespace: order.Namespace, State: v1alpha1.RequestOpen})
		for _, pod := range order.Pods {
			state.RequestOf[pod.UID] = order.ID
		}
	}
	return known
}

func TestCapsHold(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		view, caps := drawCluster(t, true)
		in := inputOf(view.View, caps, nil)
		p := plan.Make(in)
		byNamespace, byGroup := map[string]int{}, map[string]int{}
		for _, order := range p.Orders {
			g := order.Group
			byNamespace[order.Namespace]++
			byGroup[g.Name]++
			switch {
			case len(p.Orders) > caps.Requests, byNamespace[order.Namespace] > caps.RequestsPerNamespace, byGroup[g.Name] > g.NodesPerHour,
				g.Spec.MaxNodes != nil && byGroup[g.Name]+len(in.Model.Members(g)) > int(*g.Spec.MaxNodes):
				t.Fatalf("%s passes a cap", ordersOf(p))
			case g.IsDisabled(order.Zone) || !slices.Contains(g.Spec.Zones, order.Zone):
				t.Fatalf("%s asks a zone that it may not", ordersOf(p))
			case len(order.Pods) == 0 || len(order.Pods) > 3 || order.Resources[v1.ResourceCPU] > 8000:
				t.Fatalf("%s has an order that is empty or too large", ordersOf(p))
			}
		}
		return len(p.Orders) > 0
	})
}

func TestASecondPlanChangesNoRequest(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		view, caps := drawCluster(t, one(t, "guards", false, true))
		first := plan.Make(inputOf(view.View, caps, nil))
		in := inputOf(view.View, caps, outstanding(first))
		for _, order := range first.Orders {
			in.Groups[order.Group.Name].Failing[order.ID] = one(t, "failure", "", "denied")
		}
		for _, pod := range in.Pods {
			pod.Covered = first.Outcomes[pod.UID].Covered
		}
		if second := plan.Make(in); ordersOf(first) != ordersOf(second) {
			t.Fatalf("the first plan has %s, the second %s", ordersOf(first), ordersOf(second))
		}
		return len(first.Orders) > 0
	})
}

// The nodes are booting, so no pod has taken one that was meant for another.
func TestDeliveredNodesLeaveNothingToOrder(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		view, caps := drawCluster(t, false)
		fixed := one(t, "every disk fixes its pod's zone", false, true)
		for i, pod := range inputOf(view.View, caps, nil).Pods {
			if fixed {
				view.Put(fx.Flatten(fx.Disk(pod.Name, abc[i%2]).InNamespace(pod.Namespace))...)
			}
		}
		first := plan.Make(inputOf(view.View, caps, nil))
		for i, order := range first.Orders {
			view.Put(fx.Flatten(member(fmt.Sprint("new-", i), order.Group.Name, order.Zone).Aged(0).WithReady(v1.ConditionFalse))...)
		}
		in := inputOf(view.View, caps, nil)
		for _, pod := range in.Pods {
			pod.Covered = first.Outcomes[pod.UID].Covered
		}
		// Where pods have a choice of zones, they may be placed otherwise now, which can leave room for one that had no place.
		second := plan.Make(in)
		if slices.ContainsFunc(second.Orders, func(order *plan.Order) bool { return fixed || order.Pods[0].Covered }) {
			t.Fatalf("%s was delivered, and the next plan orders %s", ordersOf(first), ordersOf(second))
		}
		return len(first.Orders) > 0
	})
}

func TestTheOrderOfThePodsDoesNotMatter(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		view, caps := drawCluster(t, true)
		sorted, shuffled := inputOf(view.View, caps, nil), inputOf(view.View, caps, nil)
		shuffled.Pods = rapid.Permutation(shuffled.Pods).Draw(t, "order")
		fates := func(in plan.Input) map[types.UID]string {
			p := plan.Make(in)
			all := map[types.UID]string{"orders": ordersOf(p)}
			for uid, outcome := range p.Outcomes {
				all[uid] = fmt.Sprint(kinds[outcome.Kind], outcome.Covered, slices.Index(p.Orders, outcome.Order), outcome.Why)
			}
			return all
		}
		if diff := cmp.Diff(fates(sorted), fates(shuffled)); diff != "" {
			t.Fatalf("outcomes (-sorted +shuffled):\n%s", diff)
		}
		return !slices.EqualFunc(sorted.Pods, shuffled.Pods, func(a, b *plan.Pod) bool { return a.UID == b.UID })
	})
}
