package scheduling_test

import (
	"regexp"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

const (
	forVolume   = v1alpha1.NeededForVolumeZone
	forSpread   = v1alpha1.NeededForZoneSpread
	forAffinity = v1alpha1.NeededForAffinity
	forLimit    = v1alpha1.NeededForVolumeLimit
)

func labelled(disk *fx.ClaimBuilder, key, value string) *fx.ClaimBuilder {
	disk.Volume.Labels = fx.Labels{key: value}
	return disk
}

func inTree(disk *fx.ClaimBuilder) *fx.ClaimBuilder {
	return disk.WithSource(v1.PersistentVolumeSource{AWSElasticBlockStore: &v1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-" + disk.Name}})
}

func TestEverySourceOfAVolumesZone(t *testing.T) {
	c := start(t)
	c.given(node("a1"), fx.Class("only-b").InZones("b"), fx.Class("widened").InZones("b"),
		fx.Disk("spare", "c").WithClass("widened").AvailableVolume(), fx.Disk("too-small", "d").WithClass("widened").WithSize("1Gi").AvailableVolume())
	keyed := func(name, key string) fx.Objects { return mounting(fx.Disk(name).WithTerms(fx.In(key, "b"))) }
	pods := map[string]struct {
		fixture fx.Fixture
		want    string
	}{
		"affinity":   {mounting(fx.Disk("affinity", "b")), "b"},
		"regional":   {mounting(fx.Disk("regional").WithTerms(fx.In(fx.ZoneKey, "c"), fx.In(fx.ZoneKey, "b"))), "b,c"},
		"two-disks":  {fx.Objects{fx.Disk("one", "b", "c"), fx.Disk("two", "c", "d"), fx.Pod("two-disks", "one", "two")}, "c"},
		"label":      {mounting(labelled(fx.Disk("label"), fx.ZoneKey, "c__b")), "b,c"},
		"beta-label": {mounting(labelled(fx.Disk("beta-label"), v1.LabelFailureDomainBetaZone, "b")), "b"},
		"in-tree":    {mounting(inTree(fx.Disk("in-tree").WithTerms(fx.In(v1.LabelFailureDomainBetaZone, "b")))), "b"},
		"ebs-key":    {keyed("ebs-key", "topology.ebs.csi.aws.com/zone"), "b"},
		"eks-key":    {keyed("eks-key", "topology.ebs.csi.eks.amazonaws.com/zone"), "b"},
		"gke-key":    {keyed("gke-key", "topology.gke.io/zone"), "b"},
		"azure-key":  {keyed("azure-key", "topology.disk.csi.azure.com/zone"), "b"},
		"class":      {mounting(fx.Claim("class").WithClass("only-b")), "b"},
		"widened":    {mounting(fx.Claim("widened").WithClass("widened")), "b,c"},
	}
	for _, pod := range pods {
		c.Create(pod.fixture)
	}
	c.ephemeral(fx.Pod("ephemeral"), func(name string) *fx.ClaimBuilder { return fx.Disk(name, "b") })

	for name, pod := range pods {
		c.Eventually(c.demandIs(name, pod.want, forVolume))
	}
	c.Eventually(c.demandIs("ephemeral", "b", forVolume))
	c.Told("two-disks", "NeedsZone", "claim", "c")
	c.Told("class", "NeedsZone", "only-b")

	c.Create(node("b1").WithLabels(fx.Labels{"topology.ebs.csi.aws.com/zone": "b"}))
	for _, name := range []string{"affinity", "regional", "label", "beta-label", "ebs-key", "class", "ephemeral"} {
		c.Bound(name, "b1")
	}
}

func TestEveryNeededReason(t *testing.T) {
	c := start(t)
	near := func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{
			{TopologyKey: fx.ZoneKey, LabelSelector: &metav1.LabelSelector{MatchLabels: fx.App("cache")}},
		}}}
	}
	c.given(manual("all", "a", "b", "c"), node("a1").WithSlots(3), closed("b1"), fx.Class("raid").WithNodeResources(twoSlots),
		member("web", "web-0").OnNode("a1"), fx.Pod("cache").WithLabels(fx.App("cache")).OnNode("b1"),
		fx.Pod("loner").WithAntiAffinity("shunned", fx.ZoneKey).OnNode("a1"), attached(fx.Disk("resident", "a").WithClass("raid"), "a1"))
	c.Create(mounting(fx.Disk("disk", "c")), member("web", "web-1"), mounting(fx.Disk("raid", "a").WithClass("raid")),
		mounting(fx.Disk("large", "a"), withCPU("8")),
		fx.Pod("selector").WithNodeSelector(inZone("c")), fx.Pod("terms").WithNodeAffinity(fx.In(fx.ZoneKey, "c", "nowhere"), fx.In(fx.ZoneKey, "b")),
		fx.Pod("near").With(near), fx.Pod("apart").WithAntiAffinity("web", fx.ZoneKey), fx.Pod("shunned").WithLabels(fx.App("shunned")))

	c.Eventually(all(
		c.demandIs("disk", "c", forVolume), c.demandIs("large", "a", forVolume), c.demandIs("web-1", "b,c", forSpread), c.demandIs("raid", "a", forLimit),
		c.demandIs("selector", "c", forAffinity), c.demandIs("terms", "b,c", forAffinity),
		c.demandIs("near", "b", forAffinity), c.demandIs("apart", "b,c", forAffinity), c.demandIs("shunned", "b,c", forAffinity)))
	c.Told("disk", "NeedsZone", "claim disk")
	c.Told("web-1", "NeedsZone", "maxSkew", "1")
	c.Told("raid", "needs 2 slots, the best node has 1")
}

