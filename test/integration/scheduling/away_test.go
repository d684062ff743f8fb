package scheduling_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// No controller runs in these tests, so a replica that is deleted stays away for as long as a test needs.

func (c *scene) refusalHas(pod, words string) rig.Condition {
	return rig.PodIs(c.Case, pod, "refusal for "+words, true, func(p *v1.Pod) bool {
		return rig.Refusal(p) != nil && strings.Contains(rig.Refusal(p).Message, words)
	})
}

func TestHeldRoom(t *testing.T) {
	const held = "room held for a replica"
	c := start(t)
	set := fx.StatefulSet(fx.Pod("kv").Apply(halfNode), 3)
	c.Create(node("a1"), node("b1"), node("c1"), fx.PriorityClass("high", 1000), set)
	for ordinal, zone := range []string{"a", "b", "c"} {
		c.given(set.ReplicaDisk(ordinal, zone), set.Replica(ordinal).OnNode(zone+"1"))
		c.Create(fx.Pod("batch-"+zone).Apply(halfNode, selecting(inZone(zone))))
		c.refused("batch-" + zone)
		c.Delete(set.Replica(ordinal))
	}
	c.Stays(all(c.refusalHas("batch-a", held), c.refusalHas("batch-b", held), c.refusalHas("batch-c", held)))

	// What the replica leaves free is not held, and nothing is held against a pod of higher priority.
	c.Create(fx.Pod("small").Apply(withCPU("2"), selecting(inZone("a"))), fx.Pod("urgent").Apply(halfNode, selecting(inZone("a"))).WithPriority("high"))
	c.Bound("small", "a1")
	c.Bound("urgent", "a1")

	c.scale("kv", 2)
	c.Bound("batch-c", "c1")

	// The replica now has somewhere else to go.
	c.Create(node("b2"))
	c.Eventually(c.spreadIs(perZone{"b": 1}, "batch-b"))
	c.Create(set.Replica(1))
	c.Eventually(c.spreadIs(perZone{"b": 2}, "batch-b", "kv-1"))
}

func TestAPodPassesOverHeldRoomThatScoresBest(t *testing.T) {
	c := start(t)
	set := fx.StatefulSet(fx.Pod("kv").Apply(halfNode), 1)
	c.Create(node("a1"), node("b1"), set)
	c.given(set.ReplicaDisk(0, "a"), set.Replica(0).OnNode("a1"), fx.Pod("small").Apply(withCPU("2")).OnNode("b1"))
	c.Delete(set.Replica(0))
	c.Create(fx.Pod("batch").Apply(halfNode, func(pod *fx.PodBuilder) { pod.Preferring(fx.In(fx.ZoneKey, "a")) }))
	c.Bound("batch", "b1")
}

func TestAntiAffinityCountsAnAbsentSibling(t *testing.T) {
	c := start(t)
	set := fx.StatefulSet(fx.Pod("kv").WithAntiAffinity("kv", fx.ZoneKey), 3)
	c.given(manual("all", "a", "b", "c"), node("a1"), node("b1"), set, set.ReplicaClaim(0), set.ReplicaDisk(1, "a"), set.ReplicaDisk(2, "b"))
	c.Create(set.Replica(0))
	c.Held("kv-0")
	c.Eventually(c.demandIs("kv-0", "c", v1alpha1.NeededForAffinity))

	// No pod is deleted, so the scheduling queue has no event for this.
	c.scale("kv", 2)
	c.Bound("kv-0", "b1")
	c.Create(set.Replica(1))
	c.Bound("kv-1", "a1")
}

func TestAntiAffinityLeavesOnlyADisabledZone(t *testing.T) {
	c := start(t)
	set := fx.StatefulSet(fx.Pod("kv").WithAntiAffinity("kv", fx.ZoneKey), 2)
	c.given(sized("all", "a", "b").With(disable("b")), node("a1"), node("b1"), set, set.ReplicaDisk(0, "a"), set.ReplicaClaim(1))
	c.Create(set.Replica(1))
	c.Held("kv-1")
	c.Eventually(c.demandIs("kv-1", "b", v1alpha1.NeededForAffinity))
	c.Told("kv-1", string(v1alpha1.EventNodeNotOrdered), "disabledZones")
	c.editGroup("all", disable())
	c.Bound("kv-1", "b1")
}

// The sibling is first in the queue, and has no disk that would tie it to a zone.
func TestOrderedNodeIsNotTakenByASibling(t *testing.T) {
	c := start(t)
	for name, template := range map[string]*fx.PodBuilder{
		"large": fx.Pod("large").Apply(halfNode), "apart": fx.Pod("apart").WithAntiAffinity("apart", fx.HostKey),
	} {
		set := fx.StatefulSet(template.WithNodeSelector(pool(name)), 3)
		c.given(sized(name, "a", "b").WithLabels(pool(name)), set, set.ReplicaClaim(0), set.ReplicaDisk(1, "a"), set.ReplicaDisk(2, "b"))
		for ordinal := range 2 {
			c.Create(set.Replica(ordinal))
			c.refused(set.Replica(ordinal).Name)
		}
		c.Create(node("a-" + name).WithLabels(pool(name)))
		c.Bound(name+"-1", "a-"+name)
		c.refused(name + "-0")
	}
}
