package scheduling_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// A wakeUp is a state in which the pod "held" is refused, and a change after which it belongs on a1.
// Patience is far below the periodic flush, so a missing wake-up fails.
type wakeUp struct {
	hold, free func(*scene)
}

func testWakeUps(t *testing.T, cases map[string]wakeUp) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			tc.hold(c)
			c.refused("held")
			c.catchUp()
			tc.free(c)
			c.Bound("held", "a1")
		})
	}
}

func deleting(fixture fx.Fixture) func(*scene) { return func(c *scene) { c.Delete(fixture) } }

func creating(fixture fx.Fixture) func(*scene) { return func(c *scene) { c.Create(fixture) } }

func editingGroup(edit func(*v1alpha1.NodeGroupSpec)) func(*scene) {
	return func(c *scene) { c.editGroup("other", edit) }
}

func TestSpreadWakesAPod(t *testing.T) {
	byGroup := func(c *scene) {
		c.given(node("a1"), manual("other", "b").WithLabels(pool("other")), member("web", "first").OnNode("a1"), fx.Disk("held"))
		c.Create(member("web", "held", "held"))
	}
	byPolicy := func(c *scene) {
		c.given(node("a1"), manual("other", "b").With(disable("b")), member("web", "first").OnNode("a1"))
		c.Create(member("web", "held").WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, "Wait"))
	}
	byNode := func(c *scene) {
		c.given(node("a1"), closed("b1"), member("web", "first").OnNode("a1"))
		c.Create(member("web", "held"))
	}
	byAbsentReplica := func(c *scene) {
		set := statefulSet("kv", 1)
		c.given(node("a1"), closed("b1"), set, set.ReplicaDisk(0, "a"))
		c.Create(member("kv", "held"))
	}
	byPendingPod := func(c *scene) {
		c.given(node("a1"), closed("b1"), fx.Disk("pending", "a"), member("web", "pending", "pending").ScheduledBy("nobody"))
		c.Create(member("web", "held"))
	}
	byClaim := func(c *scene) {
		c.given(node("a1"), closed("b1"), fx.Disk("data", "a").WithLabels(fx.App("pg")))
		c.Create(member("pg", "held").WithAnnotation(v1alpha1.AnnotationReplicaClaims, "app=pg"))
	}
	testWakeUps(t, map[string]wakeUp{
		"group deleted":    {byGroup, deleting(manual("other"))},
		"group loses zone": {byGroup, editingGroup(func(s *v1alpha1.NodeGroupSpec) { s.Zones = []string{"a"} })},
		"group tainted": {byGroup, editingGroup(func(s *v1alpha1.NodeGroupSpec) {
			s.Taints = []v1alpha1.Taint{{Key: "gpu", Effect: v1.TaintEffectNoSchedule}}
		})},
		"zone disabled":         {byGroup, editingGroup(disable("b"))},
		"limit rules group out": {byGroup, creating(fx.Limit("none").WithMaxVolumes(0).OnNodes(pool("other")))},
		"policy changed": {byPolicy, func(c *scene) {
			rig.Edit(c.Case, "held", func(p *v1.Pod) { p.Annotations[v1alpha1.AnnotationWhenZoneUnavailable] = "Ignore" })
		}},
		"zone's last node deleted":  {byNode, deleting(node("b1"))},
		"replica deleted":           {byNode, deleting(fx.Pod("first"))},
		"replica relabelled":        {byNode, func(c *scene) { rig.Edit(c.Case, "first", func(p *v1.Pod) { p.Labels = nil }) }},
		"replica bound elsewhere":   {byNode, creating(member("web", "second").OnNode("b1"))},
		"replica pending elsewhere": {byNode, creating(fx.Objects{fx.Disk("second", "b"), member("web", "second", "second")})},
		"set scaled down": {byAbsentReplica, func(c *scene) {
			rig.Edit(c.Case, "kv", func(s *appsv1.StatefulSet) { s.Spec.Replicas = new(int32(0)) })
		}},
		"set deleted":             {byAbsentReplica, deleting(statefulSet("kv", 1))},
		"replica's claim deleted": {byAbsentReplica, deleting(fx.Claim("data-kv-0"))},
		"pending replica deleted": {byPendingPod, deleting(fx.Pod("pending"))},
		"counted claim relabelled": {byClaim, func(c *scene) {
			rig.Edit(c.Case, "data", func(claim *v1.PersistentVolumeClaim) { claim.Labels = nil })
		}},
	})
}

