package scaledown

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

var (
	ab, abc = []string{"a", "b"}, []string{"a", "b", "c"}
	inPool  = fx.Labels{"pool": "db"}
)

func profileOf(pod *v1.Pod) (simulator.Profile, bool) {
	if pod.Spec.SchedulerName != "" {
		return simulator.Profile{}, false
	}
	return simulator.FullProfile(), true
}

func group(zones []string, edits ...fx.GroupEdit) runtime.Object {
	return fx.Group("db", zones, append(edits, fx.GroupLabels(inPool))...)
}

// member is a node of the group, in the zone that is the first letter of its name.
func member(name string, edits ...fx.NodeEdit) *v1.Node {
	return fx.Node(name, name[:1], append(edits, fx.NodeLabels(inPool))...)
}

func members(names ...string) runtime.Object {
	var nodes fx.Objects
	for _, name := range names {
		nodes = append(nodes, member(name))
	}
	return fx.All(nodes...)
}

func markedByAnother(node *v1.Node) { node.Annotations[clusterAutoscalerMark] = "true" }

func markedByUs(node *v1.Node) {
	node.Annotations[clusterAutoscalerMark], node.Annotations[v1alpha1.AnnotationScaleDownMark] = "true", clusterAutoscalerMark
}

// running is a pod that an autoscaler may evict.
func running(name, node string, edits ...fx.PodEdit) *v1.Pod {
	return fx.Pod(name, append([]fx.PodEdit{fx.On(node), fx.ControlledBy("ReplicaSet", "rs")}, edits...)...)
}

// withDisk is such a pod with a disk in its node's zone.
func withDisk(name, node string, gi int, edits ...fx.PodEdit) runtime.Object {
	return fx.All(fx.Disk(name, fx.InZone(node[:1]), fx.Sized(fmt.Sprint(gi, "Gi"))), running(name, node, append(edits, fx.Mounts(name))...))
}

func byteCap(gi int) runtime.Object {
	return fx.Limit("bytes", v1alpha1.VolumeLimitSpec{MaxBytes: fx.Quantity(fmt.Sprint(gi, "Gi"))})
}

func cpu(cores int) fx.PodEdit { return fx.Requests(v1.ResourceCPU, fmt.Sprint(cores)) }

func clusterOf(view cluster.Static) *simulator.Cluster {
	return simulator.NewCluster(view.View, groups.NewRegistry(view.View), limits.NewLedger(view.View, clock.RealClock{}))
}

