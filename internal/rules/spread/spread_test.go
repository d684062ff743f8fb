package spread_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

var abc = []string{"a", "b", "c"}

// nodesIn bundles one node per zone, named after it.
func nodesIn(zones ...string) fx.Fixture {
	objects := fx.Objects{fx.Class(fx.DefaultClass)}
	for _, zone := range zones {
		objects = append(objects, fx.BareNode(zone, zone))
	}
	return fx.All(objects...)
}

func question(view *cluster.View, pod *v1.Pod, offered, unavailable []string) spread.Question {
	return spread.Question{
		Pod: pod, Constraints: pod.Spec.TopologySpreadConstraints, Action: v1.DoNotSchedule,
		Volumes: volumes.Of(view, pod), Offered: offered, Unavailable: unavailable,
	}
}

func evaluate(t testing.TB, view *cluster.View, pod *v1.Pod, offered, unavailable []string) *spread.Spread {
	t.Helper()
	s, err := spread.NewCounter(view).Evaluate(question(view, pod, offered, unavailable))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func countsOf(s *spread.Spread) [3]int {
	c := s.Constraints[0]
	return [3]int{c.Count("a"), c.Count("b"), c.Count("c")}
}

func running(name, node string) *fx.PodBuilder {
	return fx.Pod(name).WithLabels(fx.App("kv")).OnNode(node)
}

func TestDomains(t *testing.T) {
	atLeast := func(n int32) fx.PodEdit {
		return func(p *fx.PodBuilder) {
			p.WithSpread(fx.HardSpread("kv", func(c *v1.TopologySpreadConstraint) { c.MinDomains = &n }))
		}
	}
	inAB := fx.Class(fx.DefaultClass).Allowing(fx.ZoneKey, "a", "b")
	// Zones a and b each have a node and a replica. The pod has a new claim.
	for name, tc := range map[string]struct {
		objects fx.Objects
		offered []string
		spread  fx.PodEdit
		want    string
	}{
		"only zones with a node":           {want: "any zone"},
		"a zone with only a group":         {offered: abc, want: "zone c"},
		"a zone with a node":               {objects: fx.Objects{nodesIn("c")}, want: "zone c"},
		"cut down by the volumes":          {objects: fx.Objects{inAB}, offered: abc, want: "any zone"},
		"minDomains is judged before that": {objects: fx.Objects{inAB}, offered: abc, spread: atLeast(3), want: "any zone"},
		"too few domains":                  {spread: atLeast(3), want: "any zone but a, b"},
		"a disk fixes the pod":             {objects: fx.Objects{fx.Disk("data", "a")}, offered: abc, spread: atLeast(5), want: "any zone"},
		"a regional disk does not":         {objects: fx.Objects{fx.Disk("data", "a", "c")}, offered: abc, want: "zone c"},
		"a node makes its zone a domain": {
			objects: fx.Objects{fx.Pod("away", "far").WithLabels(fx.App("kv")), fx.Disk("far", "c")}, spread: atLeast(3), want: "any zone but a, b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.spread == nil {
				tc.spread = func(p *fx.PodBuilder) { p.WithSpread(fx.HardSpread("kv")) }
			}
			view := fx.View(nodesIn("a", "b"), running("p", "a"), running("q", "b"), fx.Claim("data"), fx.All(tc.objects...))
			if got := evaluate(t, view.View, fx.Pod("new", "data").Apply(tc.spread).Stored(), tc.offered, nil).Zones().String(); got != tc.want {
				t.Errorf("the spread allows %s, want %s", got, tc.want)
			}
		})
	}
}

const cinder = "topology.cinder.csi.openstack.org/zone"

// inStorageZones bundles the nodes a, b and c, with those values of Cinder's zone label.
func inStorageZones(values ...string) fx.Fixture {
	var objects fx.Objects
	for i, value := range values {
		objects = append(objects, fx.BareNode(abc[i], abc[i]).WithLabels(fx.Labels{cinder: value}))
	}
	return fx.All(objects...)
}

