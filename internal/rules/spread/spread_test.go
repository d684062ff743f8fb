package spread_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

var abc = []string{"a", "b", "c"}

// nodesIn bundles one node per zone, named after it.
func nodesIn(zones ...string) runtime.Object {
	objects := fx.Objects{fx.Class(fx.GP3)}
	for _, zone := range zones {
		objects = append(objects, fx.Node(zone, zone))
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

func running(name, node string, edits ...fx.PodEdit) *v1.Pod {
	return fx.Pod(name, append(edits, fx.App("kv"), fx.On(node))...)
}

func TestDomains(t *testing.T) {
	atLeast := func(n int32) fx.PodEdit {
		return fx.Spreads("kv", func(c *v1.TopologySpreadConstraint) { c.MinDomains = &n })
	}
	inAB := fx.Class(fx.GP3, fx.Allowing(fx.Zone, "a", "b"))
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
		"a disk fixes the pod":             {objects: fx.Objects{fx.Disk("data", fx.InZone("a"))}, offered: abc, spread: atLeast(5), want: "any zone"},
		"a regional disk does not":         {objects: fx.Objects{fx.Disk("data", fx.InZone("a", "c"))}, offered: abc, want: "zone c"},
		"a node makes its zone a domain": {
			objects: fx.Objects{fx.Pod("away", fx.App("kv"), fx.Mounts("far")), fx.Disk("far", fx.InZone("c"))}, spread: atLeast(3), want: "any zone but a, b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.spread == nil {
				tc.spread = fx.Spreads("kv")
			}
			view := fx.View(nodesIn("a", "b"), running("p", "a"), running("q", "b"), fx.Claim("data"), fx.All(tc.objects...))
			if got := evaluate(t, view.View, fx.Pod("new", fx.Mounts("data"), tc.spread), tc.offered, nil).Zones().String(); got != tc.want {
				t.Errorf("the spread allows %s, want %s", got, tc.want)
			}
		})
	}
}

const cinder = "topology.cinder.csi.openstack.org/zone"

// inStorageZones bundles the nodes a, b and c, with those values of Cinder's zone label.
func inStorageZones(values ...string) runtime.Object {
	var objects fx.Objects
	for i, value := range values {
		objects = append(objects, fx.Node(abc[i], abc[i], fx.NodeLabels(fx.Labels{cinder: value})))
	}
	return fx.All(objects...)
}

func TestOnlyADiskInOneZoneExemptsAPod(t *testing.T) {
	static := fx.Class(fx.GP3, fx.Provisioner("kubernetes.io/no-provisioner"))
	onA, inNova := fx.Reached(fx.In(fx.Host, "a")), fx.Reached(fx.In(cinder, "nova"))
	// Zone a has a replica, and b has none. Zone c has a group, and no node unless the case adds one.
	for name, tc := range map[string]struct {
		objects fx.Objects
		key     string
		allowsA bool
	}{
		"a bound local disk":                  {objects: fx.Objects{fx.Disk("data", onA)}, allowsA: true},
		"a disk being provisioned":            {objects: fx.Objects{fx.Claim("data", fx.SelectedNode("a"))}, allowsA: true},
		"a PV that names the claim":           {objects: fx.Objects{static, fx.Volume("data", onA, fx.Promised)}, allowsA: true},
		"a PV with only a zone label":         {objects: fx.Objects{fx.Disk("data", fx.DiskLabels(fx.Labels{fx.Zone: "a"}))}, allowsA: true},
		"free local PVs in one zone":          {objects: fx.Objects{static, fx.Volume("free", onA)}},
		"free zonal PVs in one zone":          {objects: fx.Objects{static, fx.Volume("free", fx.InZone("a"))}},
		"free PVs in all zones with a node":   {objects: fx.Objects{static, fx.Volume("free", onA), running("q", "b")}, allowsA: true},
		"a class of one zone":                 {objects: fx.Objects{fx.Class(fx.GP3, fx.Allowing(fx.Zone, "a"))}},
		"the same, and only a group is empty": {objects: fx.Objects{fx.Class(fx.GP3, fx.Allowing(fx.Zone, "a")), running("q", "b")}, allowsA: true},

		"a storage zone that spans zones":    {objects: fx.Objects{inStorageZones("nova", "nova"), fx.Disk("data", inNova)}},
		"a class in such a storage zone":     {objects: fx.Objects{inStorageZones("nova", "nova"), fx.Class(fx.GP3, fx.Allowing(cinder, "nova"))}},
		"one that is named after a zone":     {objects: fx.Objects{inStorageZones("a", "a"), fx.Disk("data", fx.Reached(fx.In(cinder, "a")))}},
		"one that spans only the full zones": {objects: fx.Objects{inStorageZones("nova", "other", "nova"), running("q", "c"), fx.Disk("data", inNova)}, allowsA: true},
		"a storage zone for each zone":       {objects: fx.Objects{inStorageZones("nova", "other"), fx.Disk("data", inNova)}, allowsA: true},
		"a constraint on the storage zone":   {objects: fx.Objects{inStorageZones("a", "a", "c"), fx.Disk("data", fx.Reached(fx.In(cinder, "a")))}, key: cinder, allowsA: true},
	} {
		t.Run(name, func(t *testing.T) {
			view := fx.View(nodesIn("a", "b"), running("p", "a"), fx.Claim("data"), fx.All(tc.objects...))
			pod := fx.Pod("new", fx.Mounts("data"), fx.Spreads("kv", func(c *v1.TopologySpreadConstraint) { c.TopologyKey = cmp.Or(tc.key, fx.Zone) }))
			if got := evaluate(t, view.View, pod, abc, nil).Zones(); got.Has("a") != tc.allowsA {
				t.Errorf("the spread allows %s; it should allow a: %t", got, tc.allowsA)
			}
		})
	}
}

