package scheduling_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func walking(zones ...string) *fx.GroupBuilder {
	return fx.Group("all", zones...).WithMethod(v1alpha1.MethodWalk)
}

// deliver plays an autoscaler that answers one placeholder at a time, with the nodes in turn.
func (c *scene) deliver(zone string, nodes ...string) {
	c.Helper()
	var earlier []*v1.Node
	for i, name := range nodes {
		c.Eventually(c.everOrdered(i + 1))
		placeholder, next := c.placeholder(zone), node(name)
		for _, old := range earlier {
			c.accepts(placeholder, old, false)
		}
		c.accepts(placeholder, next.Node, true)
		c.Create(next)
		earlier = append(earlier, next.Node)
	}
}

func TestWalkReachesTheZoneOneNodeAtATime(t *testing.T) {
	c := start(t)
	c.given(walking("a", "b", "c"))
	// The placeholder must drop the pod's own zone terms too.
	c.Create(mounting(fx.Disk("db", "c"), selecting(inZone("c")), func(p *fx.PodBuilder) { p.WithNodeAffinity(fx.In(fx.ZoneKey, "c")) }))
	c.deliver(anyZone, "a1", "b1", "c1")
	c.Bound("db", "c1")
	c.Stays(all(c.asked(), c.everOrdered(3)))
	same(c, "reasons", []string{waitingForNode}, c.history.reasonsOf("db"))
}

func TestWalkGivesUpWhenBalancingFails(t *testing.T) {
	c := start(t)
	c.given(walking("a", "b"))
	c.Create(mounting(fx.Disk("db", "b")))
	c.deliver(anyZone, "a1", "a2")
	c.Stays(all(c.zoneIs("all", "b", zoneDown), c.asked(), c.everOrdered(2), c.reasonIs("db", unschedulable)))
	same(c, "failure", v1alpha1.FailureWalkGaveUp, c.status("all").Zone("b").Failures[0].Reason)
	c.Told("db", "NodeNotOrdered", "balanc")
}

func TestKarpenterAndNoneAreLeftWhatTheySee(t *testing.T) {
	c := start(t)
	c.given(fx.Group("karpenter", "b").WithMethod(v1alpha1.MethodKarpenter), manual("none", "c"))
	c.Create(mounting(fx.Disk("in-b", "b")), mounting(fx.Disk("in-c", "c")))
	c.Stays(all(c.everOrdered(0), c.demandIs("in-b", "b", forVolume), c.demandIs("in-c", "c", forVolume)))
	same(c, "reasons", [][]string{{unschedulable}, {unschedulable}}, [][]string{c.history.reasonsOf("in-b"), c.history.reasonsOf("in-c")})
}

// atByteCap is a node of the group that stock rules would give another disk, and zonewise would not.
func atByteCap(method v1alpha1.Method) fx.Objects {
	return fx.Objects{fx.Group("all", "a").WithMethod(method), fullByBytes()}
}

func (c *scene) isLabelledRefused(name string, want bool) rig.Condition {
	return is(name+" is labelled as refused", want, func() bool {
		_, labelled := rig.Get[v1.Node](c.Case, name).Labels[v1alpha1.LabelRefused]
		return labelled
	})
}

func TestKarpenterGetsAPlaceholderForALimitThatItCannotSee(t *testing.T) {
	c := start(t)
	c.given(atByteCap(v1alpha1.MethodKarpenter))
	c.Create(mounting(fx.Claim("db")))
	placeholder := c.placeholder("a")
	c.accepts(placeholder, rig.Get[v1.Node](c.Case, "a1"), false)
	c.accepts(placeholder, node("a2").Node, true)
	// Karpenter ignores a pod that selects on the hostname.
	for _, term := range placeholder.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, requirement := range term.MatchExpressions {
			if requirement.Key == fx.HostKey {
				c.Errorf("the placeholder selects on the hostname: %v", term)
			}
		}
	}

	c.Create(node("a2"))
	c.Bound("db", "a2")
	c.Eventually(all(c.asked(), c.isLabelledRefused("a1", false), c.everOrdered(1)))
	same(c, "reasons", []string{waitingForNode}, c.history.reasonsOf("db"))
}

func TestKarpenterGetsAPlaceholderForAnAbsentReplicasZone(t *testing.T) {
	c := start(t)
	set := statefulSet("kv", 2)
	c.Create(fx.Group("all", "a", "b").WithMethod(v1alpha1.MethodKarpenter), node("a1"), set)
	c.given(set.ReplicaDisk(0, "a"), set.ReplicaClaim(1))
	c.Create(set.Replica(1))
	c.Eventually(all(c.asked("b"), c.reasonIs("kv-1", waitingForNode)))
}

func TestAssist(t *testing.T) {
	c := start(t)
	assisted := fx.Labels{v1alpha1.LabelAssist: "true"}
	c.given(fx.Namespace("assisted", assisted), fx.Namespace("other", nil), walking("a", "b"), fx.Group("pinned", "c").WithLabels(pool("pinned")))
	stockPod := func(namespace, name, zone string) *v1.Pod {
		pod := fx.Pod(name, name).InNamespace(namespace).ScheduledBy(v1.DefaultSchedulerName)
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: unschedulable}}
		c.Create(fx.Disk(name, zone).InNamespace(namespace), pod)
		return pod.Pod
	}
	const why = "1 node(s) had volume node affinity conflict"
	db := stockPod("assisted", "db", "b")
	c.decline(stockPod("other", "not-opted-in", "b"), why)
	c.decline(stockPod("assisted", "wrong-method", "c"), why)
	c.Stays(c.everOrdered(0))

	c.decline(db, why)
	c.deliver(anyZone, "a1")
	c.Eventually(c.everOrdered(2))
	c.Create(node("b1"))
	c.Stays(all(c.asked(), c.everOrdered(2)))
	same(c, "node of the other scheduler's pod", "", rig.Get[v1.Pod](c.Case, "assisted/db").Spec.NodeName)
}

func TestTwoWalksOfOneGroupShareTheirSteps(t *testing.T) {
	c := start(t)
	c.given(walking("a", "b", "c"))
	c.Create(mounting(fx.Disk("in-b", "b")), mounting(fx.Disk("in-c", "c")))
	c.Eventually(c.asked(anyZone, anyZone))
	c.Create(node("a1"), node("b1"))
	c.Bound("in-b", "b1")
	c.Stays(c.asked(anyZone))
	c.Create(node("c1"))
	c.Bound("in-c", "c1")
	c.Eventually(all(c.asked(), c.zoneIs("all", "c", zoneUp)))
}
