package scheduling_test

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// Each case has a node, a class and a limit of its own name, and five pods that want that node.
func TestHowManyVolumesANodeTakes(t *testing.T) {
	c := start(t)
	type limit = v1alpha1.VolumeLimitSpec
	size := func(text string) *v1alpha1.Quantity { return &v1alpha1.Quantity{Quantity: resource.MustParse(text)} }
	ofType := func(values ...string) map[string]v1alpha1.ParameterValues {
		return map[string]v1alpha1.ParameterValues{"type": values}
	}
	cases := map[string]struct {
		slots int32
		costs string
		limit *limit
		want  int
	}{
		"count":           {slots: 3, want: 3},
		"no-count":        {slots: fx.NoSlotLimit, want: 5},
		"two-slots":       {slots: 5, costs: twoSlots, want: 2},
		"json":            {slots: 7, costs: `[{"name": "attachable-volumes-csi-any", "quantity": "2"}]`, want: 3},
		"memory":          {slots: 9, costs: "[{name: memory, quantity: 8Gi}]", want: 3},
		"cpu":             {slots: 9, costs: "[{name: cpu, quantity: 3}]", want: 2},
		"extended":        {slots: 9, costs: "[{name: example.com/paths, quantity: 2}]", want: 2},
		"shared-mount":    {slots: 9, costs: "[{name: cpu, quantity: 7600m, per: node}]", want: 4},
		"max-volumes":     {slots: 9, limit: &limit{MaxVolumes: new(int32(2))}, want: 2},
		"count-below-max": {slots: 1, limit: &limit{MaxVolumes: new(int32(4))}, want: 1},
		"max-in-slots":    {slots: 9, costs: twoSlots, limit: &limit{MaxVolumes: new(int32(4))}, want: 2},
		"reserved":        {slots: 4, limit: &limit{ReservedVolumes: 1}, want: 3},
		"bytes":           {slots: 9, limit: &limit{MaxBytes: size("30Gi")}, want: 3},
		"reserved-bytes":  {slots: 9, limit: &limit{MaxBytes: size("30Gi"), ReservedBytes: size("1Gi")}, want: 2},
		"forbidden-type":  {slots: 9, limit: &limit{MaxVolumes: new(int32(0)), Parameters: ofType("io2", "gp3")}, want: 0},
		"another-type":    {slots: 9, limit: &limit{MaxVolumes: new(int32(0)), Parameters: ofType("io2")}, want: 5},
		"another-driver":  {slots: 9, limit: &limit{MaxVolumes: new(int32(0)), Driver: lvm}, want: 5},
	}
	for name, tc := range cases {
		class := fx.Class("class-" + name).WithParameters(map[string]string{"type": "gp3"})
		if tc.costs != "" {
			class.WithNodeResources(tc.costs)
		}
		c.Create(class, node("a-"+name).WithLabels(pool(name)).WithSlots(tc.slots).WithResource("example.com/paths", "5"))
		if tc.limit != nil {
			c.Create(fx.Limit(name).With(func(spec *limit) {
				if *spec = *tc.limit; spec.Driver == "" {
					spec.Driver = fx.EBS
				}
			}).OnNodes(pool(name)))
		}
	}
	c.catchUp()
	var checks []rig.Condition
	for name, tc := range cases {
		// Bound claims and new ones take turns.
		build, next := fx.Claim, func(name string) *fx.ClaimBuilder { return fx.Disk(name, "a") }
		pods := c.several(name, 5, func(pod string) fx.Fixture {
			build, next = next, build
			return mounting(build(pod).WithClass("class-"+name), selecting(pool(name)))
		})
		want := perZone{"a": tc.want, unbound: len(pods) - tc.want}
		for key, count := range want {
			if count == 0 {
				delete(want, key)
			}
		}
		checks = append(checks, c.spreadIs(want, pods...))
	}
	c.Stays(all(checks...))
}

