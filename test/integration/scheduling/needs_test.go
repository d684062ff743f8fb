package scheduling_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func listening(p *fx.PodBuilder) {
	p.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 5432, HostPort: 5432}}
}

// In each case the pod "db" is refused by a1, the only node of a group in zone a, and a second node would take it.
func TestWhatOrdersASecondNode(t *testing.T) {
	type spec = v1.TopologySpreadConstraint
	perHost := func(p *fx.PodBuilder) {
		p.WithSpread(fx.HardSpread("db"))
		constrained(func(s *spec) { s.TopologyKey, s.MinDomains = fx.HostKey, new(int32(2)) })(p)
	}
	for name, tc := range map[string]struct {
		given, pod fx.Fixture
		wantZones  string
		wantReason v1alpha1.NeededReason
	}{
		"bytes, in any zone": {
			given: fx.Objects{fx.Limit("bytes").WithMaxBytes("15Gi"), attached(fx.Disk("resident", "a"), "a1")},
			pod:   mounting(fx.Claim("db")),
		},
		"volume memory, for a pod with no volume": {
			given: fx.Objects{fx.Class("ceph").WithNodeResources("[{name: memory, quantity: 30Gi}]"), attached(fx.Disk("resident", "a").WithClass("ceph"), "a1")},
			pod:   fx.Pod("db").WithRequest(v1.ResourceMemory, "4Gi"),
		},
		"a host port": {
			given: mounting(fx.Disk("resident", "a"), on("a1"), listening),
			pod:   mounting(fx.CostlyDisk("db", "a"), listening), wantZones: "a", wantReason: forVolume,
		},
		"a spread over hosts": {
			given: mounting(fx.Disk("resident", "a"), on("a1"), perHost),
			pod:   mounting(fx.CostlyDisk("db", "a"), perHost), wantZones: "a", wantReason: forVolume,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			first := node("a1")
			c.given(fx.Group("all", "a"), first, tc.given)
			c.Create(tc.pod)
			c.accepts(c.placeholder("a"), first.Node, false)
			c.Eventually(c.demandIs("db", tc.wantZones, tc.wantReason))
			c.Create(node("a2"))
			c.Bound("db", "a2")
			c.Eventually(all(c.asked(), c.everOrdered(1)))
			same(c, "reasons", []string{waitingForNode}, c.history.reasonsOf("db"))
		})
	}
}

func TestReplicasThatEachNeedANodeGetThemEvenly(t *testing.T) {
	c := start(t)
	c.given(sized("all", "a", "b", "c"), node("a1"))
	pods := c.members("web", 6, halfNode)
	c.Stays(all(c.asked("a", "b", "b", "c", "c"), c.everOrdered(5)))
	c.Create(node("c1"), node("c2"), node("a2"))
	c.Stays(all(c.asked("b", "b"), c.everOrdered(5)))
	c.Create(node("b1"), node("b2"))
	c.Eventually(all(c.spreadIs(perZone{"a": 2, "b": 2, "c": 2}, pods...), c.asked(), c.everOrdered(5)))
}

func TestAFullZonalPoolSendsThePodToAnotherZone(t *testing.T) {
	c := start(t)
	c.given(localStorage(), fx.Group("all", "a", "b"), localNode("a1"), capacity("a", "1Gi", inZone("a")), capacity("b", "100Gi", inZone("b")))
	c.Create(mounting(localClaim("db", "10Gi")))
	c.Eventually(all(c.demandIs("db", "b", forLimit), c.asked("b"), c.everOrdered(1)))
}

func TestAnOversizedPodNeitherOrdersNorBlocks(t *testing.T) {
	c := start(t)
	c.given(sized("sized", "b").WithLabels(pool("sized")), fx.Group("unsized", "c").WithLabels(pool("unsized")))
	vast := withCPU("1000")
	c.Create(mounting(fx.CostlyDisk("ineligible", "b"), vast), mounting(fx.CostlyDisk("assumed-to-fit", "c"), vast), mounting(fx.CostlyDisk("small", "c")))
	c.Told("ineligible", "NodeNotOrdered", "sized", "cpu")
	c.Eventually(all(c.reasonIs("ineligible", unschedulable), c.demandIs("ineligible", "b", forVolume), c.reasonIs("small", waitingForNode),
		is("the placeholder's CPU", "100m", func() string { return requestsOf(c.placeholder("c"))[v1.ResourceCPU] })))
}

func TestANewVolumeWakesAPodWhoseClassProvisionsNone(t *testing.T) {
	c := start(t)
	c.given(node("a1"), fx.Group("all", "a", "b"), fx.Class("static").WithDriver(storagehelpers.NotSupportedProvisioner).WithNodeResources("[{name: memory, quantity: 1Mi}]"))
	c.Create(mounting(fx.Claim("db").WithClass("static")))
	c.Told("db", "NoNodeWouldHelp", "static")
	c.Create(fx.Disk("far", "b").WithClass("static").AvailableVolume())
	c.Eventually(all(c.demandIs("db", "b", forVolume), c.asked("b")))
	c.Create(fx.Disk("near", "a").WithClass("static").AvailableVolume())
	c.Eventually(all(c.asked(), is("the near volume is claimed", true, func() bool { return rig.Get[v1.PersistentVolume](c.Case, "pv-near").Spec.ClaimRef != nil })))
}

// The scheduler's copy of a volume has no managedFields, and the binder writes that copy back.
func TestBindingKeepsAVolumesFieldManagers(t *testing.T) {
	c := start(t)
	c.given(node("a1"), fx.Class("static").WithDriver(storagehelpers.NotSupportedProvisioner), fx.Disk("spare", "a").WithClass("static").AvailableVolume())
	before := rig.Get[v1.PersistentVolume](c.Case, "pv-spare").ManagedFields
	c.Create(mounting(fx.Claim("db").WithClass("static")))
	c.Eventually(is("the volume is claimed", true, func() bool { return rig.Get[v1.PersistentVolume](c.Case, "pv-spare").Spec.ClaimRef != nil }))
	after := rig.Get[v1.PersistentVolume](c.Case, "pv-spare").ManagedFields
	if !slices.ContainsFunc(after, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == before[0].Manager }) {
		t.Errorf("the volume's managers were %v, and are %v", before, after)
	}
}