func TestOnlyADiskInOneZoneExemptsAPod(t *testing.T) {
	static := fx.Class(fx.DefaultClass).WithDriver("kubernetes.io/no-provisioner")
	onA, inNova := func(d *fx.ClaimBuilder) { d.WithTerms(fx.In(fx.HostKey, "a")) }, func(d *fx.ClaimBuilder) { d.WithTerms(fx.In(cinder, "nova")) }
	// Zone a has a replica, and b has none. Zone c has a group, and no node unless the case adds one.
	for name, tc := range map[string]struct {
		objects fx.Objects
		key     string
		allowsA bool
	}{
		"a bound local disk":                  {objects: fx.Objects{fx.Disk("data").Apply(onA)}, allowsA: true},
		"a disk being provisioned":            {objects: fx.Objects{fx.Claim("data").WithSelectedNode("a")}, allowsA: true},
		"a PV that names the claim":           {objects: fx.Objects{static, fx.Disk("data").Apply(onA).PromisedVolume()}, allowsA: true},
		"a PV with only a zone label":         {objects: fx.Objects{fx.Disk("data").WithVolumeLabels(fx.Labels{fx.ZoneKey: "a"})}, allowsA: true},
		"free local PVs in one zone":          {objects: fx.Objects{static, fx.Disk("free").Apply(onA).AvailableVolume()}},
		"free zonal PVs in one zone":          {objects: fx.Objects{static, fx.Disk("free", "a").AvailableVolume()}},
		"free PVs in all zones with a node":   {objects: fx.Objects{static, fx.Disk("free").Apply(onA).AvailableVolume(), running("q", "b")}, allowsA: true},
		"a class of one zone":                 {objects: fx.Objects{fx.Class(fx.DefaultClass).Allowing(fx.ZoneKey, "a")}},
		"the same, and only a group is empty": {objects: fx.Objects{fx.Class(fx.DefaultClass).Allowing(fx.ZoneKey, "a"), running("q", "b")}, allowsA: true},

		"a storage zone that spans zones":    {objects: fx.Objects{inStorageZones("nova", "nova"), fx.Disk("data").Apply(inNova)}},
		"a class in such a storage zone":     {objects: fx.Objects{inStorageZones("nova", "nova"), fx.Class(fx.DefaultClass).Allowing(cinder, "nova")}},
		"one that is named after a zone":     {objects: fx.Objects{inStorageZones("a", "a"), fx.Disk("data").WithTerms(fx.In(cinder, "a"))}},
		"one that spans only the full zones": {objects: fx.Objects{inStorageZones("nova", "other", "nova"), running("q", "c"), fx.Disk("data").Apply(inNova)}, allowsA: true},
		"a storage zone for each zone":       {objects: fx.Objects{inStorageZones("nova", "other"), fx.Disk("data").Apply(inNova)}, allowsA: true},
		"a constraint on the storage zone":   {objects: fx.Objects{inStorageZones("a", "a", "c"), fx.Disk("data").WithTerms(fx.In(cinder, "a"))}, key: cinder, allowsA: true},
	} {
		t.Run(name, func(t *testing.T) {
			view := fx.View(nodesIn("a", "b"), running("p", "a"), fx.Claim("data"), fx.All(tc.objects...))
			pod := fx.Pod("new", "data").WithSpread(fx.HardSpread("kv", func(c *v1.TopologySpreadConstraint) { c.TopologyKey = cmp.Or(tc.key, fx.ZoneKey) })).Stored()
			if got := evaluate(t, view.View, pod, abc, nil).Zones(); got.Has("a") != tc.allowsA {
				t.Errorf("the spread allows %s; it should allow a: %t", got, tc.allowsA)
			}
		})
	}
}

