package scaleup

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

// serve answers each placeholder with a node, as an autoscaler would, and returns how many nodes that took.
func (h *harness) serve(answer func(name, zone string)) (bought int) {
	for h.pass(0); len(h.placeholderPods()) > 0 && bought < 10; bought++ {
		answer(fmt.Sprint("new-", h.clock.Since(fx.Now).Seconds()), h.placeholderPods()[0].Spec.NodeSelector[v1.LabelTopologyZone])
	}
	return bought
}

// costly is a pod whose disk is in zone b or c, and takes memory that no autoscaler counts. Each zone has a node with no room.
func costly(name string) fx.Fixture {
	return fx.All(fx.Class("costly").WithNodeResources("[{name: memory, quantity: 1Gi}]"), fx.Disk("data", "b", "c").WithClass("costly"),
		fx.BareNode("b0", "b").WithResource(v1.ResourceCPU, "0"), fx.BareNode("c0", "c").WithResource(v1.ResourceCPU, "0"), fx.Pod(name).WithClaims("data"))
}

func TestTwoNodesThatDoNotHelpEndTheOrdering(t *testing.T) {
	for name, deliver := range map[string]func(h *harness, name, zone string){
		"they are unreachable": func(h *harness, name, zone string) {
			h.join(name, zone, inPool("g"), func(n *fx.NodeBuilder) { n.WithReady(v1.ConditionUnknown) })
		},
		"they are too small": func(h *harness, name, zone string) {
			h.join(name, zone, inPool("g"), func(n *fx.NodeBuilder) { n.WithResource(v1.ResourceCPU, "10m") })
		},
		"they have a taint": func(h *harness, name, zone string) {
			h.join(name, zone, inPool("g"), func(n *fx.NodeBuilder) { n.WithTaint("builds", "") })
		},
		"they never get Ready": func(h *harness, name, zone string) {
			h.join(name, zone, inPool("g"), func(n *fx.NodeBuilder) { n.WithReady(v1.ConditionFalse) })
			h.pass(timeout + time.Minute)
		},
		"they are removed while they boot": func(h *harness, name, zone string) {
			h.join(name, zone, inPool("g"), func(n *fx.NodeBuilder) { n.WithReady(v1.ConditionFalse) })
			h.view.Remove(fx.BareNode(name, zone).Stored())
			h.pass(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			group := fx.Group("g", "a", "b", "c").Apply(sized).WithLabels(fx.Labels{"pool": "g"})
			h := newHarness(t, group, costly("db"))
			answer := func(name, zone string) { deliver(h, name, zone) }
			if bought := h.serve(answer); bought != 2 {
				t.Fatalf("%d nodes were bought, want 2", bought)
			}
			h.want("db")

			h.view.Remove(fx.Pod("db").Stored())
			h.pass(time.Second)
			h.view.Put(fx.Flatten(costly("again"))...)
			h.restart()
			h.pass(50 * time.Minute)
			h.want("again")

			if h.pass(11 * time.Minute); len(h.placeholderPods()) != 1 {
				t.Errorf("after an hour there are %d placeholders, want 1", len(h.placeholderPods()))
			}
		})
	}
}

func TestAnEditOfAnyGroupInTheZoneLetsTheOrderingGoOn(t *testing.T) {
	h := newHarness(t, pool("x"), pool("y"), costly("db"))
	h.serve(func(name, zone string) {
		h.join(name, zone, inPool("y"), func(n *fx.NodeBuilder) { n.WithTaint("builds", "") })
	})
	h.want("db")
	y := (&fx.GroupBuilder{NodeGroup: h.view.NodeGroups.Get("y").DeepCopy()}).WithTaint("builds", "").Stored()
	y.Generation++
	h.view.Put(y)
	h.pass(time.Second)
	h.want("@b")
}

func TestTheGroupThatAnswersPays(t *testing.T) {
	onePerHour := func(g *fx.GroupBuilder) { g.Spec.ScaleUp.MaxNodesPerHour = new(int32(1)) }
	h := newHarness(t, pool("x", onePerHour), pool("y", onePerHour), costly("db"))
	h.pass(0)
	h.join("b1", "b", inPool("y"), func(n *fx.NodeBuilder) { n.WithResource(v1.ResourceCPU, "10m") })
	if pools := h.placeholderPods()[0].Spec.NodeSelector["pool"]; pools != "x" {
		t.Errorf("the second placeholder selects the pool %q, want x alone", pools)
	}
}

