package scheduling_test

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func urgent(p *fx.PodBuilder) { p.WithPriority("high") }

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
		full       fx.Objects
		preemptors int
	}{
		"slots":          {fx.Objects{node("a1").WithSlots(3)}, 1},
		"bytes":          {fx.Objects{node("a1"), fx.Limit("bytes").WithMaxBytes("35Gi")}, 1},
		"two preemptors": {fx.Objects{node("a1").WithSlots(3)}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.Create(fx.PriorityClass("high", 1000), fx.Group("all", "a"), tc.full, fx.Pod("diskless").OnNode("a1"))
			residents := append(c.several("batch", 3, func(name string) fx.Fixture { return attached(fx.Disk(name, "a"), "a1") }), "diskless")
			c.catchUp()
			preemptors := c.several("db", tc.preemptors, func(name string) fx.Fixture { return mounting(fx.Disk(name, "a"), urgent) })

			exact := all(is("evictions", tc.preemptors, func() int { return len(c.evicted(residents)) }), c.everOrdered(0))
			c.Stays(all(exact, c.spreadIs(perZone{unbound: tc.preemptors}, preemptors...)))
			for _, victim := range c.evicted(residents) {
				c.Delete(fx.Attachment(victim, "a1"))
			}
			c.Eventually(all(c.spreadIs(perZone{"a": tc.preemptors}, preemptors...), exact))
		})
	}
}

func TestPreemptionFreesVolumeMemory(t *testing.T) {
	for name, preemptor := range map[string]fx.Fixture{
		"for a volume": mounting(fx.Disk("db", "a").WithClass("ceph"), urgent),
		"for a pod":    fx.Pod("db").WithRequest(v1.ResourceMemory, "4Gi").WithPriority("high"),
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.Create(fx.PriorityClass("high", 1000), node("a1"), fx.Class("ceph").WithNodeResources("[{name: memory, quantity: 10Gi}]"))
			residents := c.several("batch", 3, func(name string) fx.Fixture { return mounting(fx.Disk(name, "a").WithClass("ceph"), on("a1")) })
			c.catchUp()
			c.Create(preemptor)
			c.Bound("db", "a1")
			same(c, "evictions", 1, len(c.evicted(residents)))
		})
	}
}

func TestPreemptionEvictsNobodyInVain(t *testing.T) {
	c := start(t)
	c.given(fx.PriorityClass("high", 1000), node("a1").WithSlots(1), node("b1").WithLabels(pool("n4")), node("c1").WithoutDriver(),
		fx.Limit("none").WithMaxVolumes(0).OnNodes(pool("n4")), fx.Attachment("stuck", "a1"),
		fx.Pod("on-a").OnNode("a1"), mounting(fx.Disk("on-b", "b"), on("b1")), mounting(fx.Disk("on-c", "c"), on("c1")))
	c.Create(mounting(fx.Disk("stuck-slot", "a"), urgent), mounting(fx.Disk("wrong-type", "b"), urgent),
		mounting(fx.Disk("no-driver", "c"), urgent), mounting(fx.Disk("empty-zone", "d"), urgent))
	c.Stays(all(c.spreadIs(perZone{unbound: 4}, "stuck-slot", "wrong-type", "no-driver", "empty-zone"),
		is("evicted", nil, func() []string { return c.evicted([]string{"on-a", "on-b", "on-c"}) })))
}

// leftBehind is the disk "old", which is still attached to the node, though its pod has gone.
func leftBehind(node string) fx.Objects {
	return fx.Objects{fx.Disk("old", node[:1]), fx.Attachment("old", node)}
}

func TestNobodyIsEvictedForASlotThatIsComingFree(t *testing.T) {
	for name, tc := range map[string]struct {
		nodes     fx.Objects
		preemptor *fx.PodBuilder
		evictions int
	}{
		"on the same node":  {fx.Objects{node("a1").WithSlots(3), leftBehind("a1")}, fx.Pod("db", "data"), 0},
		"on another node":   {fx.Objects{node("a1").WithSlots(2), node("a2").WithSlots(1), leftBehind("a2")}, fx.Pod("db", "data"), 0},
		"as one of two":     {fx.Objects{node("a1").WithSlots(3), leftBehind("a1")}, fx.Pod("db", "data", "log"), 1},
		"when CPU is short": {fx.Objects{node("a1").WithSlots(3), leftBehind("a1")}, fx.Pod("db", "data").WithRequest(v1.ResourceCPU, "5"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.Create(fx.PriorityClass("high", 1000), tc.nodes, fx.Disk("data", "a"), fx.Disk("log", "a"),
				fx.Pod("diskless").WithRequest(v1.ResourceCPU, "5").OnNode("a1"))
			batch := c.several("batch", 2, func(name string) fx.Fixture { return attached(fx.Disk(name, "a"), "a1") })
			c.catchUp()
			c.Create(tc.preemptor.WithPriority("high"))

			exact := is("evictions", tc.evictions, func() int { return len(c.evicted(batch)) + len(c.evicted([]string{"diskless"})) })
			c.Stays(all(exact, c.spreadIs(perZone{unbound: 1}, "db")))
			for _, disk := range append(c.evicted(batch), "old") {
				c.Delete(fx.Attachment(disk, "a1"))
			}
			c.Eventually(all(c.spreadIs(perZone{"a": 1}, "db"), exact))
		})
	}
}