func TestCounts(t *testing.T) {
	set := fx.StatefulSet(fx.Pod("kv"), 3)
	disk := func(ordinal int, zone string) *fx.ClaimBuilder {
		return fx.Disk(fmt.Sprint("data-kv-", ordinal), zone)
	}
	from := func(start int32) fx.Fixture {
		return fx.StatefulSet(fx.Pod("kv"), 3).With(func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: start} })
	}
	twoDisks := fx.StatefulSet(fx.Pod("kv"), 3).With(func(s *appsv1.StatefulSet) {
		s.Spec.VolumeClaimTemplates = append(s.Spec.VolumeClaimTemplates, *fx.Claim("logs").Stored())
	})
	picked, byClaims := func(d *fx.ClaimBuilder) { d.WithLabels(fx.Labels{"cluster": "db"}) }, func(p *fx.PodBuilder) { p.WithAnnotation(v1alpha1.AnnotationReplicaClaims, "cluster=db") }
	// The pod is kv-0, with a new claim. Each zone has a node.
	for name, tc := range map[string]struct {
		objects fx.Objects
		pod     fx.PodEdit
		want    [3]int
	}{
		"a running replica":             {objects: fx.Objects{set, disk(1, "b"), fx.SpreadReplica("kv", 1).OnNode("b")}, want: [3]int{0, 1, 0}},
		"a pending pod with a disk":     {objects: fx.Objects{disk(1, "b"), fx.SpreadReplica("kv", 1)}, want: [3]int{0, 1, 0}},
		"a pending pod with none":       {objects: fx.Objects{set, fx.Claim("data-kv-1"), fx.SpreadReplica("kv", 1)}},
		"one with a regional disk":      {objects: fx.Objects{set, fx.Disk("data-kv-1", "a", "b"), fx.SpreadReplica("kv", 1)}},
		"a disk being provisioned":      {objects: fx.Objects{set, fx.Claim("data-kv-1").WithSelectedNode("c")}, want: [3]int{0, 0, 1}},
		"a free PV in one zone":         {objects: fx.Objects{set, fx.Class(fx.DefaultClass).WithDriver("kubernetes.io/no-provisioner"), fx.Disk("free", "b").AvailableVolume(), fx.Claim("data-kv-1"), fx.SpreadReplica("kv", 1), fx.Claim("data-kv-2")}},
		"a storage zone of two zones":   {objects: fx.Objects{set, inStorageZones("a", "a"), fx.Disk("data-kv-1").WithTerms(fx.In(cinder, "a"))}},
		"a storage zone of one zone":    {objects: fx.Objects{set, inStorageZones("x", "y"), fx.Disk("data-kv-1").WithTerms(fx.In(cinder, "y"))}, want: [3]int{0, 1, 0}},
		"an absent ordinal":             {objects: fx.Objects{set, disk(1, "b"), disk(2, "b")}, want: [3]int{0, 2, 0}},
		"a terminating ordinal":         {objects: fx.Objects{set, disk(1, "b"), fx.SpreadReplica("kv", 1).OnNode("b").Terminating()}, want: [3]int{0, 1, 0}},
		"an ordinal whose node is gone": {objects: fx.Objects{set, disk(1, "b"), fx.SpreadReplica("kv", 1).OnNode("gone")}, want: [3]int{0, 1, 0}},
		"an ordinal with two disks":     {objects: fx.Objects{twoDisks, disk(1, "b"), fx.Disk("logs-kv-1", "b")}, want: [3]int{0, 1, 0}},
		"left behind by a scale-down":   {objects: fx.Objects{set, disk(3, "a"), disk(4, "b"), fx.SpreadReplica("kv", 4).OnNode("b").Terminating()}},
		"ordinals that start later":     {objects: fx.Objects{from(2), disk(1, "a"), disk(4, "b"), disk(5, "c")}, want: [3]int{0, 1, 0}},
		"a claim being deleted":         {objects: fx.Objects{set, disk(1, "b").Terminating()}},
		"claims with a like name":       {objects: fx.Objects{set, fx.Disk("data-kv-01", "a"), fx.Disk("data-kv-x-1", "a")}},
		"another app's set":             {objects: fx.Objects{fx.StatefulSet(fx.Pod("web"), 3), fx.Disk("data-web-1", "a")}},
		"another namespace":             {objects: fx.Objects{running("p", "a").InNamespace("other")}},

		"replica-claims with no pods":    {objects: fx.Objects{fx.Disk("db-1", "a").Apply(picked), fx.Disk("wal-1", "a")}, pod: byClaims, want: [3]int{1, 0, 0}},
		"a claim and its pod count once": {objects: fx.Objects{fx.Disk("db-1", "a").Apply(picked), running("p", "a").WithClaims("db-1")}, pod: byClaims, want: [3]int{1, 0, 0}},
		"a claim that a join Job has":    {objects: fx.Objects{fx.Claim("db-1").Apply(picked), fx.Pod("join", "db-1").OnNode("b")}, pod: byClaims, want: [3]int{0, 1, 0}},
		"claims in place of ordinals":    {objects: fx.Objects{set, disk(1, "b").Apply(picked), disk(2, "c")}, pod: byClaims, want: [3]int{0, 1, 0}},
		"never the pod's own claim":      {objects: fx.Objects{fx.Disk("data-kv-0", "a", "b").Apply(picked), fx.SpreadReplica("kv", 0).OnNode("a")}, pod: byClaims},
	} {
		t.Run(name, func(t *testing.T) {
			pod := fx.SpreadReplica("kv", 0)
			if tc.pod != nil {
				tc.pod(pod)
			}
			view := fx.View(nodesIn(abc...), fx.Claim("data-kv-0"), pod, fx.All(tc.objects...))
			if got := countsOf(evaluate(t, view.View, pod.Stored(), nil, nil)); got != tc.want {
				t.Errorf("replicas in a, b and c are %v, want %v", got, tc.want)
			}
		})
	}
}

