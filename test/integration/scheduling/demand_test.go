package scheduling_test

import (
	"regexp"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
)

const (
	forVolume   = v1alpha1.NeededForVolumeZone
	forSpread   = v1alpha1.NeededForZoneSpread
	forAffinity = v1alpha1.NeededForAffinity
	forLimit    = v1alpha1.NeededForVolumeLimit
)

func labelled(disk *rig.ClaimBuilder, key, value string) *rig.ClaimBuilder {
	disk.Volume.Labels = rig.Labels{key: value}
	return disk
}

func inTree(disk *rig.ClaimBuilder) *rig.ClaimBuilder {
	return disk.WithSource(v1.PersistentVolumeSource{AWSElasticBlockStore: &v1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-" + disk.Name}})
}

func available(disk *rig.ClaimBuilder) rig.Raw {
	disk.Volume.Spec.ClaimRef, disk.Volume.Status.Phase = nil, v1.VolumeAvailable
	return rig.Raw{disk.Volume}
}

func TestEverySourceOfAVolumesZone(t *testing.T) {
	c := start(t)
	c.given(node("a1"), rig.Class("only-b").InZones("b"), rig.Class("widened").InZones("b"),
		available(rig.Disk("spare", "c").WithClass("widened")), available(rig.Disk("too-small", "d").WithClass("widened").WithSize("1Gi")))
	keyed := func(name, key string) fixtures { return mounting(rig.Disk(name).WithTerms(rig.Term(key, "b"))) }
	pods := map[string]struct {
		fixture rig.Fixture
		want    string
	}{
		"affinity":   {mounting(rig.Disk("affinity", "b")), "b"},
		"regional":   {mounting(rig.Disk("regional").WithTerms(rig.Term(rig.ZoneKey, "c"), rig.Term(rig.ZoneKey, "b"))), "b,c"},
		"two-disks":  {fixtures{rig.Disk("one", "b", "c"), rig.Disk("two", "c", "d"), rig.Pod("two-disks", "one", "two")}, "c"},
		"label":      {mounting(labelled(rig.Disk("label"), rig.ZoneKey, "c__b")), "b,c"},
		"beta-label": {mounting(labelled(rig.Disk("beta-label"), v1.LabelFailureDomainBetaZone, "b")), "b"},
		"in-tree":    {mounting(inTree(rig.Disk("in-tree").WithTerms(rig.Term(v1.LabelFailureDomainBetaZone, "b")))), "b"},
		"ebs-key":    {keyed("ebs-key", "topology.ebs.csi.aws.com/zone"), "b"},
		"eks-key":    {keyed("eks-key", "topology.ebs.csi.eks.amazonaws.com/zone"), "b"},
		"gke-key":    {keyed("gke-key", "topology.gke.io/zone"), "b"},
		"azure-key":  {keyed("azure-key", "topology.disk.csi.azure.com/zone"), "b"},
		"class":      {mounting(rig.Claim("class").WithClass("only-b")), "b"},
		"widened":    {mounting(rig.Claim("widened").WithClass("widened")), "b,c"},
	}
	for _, pod := range pods {
		c.Create(pod.fixture)
	}
	c.ephemeral(rig.Pod("ephemeral"), func(name string) *rig.ClaimBuilder { return rig.Disk(name, "b") })

	for name, pod := range pods {
		c.Eventually(c.demandIs(name, pod.want, forVolume))
	}
	c.Eventually(c.demandIs("ephemeral", "b", forVolume))
	c.Told("two-disks", "NeedsZone", "claim", "c")
	c.Told("class", "NeedsZone", "only-b")

	c.Create(node("b1").WithLabels(rig.Labels{"topology.ebs.csi.aws.com/zone": "b"}))
	for _, name := range []string{"affinity", "regional", "label", "beta-label", "ebs-key", "class", "ephemeral"} {
		c.Bound(name, "b1")
	}
}

func TestEveryNeededReason(t *testing.T) {
	c := start(t)
	near := func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{
			{TopologyKey: rig.ZoneKey, LabelSelector: &metav1.LabelSelector{MatchLabels: rig.App("cache")}},
		}}}
	}
	c.given(manual("all", "a", "b", "c"), node("a1").WithSlots(3), closed("b1"), rig.Class("raid").WithNodeResources(twoSlots),
		member("web", "web-0").OnNode("a1"), rig.Pod("cache").WithLabels(rig.App("cache")).OnNode("b1"),
		rig.Pod("loner").WithAntiAffinity("shunned", rig.ZoneKey).OnNode("a1"), attached(rig.Disk("resident", "a").WithClass("raid"), "a1"))
	c.Create(mounting(rig.Disk("disk", "c")), member("web", "web-1"), mounting(rig.Disk("raid", "a").WithClass("raid")),
		mounting(rig.Disk("large", "a"), withCPU("8")),
		rig.Pod("selector").WithNodeSelector(inZone("c")), rig.Pod("terms").WithNodeAffinity(rig.Term(rig.ZoneKey, "c", "nowhere"), rig.Term(rig.ZoneKey, "b")),
		rig.Pod("near").With(near), rig.Pod("apart").WithAntiAffinity("web", rig.ZoneKey), rig.Pod("shunned").WithLabels(rig.App("shunned")))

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
	c.given(rig.Pod("db", "data"))
	c.Create(rig.Disk("data", "b", "c", "d"))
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
	c.Create(mounting(rig.Disk("db", "b")))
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
	c.given(rig.Group("all", "a", "b"), node("a1"))
	c.Create(mounting(rig.CostlyDisk("db", "b")))
	c.Stays(all(c.asked("b"), c.demandIs("db", "b", forVolume), c.reasonIs("db", waitingForNode)))
	versions := func() []string {
		return []string{rig.Get[v1.Pod](c.Case, "db").ResourceVersion, rig.Get[v1alpha1.NodeGroup](c.Case, "all").ResourceVersion, c.placeholder("b").ResourceVersion}
	}
	before := versions()
	c.Create(rig.Pod("unrelated"))
	c.Bound("unrelated", "a1")
	// A new class has the pod tried again.
	failedAttempts := func() string {
		metrics, err := shared.Get(c.Context(), "/metrics")
		c.Must(err)
		return regexp.MustCompile(`scheduler_schedule_attempts_total.*"unschedulable".*`).FindString(metrics)
	}
	tried := failedAttempts()
	c.Create(rig.Class("unrelated"))
	c.Eventually(is("the pod was tried again", true, func() bool { return failedAttempts() != tried }))
	c.Must(rig.Consistently(c.Context(), rig.Settle, is("versions of the pod, the group and the placeholder", before, versions)))
}