// Each case leaves something on a node of its own, which has two slots. Then two more pods want that node.
func TestEveryKindOfVolumeTakesOneSlot(t *testing.T) {
	c := start(t)
	cases := map[string]func(name, node string){
		"other-schedulers": func(name, node string) {
			c.Create(fx.Disk(name, "a"), fx.Pod(name, name).ScheduledBy(v1.DefaultSchedulerName).OnNode(node))
		},
		"attached":      func(name, node string) { c.Create(attached(fx.Disk(name, "a"), node)) },
		"unprovisioned": func(name, node string) { c.Create(mounting(fx.Claim(name), on(node))) },
		"shared": func(name, node string) {
			c.Create(attached(fx.Disk(name, "a"), node), fx.Pod(name+"-too", name).OnNode(node))
		},
		"ephemeral": func(name, node string) {
			c.ephemeral(fx.Pod(name).OnNode(node), func(claim string) *fx.ClaimBuilder { return fx.Disk(claim, "a") })
		},
		"in-tree": func(name, node string) { c.Create(attached(inTree(fx.Disk(name, "a")), node)) },
		"inline": func(name, node string) {
			c.Create(fx.Pod(name).OnNode(node).WithVolume(v1.VolumeSource{AWSElasticBlockStore: &v1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-inline"}}))
		},
		"detaching":         func(name, node string) { c.Create(fx.Disk(name, "a"), fx.Attachment(name, node)) },
		"detaching-in-tree": func(name, node string) { c.Create(inTree(fx.Disk(name, "a")), fx.Attachment(name, node)) },
		"volume-deleted":    func(name, node string) { c.Create(fx.Attachment(name, node)) },
	}
	for name, leave := range cases {
		n := node("a-" + name).WithLabels(pool(name)).WithSlots(2)
		n.CSINode.Annotations = map[string]string{v1.MigratedPluginsAnnotationKey: "kubernetes.io/aws-ebs"}
		c.Create(n)
		leave(name, n.Name)
	}
	c.catchUp()
	var checks []rig.Condition
	for name := range cases {
		pods := c.several(name+"-next", 2, func(pod string) fx.Fixture { return mounting(fx.Disk(pod, "a"), selecting(pool(name))) })
		checks = append(checks, c.spreadIs(perZone{"a": 1, unbound: 1}, pods...))
	}
	c.Eventually(all(checks...))
}

func TestAVolumeThatIsAlreadyThereTakesNoSlot(t *testing.T) {
	c := start(t)
	c.given(node("a1").WithSlots(2), fx.Disk("own", "a"), fx.Attachment("own", "a1"), attached(fx.Disk("shared", "a"), "a1"))
	c.Create(fx.Pod("returning", "own"), fx.Pod("sharing", "shared"))
	c.Eventually(c.spreadIs(perZone{"a": 2}, "returning", "sharing"))
}

func TestAnExpansionCountsAtOnce(t *testing.T) {
	c := start(t)
	c.given(node("a1"), fx.Limit("bytes").WithMaxBytes("40Gi"), attached(fx.Disk("growing", "a"), "a1"), fx.Disk("first", "a"), fx.Disk("second", "a"))
	c.Create(fx.Pod("first", "first"))
	c.Bound("first", "a1")
	rig.Edit(c.Case, "growing", func(claim *v1.PersistentVolumeClaim) {
		claim.Spec.Resources.Requests[v1.ResourceStorage] = resource.MustParse("25Gi")
	})
	c.catchUp()
	c.Create(fx.Pod("second", "second"))
	c.refused("second")
	c.Told("second", "VolumeLimit bytes", "needs 10Gi", "has 5Gi")
}

func TestPodsWaitForTheDriverAndThenKeepItsCount(t *testing.T) {
	c := start(t)
	c.given(node("a1").WithoutDriver())
	pods := c.several("db", 4, func(name string) fx.Fixture { return mounting(fx.Disk(name, "a")) })
	c.Eventually(c.spreadIs(perZone{unbound: 4}, pods...))
	c.Told("db-0", fx.EBS, "not registered")
	c.Create(fx.Raw{fx.CSINode("a1", fx.EBS, 2)})
	c.Stays(c.spreadIs(perZone{"a": 2, unbound: 2}, pods...))
}

func TestScorePrefersHeadroomOnlyNearALimit(t *testing.T) {
	c := start(t)
	// By resources alone, a1 and b1 are the better nodes of their zones.
	filler := func(node string) fx.Fixture {
		return fx.Pod("on-"+node).WithRequest(v1.ResourceCPU, "2").OnNode(node)
	}
	c.given(node("a1").WithSlots(3), node("a2"), filler("a2"), attached(fx.Disk("one", "a"), "a1"), attached(fx.Disk("two", "a"), "a1"),
		node("b1"), node("b2"), filler("b2"), attached(fx.Disk("three", "b"), "b1"), attached(fx.Disk("four", "b"), "b1"))
	c.Create(mounting(fx.Disk("near", "a")), mounting(fx.Disk("far", "b")))
	c.Bound("near", "a2")
	c.Bound("far", "b1")
}

// inParallel creates what build returns for each number below count.
func (c *scene) inParallel(count int, build func(i int) fx.Fixture) {
	c.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			for _, object := range build(i).Objects() {
				if err := cluster.Client.Create(c.Context(), object); err != nil {
					return err
				}
			}
			return nil
		})
	}
	c.Must(group.Wait())
}

func TestABurstFillsEverySlotAndNoMore(t *testing.T) {
	const nodes, room, pods = 50, 9, 500
	c := start(t)
	want := map[string]int{unbound: pods - nodes*room}
	c.Create(fx.Limit("bytes").WithMaxBytes("95Gi").OnNodes(pool("bytes")), fx.Class("ceph").WithNodeResources("[{name: memory, quantity: 1Gi}]"))
	for i := range nodes {
		want[fmt.Sprint("a", i)] = room
	}
	// A third of the nodes run out of slots, a third of bytes and a third of memory.
	c.inParallel(nodes, func(i int) fx.Fixture {
		n := node(fmt.Sprint("a", i))
		switch i % 3 {
		case 0:
			return n.WithSlots(room)
		case 1:
			return n.WithLabels(pool("bytes"))
		default:
			return n.WithResource(v1.ResourceMemory, "10Gi")
		}
	})
	c.catchUp()
	c.inParallel(pods, func(i int) fx.Fixture {
		if name := fmt.Sprint("db-", i); i%2 == 0 {
			return mounting(fx.Claim(name).WithClass("ceph"))
		}
		return mounting(fx.Disk(fmt.Sprint("db-", i), "a").WithClass("ceph"))
	})
	c.Stays(is("pods per node", want, func() map[string]int {
		got := map[string]int{}
		for _, pod := range c.pods() {
			if pod.Spec.NodeName != "" {
				got[pod.Spec.NodeName]++
			} else if rig.Refusal(&pod) != nil {
				got[unbound]++
			}
		}
		return got
	}))
}