func TestDemandFollowsItsInputsWithNoNodes(t *testing.T) {
	c := start(t)
	c.given(fx.Pod("db", "data"))
	c.Create(fx.Disk("data", "b", "c", "d"))
	c.Eventually(c.demandIs("db", "b,c,d", forVolume))

	group := manual("all", "a", "b", "c")
	c.Create(group)
	c.Needs("db", "b", "c")
	c.editGroup("all", func(spec *v1alpha1.NodeGroupSpec) { spec.Zones = []string{"c"} })
	c.Needs("db", "c")
	c.Create(closed("d1"))
	c.Needs("db", "c", "d")
	c.Delete(group)
	c.Needs("db", "d")

	c.Create(node("b1"))
	c.Bound("db", "b1")
	c.Eventually(c.demandIs("db", "", ""))
}

func TestDemandFollowsOtherPods(t *testing.T) {
	c := start(t)
	first := member("web", "web-0").OnNode("a1")
	c.given(closed("a1"), closed("b1"), closed("c1"), first)
	c.Create(member("web", "waiting"))
	c.Needs("waiting", "b", "c")
	c.Create(member("web", "web-1").OnNode("b1"))
	c.Needs("waiting", "c")
	c.Delete(first)
	c.Needs("waiting", "a", "c")
}

func TestDemandIsRemovedFromAPodBoundDuringACrash(t *testing.T) {
	c := start(t)
	c.Create(mounting(fx.Disk("db", "b")))
	c.Needs("db", "b")
	c.whileDown(func() {
		c.Create(node("b1"))
		c.Must(cluster.Kube.CoreV1().Pods(metav1.NamespaceDefault).Bind(c.Context(),
			&v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Target: v1.ObjectReference{Name: "b1"}}, metav1.CreateOptions{}))
	})
	c.Eventually(c.demandIs("db", "", ""))
}

func TestNothingIsWrittenWhileNothingChanges(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a", "b"), node("a1"))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	c.Stays(all(c.asked("b"), c.demandIs("db", "b", forVolume), c.reasonIs("db", waitingForNode)))
	versions := func() []string {
		return []string{rig.Get[v1.Pod](c.Case, "db").ResourceVersion, rig.Get[v1alpha1.NodeGroup](c.Case, "all").ResourceVersion, c.placeholder("b").ResourceVersion}
	}
	before := versions()
	c.Create(fx.Pod("unrelated"))
	c.Bound("unrelated", "a1")
	// A new class has the pod tried again.
	failedAttempts := func() string {
		metrics, err := shared.Get(c.Context(), "/metrics")
		c.Must(err)
		return regexp.MustCompile(`scheduler_schedule_attempts_total.*"unschedulable".*`).FindString(metrics)
	}
	tried := failedAttempts()
	c.Create(fx.Class("unrelated"))
	c.Eventually(is("the pod was tried again", true, func() bool { return failedAttempts() != tried }))
	c.Must(rig.Consistently(c.Context(), rig.Settle, is("versions of the pod, the group and the placeholder", before, versions)))
}

func TestNoNewNodeWouldHelp(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a", "b"), node("a1"), closed("b1"), fx.Limit("bytes").WithMaxBytes("1Ti"))
	local := func(name, node string) fx.Objects {
		return mounting(fx.Disk(name).WithTerms(fx.In(fx.HostKey, node)))
	}
	exclusive := fx.Disk("exclusive", "a")
	exclusive.Spec.AccessModes[0] = v1.ReadWriteOncePod
	pods := map[string]struct {
		fixture fx.Fixture
		want    []string
	}{
		"split":      {fx.Objects{fx.Disk("tables", "a"), fx.Disk("journal", "b"), fx.Pod("split", "tables", "journal")}, []string{"tables", "journal"}},
		"lost":       {local("lost", "gone-1"), []string{"claim lost", "gone-1"}},
		"local":      {local("local", "b1"), []string{"claim local", "b1"}},
		"selected":   {mounting(fx.Claim("selected").WithSelectedNode("b1").WithLabels(stalled)), []string{"claim selected", "b1"}},
		"contrary":   {mounting(fx.Disk("contrary", "b"), selecting(inZone("a"))), []string{"claim contrary", "selector"}},
		"named-node": {mounting(fx.Disk("named-node", "b"), selecting(fx.Labels{fx.HostKey: "b1"})), []string{"selector"}},
		"exclusive":  {fx.Objects{exclusive, fx.Pod("holder", "exclusive").OnNode("a1"), fx.Pod("exclusive", "exclusive")}, []string{"claim exclusive", "ReadWriteOncePod"}},
		"vast":       {mounting(fx.Disk("vast", "a").WithSize("2Ti")), []string{"2Ti", "1Ti", "bytes"}},
	}
	checks := []rig.Condition{c.everOrdered(0)}
	for name, pod := range pods {
		c.Create(pod.fixture)
		checks = append(checks, c.reasonIs(name, unschedulable), c.demandIs(name, "", ""))
	}
	for name, pod := range pods {
		c.Told(name, append(pod.want, "NoNodeWouldHelp")...)
	}
	c.Stays(all(checks...))
}

func TestAPodThatAnyZoneWouldServeIsLeftToTheAutoscaler(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a", "b"), node("a1").WithResource(v1.ResourceCPU, "1"))
	c.Create(fx.Pod("plain").WithRequest(v1.ResourceCPU, "2"), mounting(fx.Claim("new"), halfNode), mounting(fx.Disk("anywhere"), halfNode))
	checks := []rig.Condition{c.everOrdered(0)}
	for _, name := range []string{"plain", "new", "anywhere"} {
		checks = append(checks, c.reasonIs(name, unschedulable), c.demandIs(name, "", ""))
	}
	c.Stays(all(checks...))
}