func TestNoNewNodeWouldHelp(t *testing.T) {
	c := start(t)
	c.given(rig.Group("all", "a", "b"), node("a1"), closed("b1"), rig.Limit("bytes").WithMaxBytes("1Ti"))
	local := func(name, node string) fixtures {
		return mounting(rig.Disk(name).WithTerms(rig.Term(rig.HostKey, node)))
	}
	exclusive := rig.Disk("exclusive", "a")
	exclusive.Spec.AccessModes[0] = v1.ReadWriteOncePod
	pods := map[string]struct {
		fixture rig.Fixture
		want    []string
	}{
		"split":      {fixtures{rig.Disk("tables", "a"), rig.Disk("journal", "b"), rig.Pod("split", "tables", "journal")}, []string{"tables", "journal"}},
		"lost":       {local("lost", "gone-1"), []string{"claim lost", "gone-1"}},
		"local":      {local("local", "b1"), []string{"claim local", "b1"}},
		"selected":   {mounting(rig.Claim("selected").WithSelectedNode("b1").WithLabels(stalled)), []string{"claim selected", "b1"}},
		"contrary":   {mounting(rig.Disk("contrary", "b"), selecting(inZone("a"))), []string{"claim contrary", "selector"}},
		"named-node": {mounting(rig.Disk("named-node", "b"), selecting(rig.Labels{rig.HostKey: "b1"})), []string{"selector"}},
		"exclusive":  {fixtures{exclusive, rig.Pod("holder", "exclusive").OnNode("a1"), rig.Pod("exclusive", "exclusive")}, []string{"claim exclusive", "ReadWriteOncePod"}},
		"vast":       {mounting(rig.Disk("vast", "a").WithSize("2Ti")), []string{"2Ti", "1Ti", "bytes"}},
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
	c.given(rig.Group("all", "a", "b"), node("a1").WithResource(v1.ResourceCPU, "1"))
	c.Create(rig.Pod("plain").WithRequest(v1.ResourceCPU, "2"), mounting(rig.Claim("new"), halfNode), mounting(rig.Disk("anywhere"), halfNode))
	checks := []rig.Condition{c.everOrdered(0)}
	for _, name := range []string{"plain", "new", "anywhere"} {
		checks = append(checks, c.reasonIs(name, unschedulable), c.demandIs(name, "", ""))
	}
	c.Stays(all(checks...))
}