// Each case creates a workload's pods one by one, and puts each in the first zone with a node that takes it. Zone c is Unavailable.
func TestAnUnavailableZone(t *testing.T) {
	policy := func(word string) fx.PodEdit {
		return func(p *fx.PodBuilder) { p.WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, word) }
	}
	ofDeployment := func(p *fx.PodBuilder) { p.ControlledBy("ReplicaSet", "kv-rs") }
	unowned := func(pod *fx.PodBuilder) { pod.OwnerReferences = nil }
	diskless := func(pod *fx.PodBuilder) { pod.Spec.Volumes = nil }
	type edits = []fx.PodEdit
	for name, tc := range map[string]struct {
		replicas int32
		pod      edits
		objects  fx.Objects
		want     [2]int
	}{
		"FairShare of nine":              {replicas: 9, want: [2]int{3, 3}},
		"of three":                       {replicas: 3, want: [2]int{1, 1}},
		"of four":                        {replicas: 4, want: [2]int{2, 1}},
		"of eleven":                      {replicas: 11, want: [2]int{4, 4}},
		"of nine, with maxSkew 2":        {replicas: 9, pod: edits{func(pod *fx.PodBuilder) { pod.Spec.TopologySpreadConstraints[0].MaxSkew = 2 }}, want: [2]int{4, 3}},
		"of nine, by replica-claims":     {replicas: 9, pod: edits{func(p *fx.PodBuilder) { p.WithAnnotation(v1alpha1.AnnotationReplicaClaims, "app=kv") }}, want: [2]int{3, 3}},
		"of nine, one with a disk in c":  {replicas: 9, objects: fx.Objects{fx.Disk("data-kv-8", "c")}, want: [2]int{3, 3}},
		"of a Deployment":                {replicas: 6, pod: edits{ofDeployment}, objects: fx.Objects{fx.Deployment("kv", 6, intstr.FromInt32(0))}, want: [2]int{2, 2}},
		"with its surge":                 {replicas: 6, pod: edits{ofDeployment}, objects: fx.Objects{fx.Deployment("kv", 6, intstr.FromString("25%"))}, want: [2]int{3, 3}},
		"of an unknown size":             {replicas: 9, pod: edits{unowned}, want: [2]int{1, 1}},
		"no disk, and no node there":     {replicas: 9, pod: edits{unowned, diskless}, want: [2]int{5, 4}},
		"no disk, but a dead node there": {replicas: 9, pod: edits{diskless}, objects: fx.Objects{nodesIn("c")}, want: [2]int{3, 3}},
		"Wait":                           {replicas: 9, pod: edits{policy("Wait")}, want: [2]int{1, 1}},
		"Wait, with no disk":             {replicas: 9, pod: edits{policy("wait"), diskless}, want: [2]int{1, 1}},
		"Ignore":                         {replicas: 9, pod: edits{policy(" Ignore\n")}, want: [2]int{5, 4}},
		"FairShare, spelt otherwise":     {replicas: 9, pod: edits{policy("fair-share")}, want: [2]int{3, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			view := fx.View(nodesIn("a", "b"), fx.StatefulSet(fx.Pod("kv"), tc.replicas), fx.All(tc.objects...))
			var got [2]int
			for ordinal := range int(tc.replicas) {
				pod := fx.SpreadReplica("kv", ordinal).Apply(tc.pod...).Stored()
				claim := "data-" + pod.Name
				if view.Claims.Get(cluster.Key(fx.DefaultNamespace, claim)) != nil {
					continue
				}
				view.Put(pod, fx.Claim(claim).WithLabels(fx.Labels{"app": "kv"}).Stored())
				verdict := evaluate(t, view.View, pod, abc, abc[2:]).Constraints[0].Skew()
				if i := slices.IndexFunc(abc[:2], verdict.Allows); i >= 0 {
					got[i]++
					view.Put(fx.Flatten(fx.SpreadReplica("kv", ordinal).Apply(tc.pod...).OnNode(abc[i]), fx.Disk(claim, abc[i]).WithLabels(fx.Labels{"app": "kv"}))...)
				}
			}
			if got != tc.want {
				t.Errorf("replicas in a and b are %v, want %v", got, tc.want)
			}
		})
	}
}