func TestLimitsWakeAPod(t *testing.T) {
	beside := func(resident func() fx.Fixture) func(*scene) {
		return func(c *scene) {
			c.given(node("a1").WithSlots(2).WithLabels(pool("small")), resident(), fx.Disk("held", "a"))
			c.Create(fx.Pod("held", "held"))
		}
	}
	byLimit := beside(func() fx.Fixture { return fx.Limit("bytes").WithMaxBytes("1Gi").OnNodes(pool("small")) })
	byNeighbour := beside(func() fx.Fixture {
		return fx.Objects{fx.Namespace("team", nil), fx.Class("raid").WithNodeResources(twoSlots), mounting(fx.Disk("other", "a").WithClass("raid").InNamespace("team"), on("a1"))}
	})
	byMemory := func(c *scene) {
		c.given(node("a1"), fx.Class("ceph").WithNodeResources("[{name: memory, quantity: 30Gi}]"), mounting(fx.Disk("other", "a").WithClass("ceph"), on("a1")))
		c.Create(fx.Pod("held").WithRequest(v1.ResourceMemory, "4Gi"))
	}
	byAttachment := func(c *scene) {
		c.given(node("a1").WithSlots(1), fx.Disk("old", "a"), fx.Attachment("old", "a1"))
		c.ephemeral(fx.Pod("held"), func(name string) *fx.ClaimBuilder { return fx.Disk(name, "a") })
		c.Told("held", "VolumeLimit", "slot")
	}
	byDriver := func(c *scene) {
		c.given(node("a1").WithoutDriver(), fx.Disk("held", "a"))
		c.Create(fx.Pod("held", "held"))
	}
	byPool := func(c *scene) {
		c.given(localStorage(), withPool("a1", "10Gi"), localClaim("one", "6Gi"), localClaim("two", "6Gi"))
		c.Create(fx.Pod("held", "one", "two"))
	}
	testWakeUps(t, map[string]wakeUp{
		"limit deleted": {byLimit, deleting(fx.Limit("bytes"))},
		"limit raised": {byLimit, func(c *scene) {
			rig.Edit(c.Case, "bytes", func(l *v1alpha1.VolumeLimit) { l.Spec.MaxBytes.Set(1 << 40) })
		}},
		"node leaves the limit": {byLimit, func(c *scene) { rig.Edit(c.Case, "a1", func(n *v1.Node) { delete(n.Labels, "pool") }) }},
		"neighbour deleted":     {byNeighbour, deleting(fx.Pod("other").InNamespace("team"))},
		"neighbour finished": {byNeighbour, func(c *scene) {
			c.Must(cluster.Client.Status().Patch(c.Context(), fx.Pod("other").InNamespace("team").Pod,
				client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`))))
		}},
		"neighbour's class costs less": {byNeighbour, func(c *scene) { c.setNodeResources("raid", "[]") }},
		"count raised": {byNeighbour, func(c *scene) {
			rig.Edit(c.Case, "a1", func(n *storagev1.CSINode) { n.Spec.Drivers[0].Allocatable.Count = new(int32(3)) })
		}},
		"class frees memory":     {byMemory, func(c *scene) { c.setNodeResources("ceph", "[{name: memory, quantity: 1Gi}]") }},
		"neighbour frees memory": {byMemory, deleting(fx.Pod("other"))},
		"attachment deleted":     {byAttachment, deleting(fx.Attachment("old", "a1"))},
		"driver registers":       {byDriver, creating(fx.Raw{fx.CSINode("a1", fx.EBS, 1)})},
		"CSIDriver deleted":      {byDriver, deleting(fx.Driver(fx.EBS))},
		"pool grows":             {byPool, func(c *scene) { c.republish("a1", "12Gi") }},
		"pool added":             {byPool, creating(capacity("second", "12Gi", inZone("a")))},
	})
}