func TestCounts(t *testing.T) {
	set := fx.StatefulSet("kv", 3)
	disk := func(ordinal int, zone string, edits ...fx.DiskEdit) runtime.Object {
		return fx.Disk(fmt.Sprint("data-kv-", ordinal), append(edits, fx.InZone(zone))...)
	}
	from := func(start int32) runtime.Object {
		return fx.StatefulSet("kv", 3, func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: start} })
	}
	twoDisks := fx.StatefulSet("kv", 3, func(s *appsv1.StatefulSet) {
		s.Spec.VolumeClaimTemplates = append(s.Spec.VolumeClaimTemplates, *fx.Claim("logs"))
	})
	picked, byClaims := fx.DiskLabels(fx.Labels{"cluster": "db"}), fx.Annotated(v1alpha1.AnnotationReplicaClaims, "cluster=db")
	// The pod is kv-0, with a new claim. Each zone has a node.
	for name, tc := range map[string]struct {
		objects fx.Objects
		pod     fx.PodEdit
		want    [3]int
	}{
		"a running replica":             {objects: fx.Objects{set, disk(1, "b"), fx.Replica("kv", 1, fx.On("b"))}, want: [3]int{0, 1, 0}},
		"a pending pod with a disk":     {objects: fx.Objects{disk(1, "b"), fx.Replica("kv", 1)}, want: [3]int{0, 1, 0}},
		"a pending pod with none":       {objects: fx.Objects{set, fx.Claim("data-kv-1"), fx.Replica("kv", 1)}},
		"one with a regional disk":      {objects: fx.Objects{set, fx.Disk("data-kv-1", fx.InZone("a", "b")), fx.Replica("kv", 1)}},
		"a disk being provisioned":      {objects: fx.Objects{set, fx.Claim("data-kv-1", fx.SelectedNode("c"))}, want: [3]int{0, 0, 1}},
		"a free PV in one zone":         {objects: fx.Objects{set, fx.Class(fx.GP3, fx.Provisioner("kubernetes.io/no-provisioner")), fx.Volume("free", fx.InZone("b")), fx.Claim("data-kv-1"), fx.Replica("kv", 1), fx.Claim("data-kv-2")}},
		"a storage zone of two zones":   {objects: fx.Objects{set, inStorageZones("a", "a"), fx.Disk("data-kv-1", fx.Reached(fx.In(cinder, "a")))}},
		"a storage zone of one zone":    {objects: fx.Objects{set, inStorageZones("x", "y"), fx.Disk("data-kv-1", fx.Reached(fx.In(cinder, "y")))}, want: [3]int{0, 1, 0}},
		"an absent ordinal":             {objects: fx.Objects{set, disk(1, "b"), disk(2, "b")}, want: [3]int{0, 2, 0}},
		"a terminating ordinal":         {objects: fx.Objects{set, disk(1, "b"), fx.Replica("kv", 1, fx.On("b"), fx.Terminating)}, want: [3]int{0, 1, 0}},
		"an ordinal whose node is gone": {objects: fx.Objects{set, disk(1, "b"), fx.Replica("kv", 1, fx.On("gone"))}, want: [3]int{0, 1, 0}},
		"an ordinal with two disks":     {objects: fx.Objects{twoDisks, disk(1, "b"), fx.Disk("logs-kv-1", fx.InZone("b"))}, want: [3]int{0, 1, 0}},
		"left behind by a scale-down":   {objects: fx.Objects{set, disk(3, "a"), disk(4, "b"), fx.Replica("kv", 4, fx.On("b"), fx.Terminating)}},
		"ordinals that start later":     {objects: fx.Objects{from(2), disk(1, "a"), disk(4, "b"), disk(5, "c")}, want: [3]int{0, 1, 0}},
		"a claim being deleted":         {objects: fx.Objects{set, disk(1, "b", fx.Deleting)}},
		"claims with a like name":       {objects: fx.Objects{set, fx.Disk("data-kv-01", fx.InZone("a")), fx.Disk("data-kv-x-1", fx.InZone("a"))}},
		"another app's set":             {objects: fx.Objects{fx.StatefulSet("web", 3), fx.Disk("data-web-1", fx.InZone("a"))}},
		"another namespace":             {objects: fx.Objects{running("p", "a", fx.OfTeam("other"))}},

		"replica-claims with no pods":    {objects: fx.Objects{fx.Disk("db-1", picked, fx.InZone("a")), fx.Disk("wal-1", fx.InZone("a"))}, pod: byClaims, want: [3]int{1, 0, 0}},
		"a claim and its pod count once": {objects: fx.Objects{fx.Disk("db-1", picked, fx.InZone("a")), running("p", "a", fx.Mounts("db-1"))}, pod: byClaims, want: [3]int{1, 0, 0}},
		"a claim that a join Job has":    {objects: fx.Objects{fx.Claim("db-1", picked), fx.Pod("join", fx.On("b"), fx.Mounts("db-1"))}, pod: byClaims, want: [3]int{0, 1, 0}},
		"claims in place of ordinals":    {objects: fx.Objects{set, disk(1, "b", picked), disk(2, "c")}, pod: byClaims, want: [3]int{0, 1, 0}},
		"never the pod's own claim":      {objects: fx.Objects{fx.Disk("data-kv-0", picked, fx.InZone("a", "b")), fx.Replica("kv", 0, fx.On("a"))}, pod: byClaims},
	} {
		t.Run(name, func(t *testing.T) {
			pod := fx.Replica("kv", 0)
			if tc.pod != nil {
				tc.pod(pod)
			}
			view := fx.View(nodesIn(abc...), fx.Claim("data-kv-0"), pod, fx.All(tc.objects...))
			if got := countsOf(evaluate(t, view.View, pod, nil, nil)); got != tc.want {
				t.Errorf("replicas in a, b and c are %v, want %v", got, tc.want)
			}
		})
	}
}

