package scheduling_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/test/rig"
)

func urgent(p *rig.PodBuilder) { p.WithPriority("high") }

// evicted returns those of the pods that have gone.
func (c *scene) evicted(pods []string) []string {
	return slices.DeleteFunc(slices.Clone(pods), func(name string) bool {
		err := cluster.Client.Get(c.Context(), rig.Key(name), &v1.Pod{})
		c.Must(client.IgnoreNotFound(err))
		return err == nil
	})
}

func TestPreemptionEvictsNoMoreThanItMustAndWaitsForTheDetach(t *testing.T) {
	for name, tc := range map[string]struct {
		full       fixtures
		preemptors int
	}{
		"slots":          {fixtures{node("a1").WithSlots(3)}, 1},
		"bytes":          {fixtures{node("a1"), rig.Limit("bytes").WithMaxBytes("35Gi")}, 1},
		"two preemptors": {fixtures{node("a1").WithSlots(3)}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.Create(rig.PriorityClass("high", 1000), rig.Group("all", "a"), tc.full, rig.Pod("diskless").OnNode("a1"))
			residents := append(c.several("batch", 3, func(name string) rig.Fixture { return attached(rig.Disk(name, "a"), "a1") }), "diskless")
			c.catchUp()
			preemptors := c.several("db", tc.preemptors, func(name string) rig.Fixture { return mounting(rig.Disk(name, "a"), urgent) })

			exact := all(is("evictions", tc.preemptors, func() int { return len(c.evicted(residents)) }), c.everOrdered(0))
			c.Stays(all(exact, c.spreadIs(perZone{unbound: tc.preemptors}, preemptors...)))
			for _, victim := range c.evicted(residents) {
				c.Delete(rig.Attachment(victim, "a1"))
			}
			c.Eventually(all(c.spreadIs(perZone{"a": tc.preemptors}, preemptors...), exact))
		})
	}
}

func TestPreemptionFreesVolumeMemory(t *testing.T) {
	for name, preemptor := range map[string]rig.Fixture{
		"for a volume": mounting(rig.Disk("db", "a").WithClass("ceph"), urgent),
		"for a pod":    rig.Pod("db").WithRequest(v1.ResourceMemory, "4Gi").WithPriority("high"),
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.Create(rig.PriorityClass("high", 1000), node("a1"), rig.Class("ceph").WithNodeResources("[{name: memory, quantity: 10Gi}]"))
			residents := c.several("batch", 3, func(name string) rig.Fixture { return mounting(rig.Disk(name, "a").WithClass("ceph"), on("a1")) })
			c.catchUp()
			c.Create(preemptor)
			c.Bound("db", "a1")
			same(c, "evictions", 1, len(c.evicted(residents)))
		})
	}
}

func TestPreemptionEvictsNobodyInVain(t *testing.T) {
	c := start(t)
	c.given(rig.PriorityClass("high", 1000), node("a1").WithSlots(1), node("b1").WithLabels(pool("n4")), node("c1").WithoutDriver(),
		rig.Limit("none").WithMaxVolumes(0).OnNodes(pool("n4")), rig.Attachment("stuck", "a1"),
		rig.Pod("on-a").OnNode("a1"), mounting(rig.Disk("on-b", "b"), on("b1")), mounting(rig.Disk("on-c", "c"), on("c1")))
	c.Create(mounting(rig.Disk("stuck-slot", "a"), urgent), mounting(rig.Disk("wrong-type", "b"), urgent),
		mounting(rig.Disk("no-driver", "c"), urgent), mounting(rig.Disk("empty-zone", "d"), urgent))
	c.Stays(all(c.spreadIs(perZone{unbound: 4}, "stuck-slot", "wrong-type", "no-driver", "empty-zone"),
		is("evicted", nil, func() []string { return c.evicted([]string{"on-a", "on-b", "on-c"}) })))
}