func TestANodeOfAnotherGroupCountsAgainstTheCapsOfTheOneThatAsked(t *testing.T) {
	other := fx.Labels{"pool": "g", "family": "n4", "size": "tiny"}
	for name, capped := range map[string]fx.GroupEdit{
		"maxNodes":        func(g *fx.GroupBuilder) { g.Spec.MaxNodes = new(int32(1)) },
		"maxNodesPerHour": func(g *fx.GroupBuilder) { g.Spec.ScaleUp.MaxNodesPerHour = new(int32(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, pool("g", capped), fx.Group("tiny", ab...).WithLabels(other).WithResource("cpu", "10m"), costly("db"))
			if bought := h.serve(func(name, zone string) {
				h.join(name, zone, func(n *fx.NodeBuilder) { n.WithLabels(other).WithResource(v1.ResourceCPU, "10m") })
			}); bought != 1 {
				t.Errorf("%d nodes were bought, want 1", bought)
			}
		})
	}
}

func TestANodeThatThePlaceholderCouldNotHaveBroughtAnswersNothing(t *testing.T) {
	gpu := fx.Labels{"pool": "gpu", "model": "large"}
	h := newHarness(t, fx.Group("all", ab...), fx.Group("gpu", ab...).WithLabels(gpu).WithTaint("gpu", ""), secondReplica())
	h.pass(0)
	h.join("b1", "b", func(n *fx.NodeBuilder) { n.WithLabels(gpu).WithTaint("gpu", "") })
	if status := h.status("all"); len(status.Requests) != 1 || !status.Requests[0].Outstanding() || len(status.Refusals) > 0 {
		t.Errorf("the requests are %+v and the refusals %+v, want one that is still open, and none", status.Requests, status.Refusals)
	}
}

func TestARefusalThatNamesAPodBecomesOneOfItsNeed(t *testing.T) {
	g := pool("g")
	g.Status = v1alpha1.NodeGroupStatus{ObservedGeneration: g.Generation, Refusals: []v1alpha1.Refusal{
		{Pod: replica("second").Stored().UID, Nodes: 2, Last: "too small"}, {Pod: "gone", Nodes: 2},
	}}
	h := newHarness(t, g, secondReplica())
	h.pass(0)
	h.want("second")
	if refusals := h.status("g").Refusals; len(refusals) != 1 || refusals[0].Need == "" || refusals[0].Nodes != 2 || refusals[0].Last != "too small" {
		t.Errorf("the refusals are %+v, want the waiting pod's, by its need", refusals)
	}
}

func TestANodeThatComesAfterItsRequestWasGivenUpCounts(t *testing.T) {
	h := newHarness(t, pool("g"), costly("db"))
	if bought := h.serve(func(name, zone string) {
		h.pass(timeout)
		h.want("db")
		h.join(name, zone, inPool("g"), func(n *fx.NodeBuilder) { n.WithResource(v1.ResourceCPU, "10m") })
	}); bought != 2 {
		t.Errorf("%d nodes were bought, want 2", bought)
	}
}

func TestANodeThatDiesBeforeItHasAZoneCounts(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica())
	unzoned := func(n *fx.NodeBuilder) { delete(n.Labels, v1.LabelTopologyZone) }
	if bought := h.serve(func(name, zone string) {
		h.join(name, zone, inPool("g"), unzoned, func(n *fx.NodeBuilder) { n.WithReady(v1.ConditionUnknown) })
	}); bought != 2 {
		t.Errorf("%d nodes were bought, want 2", bought)
	}
}

func TestNodesForLikePodsInOtherZonesCountNothingAgainstAPod(t *testing.T) {
	for name, edit := range map[string]fx.NodeEdit{"they take their pods": func(n *fx.NodeBuilder) { n.WithReady(v1.ConditionTrue) }, "they die": func(n *fx.NodeBuilder) { n.WithReady(v1.ConditionUnknown) }} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, fx.Group("g", "a", "b", "c").Apply(sized), fx.Class("costly").WithNodeResources("[{name: memory, quantity: 1Gi}]"))
			for _, zone := range []string{"a", "b", "c"} {
				h.view.Put(fx.Flatten(fx.Disk(zone, zone).WithClass("costly"), fx.Pod(zone).WithClaims(zone))...)
			}
			h.pass(0)
			for _, zone := range []string{"b", "c"} {
				h.view.Remove(fx.Pod(zone).Stored())
				h.join(zone+"1", zone, edit)
			}
			h.want("@a")
		})
	}
}