func TestNeededNodes(t *testing.T) {
	karpenter := func(g *v1alpha1.NodeGroup) { g.Spec.ScaleUp.Method = v1alpha1.MethodKarpenter }
	exclusive := func(g *v1alpha1.NodeGroup) { g.Spec.ScaleUp.NamespaceSelector = fx.Selector(fx.Labels{"tier": "gold"}) }
	web := func(name, node string, edits ...func(*v1.TopologySpreadConstraint)) runtime.Object {
		return running(name, node, fx.Spreads("web", edits...))
	}
	skewOf2 := func(c *v1.TopologySpreadConstraint) { c.MaxSkew = 2 }
	twoDomains := func(c *v1.TopologySpreadConstraint) { c.MinDomains = new(int32(2)) }
	old := fx.Aged(48 * time.Hour)
	cordoned := func(node *v1.Node) { node.Spec.Unschedulable = true }
	elsewhere := func(pod *v1.Pod) { pod.Spec.SchedulerName = "other" }
	// A node attaches 30Gi, so that a1 and a2 are full.
	full := fx.All(byteCap(30), members("a1", "a2"), withDisk("p", "a1", 30), withDisk("q", "a2", 30))
	spread := fx.All(members("a1", "b1"), web("w0", "a1"), web("w1", "b1"))
	costly := fx.Class(fx.GP3, fx.Costing("[{name: memory, quantity: 20Gi}]"))
	lacking := fx.All(fx.Driver(fx.EBS, false), members("a1", "a2"), fx.Slots("a1", 9), withDisk("p", "a1", 1))
	for name, tc := range map[string]struct {
		objects fx.Objects
		want    string
	}{
		"stock sees a disk's zone":          {fx.Objects{byteCap(30), members("a1", "b1"), withDisk("p", "a1", 30), withDisk("q", "b1", 30)}, ""},
		"stock sees cpu":                    {fx.Objects{byteCap(30), members("a1", "a2"), withDisk("p", "a1", 30, cpu(5)), withDisk("q", "a2", 30, cpu(5))}, ""},
		"stock sees slots":                  {fx.Objects{byteCap(99), members("a1", "a2"), fx.Slots("a1", 1), fx.Slots("a2", 1), withDisk("p", "a1", 1), withDisk("q", "a2", 1)}, ""},
		"a limit that does not bind":        {fx.Objects{full, byteCap(60)}, ""},
		"a limit that binds":                {fx.Objects{full}, "a1 a2"},
		"also under Karpenter":              {fx.Objects{full, group(ab, karpenter)}, "a1 a2"},
		"beside an empty node":              {fx.Objects{full, members("a3")}, "a1 a2"},
		"beside one that stays":             {fx.Objects{full, member("a3", markedByAnother)}, "a1"},
		"beside one in keepZones":           {fx.Objects{full, members("a0"), group(ab, func(g *v1alpha1.NodeGroup) { g.Spec.KeepZones = ab })}, "a1"},
		"beside one in no group":            {fx.Objects{full, fx.Node("x", "a")}, "a1 a2"},
		"beside such a one that stays":      {fx.Objects{full, fx.Node("x", "a", markedByAnother)}, "a1"},
		"beside a cordoned one":             {fx.Objects{full, member("a3", markedByAnother, cordoned)}, "a1 a2"},
		"the node that would receive a pod": {fx.Objects{full, members("a3"), running("big", "a3", cpu(5))}, "a1 a3"},
		"four half-full nodes": {fx.Objects{
			byteCap(30), members("a1", "a2", "a3", "a4"), withDisk("p", "a1", 15), withDisk("q", "a2", 15), withDisk("r", "a3", 15), withDisk("s", "a4", 15),
		}, "a1 a2"},
		"the oldest nodes stay": {fx.Objects{
			byteCap(30), members("a1", "a2"), member("a3", old), member("a4", old),
			withDisk("p", "a1", 15), withDisk("q", "a2", 15), withDisk("r", "a3", 15), withDisk("s", "a4", 15),
		}, "a3 a4"},
		"a draining node's pod takes the last room": {fx.Objects{full, member("a3", markedByAnother), member("a4", cordoned), withDisk("r", "a4", 30)}, "a1 a2"},
		"an expendable pod takes no room":           {fx.Objects{full, member("a3", markedByAnother), running("filler", "a3", cpu(8), fx.Priority(-11))}, "a1"},
		"and earns no mark":                         {fx.Objects{full, withDisk("q", "a2", 30, fx.Priority(-11))}, ""},
		"nor does another scheduler's":              {fx.Objects{full, withDisk("q", "a2", 30, elsewhere)}, "a1"},
		"the namespace may not order":               {fx.Objects{full, spread, group(ab, exclusive)}, ""},
		"the zone is disabled":                      {fx.Objects{full, group(ab, fx.Disabled("a"))}, ""},

		"costs that bind":              {fx.Objects{costly, members("a1", "a2"), withDisk("p", "a1", 1), withDisk("q", "a2", 1)}, "a1 a2"},
		"costs on a lone node":         {fx.Objects{costly, members("a1"), withDisk("p", "a1", 1)}, ""},
		"which Karpenter would shrink": {fx.Objects{costly, members("a1"), withDisk("p", "a1", 1), group(ab, karpenter)}, "a1"},
		"a node without the driver":    {fx.Objects{lacking}, "a1"},
		"that has just joined":         {fx.Objects{lacking, member("a2", fx.Aged(time.Minute))}, ""},

		"a spread over two zones":      {fx.Objects{spread}, "a1 b1"},
		"beside an empty node there":   {fx.Objects{spread, members("b0")}, "a1 b1"},
		"one node for each zone":       {fx.Objects{spread, members("a2", "b2"), web("w2", "a2"), web("w3", "b2"), running("x", "a1", cpu(5)), running("y", "a2", cpu(5))}, "a1 b1"},
		"a zone has a node that stays": {fx.Objects{spread, member("b2", markedByAnother)}, "a1"},
		"a single replica":             {fx.Objects{members("a1", "b1"), web("w1", "b1")}, ""},
		"minDomains shows the need":    {fx.Objects{spread, web("w0", "a1", twoDomains), web("w1", "b1", twoDomains)}, ""},
		"Karpenter knows its zones":    {fx.Objects{spread, group(ab, karpenter)}, ""},
		"replicas with disks":          {fx.Objects{members("a1", "b1"), withDisk("p", "a1", 1, fx.Spreads("web")), withDisk("q", "b1", 1, fx.Spreads("web"))}, ""},
		"an empty zone holds the replicas": {fx.Objects{
			group(abc), member("a0", markedByAnother, fx.Has(v1.ResourcePods, "1")), member("b0", markedByAnother), members("a1"),
			web("w0", "a0", skewOf2), web("w1", "a1", skewOf2), web("w2", "b0", skewOf2), web("w3", "b0", skewOf2),
		}, "a1"},
		"a replica is away": {fx.Objects{
			group(ab, karpenter), members("a1"), member("b1", markedByAnother), web("w0", "a1"),
			fx.Disk("far", fx.InZone("b")), fx.Pod("away", fx.App("web"), fx.Mounts("far")),
		}, "a1"},
	} {
		t.Run(name, func(t *testing.T) {
			m := clusterOf(fx.View(fx.Class(fx.GP3), group(ab), fx.All(tc.objects...))).Model(fx.Now)
			needed := neededNodes(m, profileOf, keepersOf(m))
			if got := strings.Join(slices.Sorted(maps.Keys(needed)), " "); got != tc.want {
				t.Errorf("the needed nodes are %q, want %q: %q", got, tc.want, needed)
			}
		})
	}
}

func BenchmarkNeededNodes(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, " nodes with 20 pods each"), func(b *testing.B) {
			view := fx.View(fx.Class(fx.GP3), group(abc), byteCap(100))
			for i := range nodes {
				name := fmt.Sprint(abc[i%3], i)
				view.Put(member(name), fx.Slots(name, 25))
				for j := range 20 {
					pod, team := fmt.Sprint(name, "-", j), fx.OfTeam(fmt.Sprint("team-", i/60))
					switch size := fx.Requests(v1.ResourceCPU, fmt.Sprint(100+(i+j)%10*30, "m")); {
					case j < 4:
						view.Put(fx.Flatten(withDisk(pod, name, 10+j, size))...)
					case j < 8:
						view.Put(running(pod, name, size, team, fx.Spreads(fmt.Sprint("web-", i/30, "-", j))))
					default:
						view.Put(running(pod, name, size, team))
					}
				}
			}
			c := clusterOf(view)
			for b.Loop() {
				b.ReportMetric(float64(len(neededNodes(c.Model(fx.Now), profileOf, nil))), "marks")
			}
		})
	}
}