func TestABadAnnotationHoldsOnlyAHardSpread(t *testing.T) {
	for want, edit := range map[string]fx.PodEdit{
		`when-zone-unavailable has the unknown value "Skip": use FairShare, Wait or Ignore`: func(p *fx.PodBuilder) { p.WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, "Skip") },
		`replica-claims has the value "app: kv", which is not a label selector`:             func(p *fx.PodBuilder) { p.WithAnnotation(v1alpha1.AnnotationReplicaClaims, "app: kv") },
		"replica-claims has 1025 bytes":                                                     func(p *fx.PodBuilder) { p.WithAnnotation(v1alpha1.AnnotationReplicaClaims, strings.Repeat("x", 1025)) },
	} {
		t.Run(want, func(t *testing.T) {
			view := fx.View(nodesIn("a"), running("p", "a")).View
			q := question(view, fx.Pod("new").WithSpread(fx.HardSpread("kv")).Apply(edit).Stored(), nil, nil)
			_, err := spread.NewCounter(view).Evaluate(q)
			fx.Says(t, "the error", fx.ErrorText(err), want)

			q.Action, q.Constraints[0].WhenUnsatisfiable = v1.ScheduleAnyway, v1.ScheduleAnyway
			if s, err := spread.NewCounter(view).Evaluate(q); err != nil || countsOf(s) != [3]int{1, 0, 0} {
				t.Errorf("ScheduleAnyway gives the error %v, or does not count the replica in a", err)
			}
		})
	}
}

func TestEvictingAReplicaThatReturnsFreesNothing(t *testing.T) {
	returning, leaving := fx.SpreadReplica("kv", 1).OnNode("a"), running("p", "a").WithClaims("own")
	view := fx.View(nodesIn(abc...), fx.StatefulSet(fx.Pod("kv"), 3), returning, fx.Disk("data-kv-1", "a"), leaving, fx.Disk("own", "a"))
	original := evaluate(t, view.View, fx.Pod("new").WithSpread(fx.HardSpread("kv")).Stored(), nil, nil)
	clone := original.Clone()
	clone.Evict(returning.Stored())
	clone.Evict(leaving.Stored())
	evicted := countsOf(clone)[0]
	clone.Add(returning.Stored(), view.Nodes.Get("a"))
	if got, want := [3]int{evicted, countsOf(clone)[0], countsOf(original)[0]}, [3]int{1, 1, 2}; got != want {
		t.Errorf("zone a has %v after the evictions, after a reprieve and in the original, want %v", got, want)
	}
}

func TestOnlyAPodThatCountsChangesASpread(t *testing.T) {
	sibling, stranger := running("p", "a").Stored(), fx.Pod("other").OnNode("a").Stored()
	view := fx.View(nodesIn(abc...), fx.Raw{sibling, stranger})
	s, node := evaluate(t, view.View, fx.Pod("new").WithSpread(fx.HardSpread("kv")).Stored(), nil, nil).Clone(), view.Nodes.Get("a")
	got := [4]bool{s.Evict(sibling), s.Add(sibling, node), s.Evict(stranger), s.Add(stranger, node)}
	if want := [4]bool{true, true, false, false}; got != want {
		t.Errorf("evicting and adding a sibling, then another pod, report %v, want %v", got, want)
	}
}

func BenchmarkEvaluate(b *testing.B) {
	for _, replicas := range []int{9, 500} {
		b.Run(fmt.Sprint(replicas, " replicas among 10000 pods"), func(b *testing.B) {
			view := fx.View(fx.Class(fx.DefaultClass), fx.StatefulSet(fx.Pod("kv"), int32(replicas+1)), fx.Claim("data-kv-0"),
				fx.Times(10000, "web", func(name string) fx.Fixture { return fx.Pod(name).WithLabels(fx.App("web")).OnNode("n0") }))
			for i := range 500 {
				view.Put(fx.BareNode(fmt.Sprint("n", i), abc[i%3]).Stored())
			}
			for i := range replicas {
				view.Put(fx.Flatten(fx.SpreadReplica("kv", i+1).OnNode(fmt.Sprint("n", i)), fx.Disk(fmt.Sprint("data-kv-", i+1), abc[i%3]))...)
			}
			pod := fx.SpreadReplica("kv", 0).Stored()
			for b.Loop() {
				evaluate(b, view.View, pod, abc, nil).Constraints[0].Skew()
			}
		})
	}
}