// Each case creates a workload's pods one by one, and puts each in the first zone with a node that takes it. Zone c is Unavailable.
func TestAnUnavailableZone(t *testing.T) {
	policy := func(word string) fx.PodEdit { return fx.Annotated(v1alpha1.AnnotationWhenZoneUnavailable, word) }
	ofDeployment := fx.ControlledBy("ReplicaSet", "kv-rs")
	unowned := func(pod *v1.Pod) { pod.OwnerReferences = nil }
	diskless := func(pod *v1.Pod) { pod.Spec.Volumes = nil }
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
		"of nine, with maxSkew 2":        {replicas: 9, pod: edits{func(pod *v1.Pod) { pod.Spec.TopologySpreadConstraints[0].MaxSkew = 2 }}, want: [2]int{4, 3}},
		"of nine, by replica-claims":     {replicas: 9, pod: edits{fx.Annotated(v1alpha1.AnnotationReplicaClaims, "app=kv")}, want: [2]int{3, 3}},
		"of nine, one with a disk in c":  {replicas: 9, objects: fx.Objects{fx.Disk("data-kv-8", fx.InZone("c"))}, want: [2]int{3, 3}},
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
			view := fx.View(nodesIn("a", "b"), fx.StatefulSet("kv", tc.replicas), fx.All(tc.objects...))
			var got [2]int
			for ordinal := range int(tc.replicas) {
				pod := fx.Replica("kv", ordinal, tc.pod...)
				claim := "data-" + pod.Name
				if view.Claims.Get(cluster.Key(fx.Namespace, claim)) != nil {
					continue
				}
				view.Put(pod, fx.Claim(claim, fx.DiskLabels(fx.Labels{"app": "kv"})))
				verdict := evaluate(t, view.View, pod, abc, abc[2:]).Constraints[0].Skew()
				if i := slices.IndexFunc(abc[:2], verdict.Allows); i >= 0 {
					got[i]++
					view.Put(fx.Flatten(fx.Replica("kv", ordinal, append(tc.pod, fx.On(abc[i]))...), fx.Disk(claim, fx.InZone(abc[i]), fx.DiskLabels(fx.Labels{"app": "kv"})))...)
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
		`when-zone-unavailable has the unknown value "Skip": use FairShare, Wait or Ignore`: fx.Annotated(v1alpha1.AnnotationWhenZoneUnavailable, "Skip"),
		`replica-claims has the value "app: kv", which is not a label selector`:             fx.Annotated(v1alpha1.AnnotationReplicaClaims, "app: kv"),
		"replica-claims has 1025 bytes":                                                     fx.Annotated(v1alpha1.AnnotationReplicaClaims, strings.Repeat("x", 1025)),
	} {
		t.Run(want, func(t *testing.T) {
			view := fx.View(nodesIn("a"), running("p", "a")).View
			q := question(view, fx.Pod("new", fx.Spreads("kv"), edit), nil, nil)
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
	returning, leaving := fx.Replica("kv", 1, fx.On("a")), running("p", "a", fx.Mounts("own"))
	view := fx.View(nodesIn(abc...), fx.StatefulSet("kv", 3), returning, fx.Disk("data-kv-1", fx.InZone("a")), leaving, fx.Disk("own", fx.InZone("a")))
	original := evaluate(t, view.View, fx.Pod("new", fx.Spreads("kv")), nil, nil)
	clone := original.Clone()
	clone.Evict(returning)
	clone.Evict(leaving)
	evicted := countsOf(clone)[0]
	clone.Add(returning, view.Nodes.Get("a"))
	if got, want := [3]int{evicted, countsOf(clone)[0], countsOf(original)[0]}, [3]int{1, 1, 2}; got != want {
		t.Errorf("zone a has %v after the evictions, after a reprieve and in the original, want %v", got, want)
	}
}

func BenchmarkEvaluate(b *testing.B) {
	for _, replicas := range []int{9, 500} {
		b.Run(fmt.Sprint(replicas, " replicas among 10000 pods"), func(b *testing.B) {
			view := fx.View(fx.Class(fx.GP3), fx.StatefulSet("kv", int32(replicas+1)), fx.Claim("data-kv-0"),
				fx.Times(10000, "web", func(name string) runtime.Object { return fx.Pod(name, fx.App("web"), fx.On("n0")) }))
			for i := range 500 {
				view.Put(fx.Node(fmt.Sprint("n", i), abc[i%3]))
			}
			for i := range replicas {
				view.Put(fx.Flatten(fx.Replica("kv", i+1, fx.On(fmt.Sprint("n", i))), fx.Disk(fmt.Sprint("data-kv-", i+1), fx.InZone(abc[i%3])))...)
			}
			pod := fx.Replica("kv", 0)
			for b.Loop() {
				evaluate(b, view.View, pod, abc, nil).Constraints[0].Skew()
			}
		})
	}
}