// Another scheduler does not see zonewise's nominations, so it binds a recreated victim before the victim's disk has detached.
func TestAPreemptorDoesNotEvictAnotherSchedulersPodAgain(t *testing.T) {
	c := start(t)
	foreign := func(name string) *fx.PodBuilder {
		return fx.Pod(name, "batch").ScheduledBy(v1.DefaultSchedulerName).OnNode("a1")
	}
	nominated := func(want string) rig.Condition {
		return rig.PodIs(c.Case, "db", "nominated node", want, func(p *v1.Pod) string { return p.Status.NominatedNodeName })
	}
	evicted := func(want ...string) rig.Condition {
		return is("evicted", want, func() []string { return c.evicted([]string{"first", "second"}) })
	}
	c.given(fx.PriorityClass("high", 1000), node("a1").WithSlots(1), fx.Disk("batch", "a"), fx.Attachment("batch", "a1"), foreign("first"))
	c.Create(mounting(fx.Disk("db", "a"), urgent))
	c.Eventually(all(nominated("a1"), evicted("first", "second")))
	// A creation time is in whole seconds.
	c.Must(rig.Consistently(c.Context(), time.Second, nominated("a1")))

	c.Create(foreign("second"))
	c.catchUp()
	// A new node has the preemptor tried again.
	c.Create(node("a2").WithSlots(0))
	c.Eventually(nominated(""))
	c.Stays(all(nominated(""), evicted("first")))
}

// The three zones are three cases, which share the minute. No disk ever detaches.
func TestAPreemptorWaitsAMinuteForAStuckDetach(t *testing.T) {
	c := start(t)
	c.given(fx.PriorityClass("high", 1000), fx.PriorityClass("mid", 500), sized("spare", "b"),
		// In a, the second pod of a1 is a cheaper victim than the pod of a2, but its disk would stay too.
		node("a1").WithSlots(2), attached(fx.Disk("a-first", "a"), "a1"), attached(fx.Disk("a-second", "a"), "a1"),
		node("a2"), fx.Pod("filler").WithRequest(v1.ResourceCPU, "8").WithPriority("mid").OnNode("a2"),
		// In b, only a new node is left.
		node("b1").WithSlots(1), attached(fx.Disk("b-only", "b"), "b1"),
		// In c, the disk that stays is no victim's. The victim's disk was never attached.
		node("c1").WithSlots(2), leftBehind("c1"), mounting(fx.Disk("c-only", "c"), on("c1")))
	began := time.Now()
	c.Create(mounting(fx.Disk("db-a", "a"), urgent, withCPU("1")), mounting(fx.Disk("db-b", "b"), urgent), mounting(fx.Disk("db-c", "c"), urgent))

	onA1 := is("evictions from a1", 1, func() int { return len(c.evicted([]string{"a-first", "a-second"})) })
	evicted := func(want ...string) rig.Condition {
		return is("evicted", want, func() []string { return c.evicted([]string{"b-only", "c-only", "filler"}) })
	}
	nominated := func(pod, want string) rig.Condition {
		return rig.PodIs(c.Case, pod, "nominated node", want, func(p *v1.Pod) string { return p.Status.NominatedNodeName })
	}
	waiting := all(onA1, evicted("b-only"), nominated("db-a", "a1"), nominated("db-b", "b1"), c.spreadIs(perZone{unbound: 3}, "db-a", "db-b", "db-c"))
	c.Eventually(waiting)
	c.Must(rig.Consistently(c.Context(), 55*time.Second-time.Since(began), waiting))

	c.Bound("db-a", "a2")
	c.Bound("db-c", "c1")
	c.Stays(all(onA1, evicted("b-only", "c-only", "filler"), nominated("db-b", ""), c.demandIs("db-b", "b", v1alpha1.NeededForVolumeLimit)))
}
