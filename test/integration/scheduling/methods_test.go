package scheduling_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
)

func walking(zones ...string) *rig.GroupBuilder {
	return rig.Group("all", zones...).WithMethod(v1alpha1.MethodWalk)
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
	c.Create(mounting(rig.Disk("db", "c"), selecting(inZone("c")), func(p *rig.PodBuilder) { p.WithNodeAffinity(rig.Term(rig.ZoneKey, "c")) }))
	c.deliver(anyZone, "a1", "b1", "c1")
	c.Bound("db", "c1")
	c.Stays(all(c.asked(), c.everOrdered(3)))
	same(c, "reasons", []string{waitingForNode}, c.history.reasonsOf("db"))
}

func TestWalkGivesUpWhenBalancingFails(t *testing.T) {
	c := start(t)
	c.given(walking("a", "b"))
	c.Create(mounting(rig.Disk("db", "b")))
	c.deliver(anyZone, "a1", "a2")
	c.Stays(all(c.zoneIs("all", "b", zoneDown), c.asked(), c.everOrdered(2), c.reasonIs("db", unschedulable)))
	same(c, "failure", v1alpha1.FailureWalkGaveUp, c.status("all").Zone("b").Failures[0].Reason)
	c.Told("db", "NodeNotOrdered", "balanc")
}

func TestKarpenterAndNoneAreLeftWhatTheySee(t *testing.T) {
	c := start(t)
	c.given(rig.Group("karpenter", "b").WithMethod(v1alpha1.MethodKarpenter), manual("none", "c"))
	c.Create(mounting(rig.Disk("in-b", "b")), mounting(rig.Disk("in-c", "c")))
	c.Stays(all(c.everOrdered(0), c.demandIs("in-b", "b", forVolume), c.demandIs("in-c", "c", forVolume)))
	same(c, "reasons", [][]string{{unschedulable}, {unschedulable}}, [][]string{c.history.reasonsOf("in-b"), c.history.reasonsOf("in-c")})
}

// atByteCap is a node of the group that stock rules would give another disk, and zonewise would not.
func atByteCap(method v1alpha1.Method) fixtures {
	return fixtures{rig.Group("all", "a").WithMethod(method), fullByBytes()}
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
	c.Create(mounting(rig.Claim("db")))
	placeholder := c.placeholder("a")
	c.accepts(placeholder, rig.Get[v1.Node](c.Case, "a1"), false)
	c.accepts(placeholder, node("a2").Node, true)
	// Karpenter ignores a pod that selects on the hostname.
	for _, term := range placeholder.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, requirement := range term.MatchExpressions {
			if requirement.Key == rig.HostKey {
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
	c.Create(rig.Group("all", "a", "b").WithMethod(v1alpha1.MethodKarpenter), node("a1"), set)
	c.given(set.ReplicaDisk(0, "a"), set.ReplicaClaim(1))
	c.Create(set.Replica(1))
	c.Eventually(all(c.asked("b"), c.reasonIs("kv-1", waitingForNode)))
}

func TestAssist(t *testing.T) {
	c := start(t)
	assisted := rig.Labels{v1alpha1.LabelAssist: "true"}
	c.given(rig.Namespace("assisted", assisted), rig.Namespace("other", nil), walking("a", "b"), rig.Group("pinned", "c").WithLabels(pool("pinned")))
	stockPod := func(namespace, name, zone string) *v1.Pod {
		pod := rig.Pod(name, name).InNamespace(namespace).ScheduledBy(v1.DefaultSchedulerName)
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: unschedulable}}
		c.Create(rig.Disk(name, zone).InNamespace(namespace), pod)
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
	c.Create(mounting(rig.Disk("in-b", "b")), mounting(rig.Disk("in-c", "c")))
	c.Eventually(c.asked(anyZone, anyZone))
	c.Create(node("a1"), node("b1"))
	c.Bound("in-b", "b1")
	c.Stays(c.asked(anyZone))
	c.Create(node("c1"))
	c.Bound("in-c", "c1")
	c.Eventually(all(c.asked(), c.zoneIs("all", "c", zoneUp)))
}
