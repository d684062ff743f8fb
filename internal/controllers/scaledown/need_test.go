package scaledown

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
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
	if pod.Spec.SchedulerName != v1alpha1.SchedulerName {
		return simulator.Profile{}, false
	}
	return simulator.FullProfile(), true
}

func group(zones []string, edits ...fx.GroupEdit) *fx.GroupBuilder {
	return fx.Group("db", zones...).Apply(edits...).WithLabels(inPool)
}

// member is a node of the group, in the zone that is the first letter of its name.
func member(name string, edits ...fx.NodeEdit) *fx.NodeBuilder {
	return fx.BareNode(name, name[:1]).Apply(edits...).WithLabels(inPool)
}

func members(names ...string) fx.Fixture {
	var nodes fx.Objects
	for _, name := range names {
		nodes = append(nodes, member(name))
	}
	return fx.All(nodes...)
}

func markedByAnother(node *fx.NodeBuilder) { node.WithAnnotation(clusterAutoscalerMark, "true") }

func markedByUs(node *fx.NodeBuilder) {
	node.WithAnnotation(clusterAutoscalerMark, "true").WithAnnotation(v1alpha1.AnnotationScaleDownMark, clusterAutoscalerMark)
}

// running is a pod that an autoscaler may evict.
func running(name, node string, edits ...fx.PodEdit) *fx.PodBuilder {
	return fx.Pod(name).OnNode(node).ControlledBy("ReplicaSet", "rs").Apply(edits...)
}

// withDisk is such a pod with a disk in its node's zone.
func withDisk(name, node string, gi int, edits ...fx.PodEdit) fx.Fixture {
	return fx.All(fx.Disk(name, node[:1]).WithSize(fmt.Sprint(gi, "Gi")), running(name, node, edits...).WithClaims(name))
}

func byteCap(gi int) *fx.LimitBuilder {
	return fx.Limit("bytes").WithMaxBytes(fmt.Sprint(gi, "Gi"))
}

func cpu(cores int) fx.PodEdit {
	return func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, fmt.Sprint(cores)) }
}

func clusterOf(view cluster.Static) *simulator.Cluster {
	return simulator.NewCluster(view.View, groups.NewRegistry(view.View), limits.NewLedger(view.View, clock.RealClock{}))
}

func TestNeededNodes(t *testing.T) {
	karpenter := func(g *fx.GroupBuilder) { g.Spec.ScaleUp.Method = v1alpha1.MethodKarpenter }
	exclusive := func(g *fx.GroupBuilder) { g.Spec.ScaleUp.NamespaceSelector = fx.Selector(fx.Labels{"tier": "gold"}) }
	web := func(name, node string, edits ...func(*v1.TopologySpreadConstraint)) fx.Fixture {
		return running(name, node).WithSpread(fx.HardSpread("web", edits...))
	}
	spreads := func(p *fx.PodBuilder) { p.WithSpread(fx.HardSpread("web")) }
	skewOf2 := func(c *v1.TopologySpreadConstraint) { c.MaxSkew = 2 }
	twoDomains := func(c *v1.TopologySpreadConstraint) { c.MinDomains = new(int32(2)) }
	old := func(n *fx.NodeBuilder) { n.Aged(48 * time.Hour) }
	cordoned := func(node *fx.NodeBuilder) { node.Spec.Unschedulable = true }
	elsewhere := func(pod *fx.PodBuilder) { pod.ScheduledBy("other") }
	// A node attaches 30Gi, so that a1 and a2 are full.
	full := fx.All(byteCap(30), members("a1", "a2"), withDisk("p", "a1", 30), withDisk("q", "a2", 30))
	// The pod on a1 is replaced by one that may order. No other may.
	gold := fx.All(group(ab, exclusive), fx.Namespace("gold", fx.Labels{"tier": "gold"}), running("p", "gone"),
		fx.Disk("rich", "a").WithSize("30Gi").InNamespace("gold"), running("p", "a1").InNamespace("gold").WithClaims("rich"))
	urgent := func(pod *fx.PodBuilder) { pod.WithPriorityValue(1000) }
	patient := func(pod *fx.PodBuilder) { pod.Spec.PreemptionPolicy = new(v1.PreemptNever) }
	spread := fx.All(members("a1", "b1"), web("w0", "a1"), web("w1", "b1"))
	costly := fx.Class(fx.DefaultClass).WithNodeResources("[{name: memory, quantity: 20Gi}]")
	lacking := fx.All(fx.Driver(fx.EBS), members("a1", "a2"), fx.Slots("a1", 9), withDisk("p", "a1", 1))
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
		"beside one in keepZones":           {fx.Objects{full, members("a0"), group(ab, func(g *fx.GroupBuilder) { g.Spec.KeepZones = ab })}, "a1"},
		"beside one in no group":            {fx.Objects{full, fx.BareNode("x", "a")}, "a1 a2"},
		"beside such a one that stays":      {fx.Objects{full, fx.BareNode("x", "a").Apply(markedByAnother)}, "a1"},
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
		"an expendable pod takes no room":           {fx.Objects{full, member("a3", markedByAnother), running("filler", "a3", cpu(8)).WithPriorityValue(-11)}, "a1"},
		"and earns no mark":                         {fx.Objects{full, withDisk("q", "a2", 30, func(p *fx.PodBuilder) { p.WithPriorityValue(-11) })}, ""},
		"nor does another scheduler's":              {fx.Objects{full, withDisk("q", "a2", 30, elsewhere)}, "a1"},
		"the namespace may not order":               {fx.Objects{full, spread, group(ab, exclusive)}, ""},
		"it would preempt a pod that may":           {fx.Objects{full, gold, withDisk("q", "a2", 30, urgent)}, "a1 a2"},
		"which is not on the first full node":       {fx.Objects{full, gold, members("a0"), withDisk("r", "a0", 30, urgent, elsewhere), withDisk("q", "a2", 30, urgent)}, "a1 a2"},
		"nor on the last":                           {fx.Objects{full, gold, members("a3"), withDisk("r", "a3", 30, urgent, elsewhere), withDisk("q", "a2", 30, urgent)}, "a1 a2"},
		"it preempts nobody":                        {fx.Objects{full, gold, withDisk("q", "a2", 30, urgent, patient)}, "a1"},
		"it has no higher priority":                 {fx.Objects{full, gold}, "a1"},
		"the zone is disabled":                      {fx.Objects{full, group(ab).WithDisabledZones("a")}, ""},

		"costs that bind":              {fx.Objects{costly, members("a1", "a2"), withDisk("p", "a1", 1), withDisk("q", "a2", 1)}, "a1 a2"},
		"costs on a lone node":         {fx.Objects{costly, members("a1"), withDisk("p", "a1", 1)}, ""},
		"which Karpenter would shrink": {fx.Objects{costly, members("a1"), withDisk("p", "a1", 1), group(ab, karpenter)}, "a1"},
		"a node without the driver":    {fx.Objects{lacking}, "a1"},
		"that has just joined":         {fx.Objects{lacking, member("a2").Aged(time.Minute)}, "a1"},

		"a spread over two zones":      {fx.Objects{spread}, "a1 b1"},
		"beside an empty node there":   {fx.Objects{spread, members("b0")}, "a1 b1"},
		"one node for each zone":       {fx.Objects{spread, members("a2", "b2"), web("w2", "a2"), web("w3", "b2"), running("x", "a1", cpu(5)), running("y", "a2", cpu(5))}, "a1 b1"},
		"a zone has a node that stays": {fx.Objects{spread, member("b2", markedByAnother)}, "a1"},
		"a single replica":             {fx.Objects{members("a1", "b1"), web("w1", "b1")}, ""},
		"minDomains shows the need":    {fx.Objects{spread, web("w0", "a1", twoDomains), web("w1", "b1", twoDomains)}, ""},
		"Karpenter knows its zones":    {fx.Objects{spread, group(ab, karpenter)}, ""},
		"replicas with disks":          {fx.Objects{members("a1", "b1"), withDisk("p", "a1", 1, spreads), withDisk("q", "b1", 1, spreads)}, ""},
		"an empty zone holds the replicas": {fx.Objects{
			group(abc), member("a0", markedByAnother).WithResource(v1.ResourcePods, "1"), member("b0", markedByAnother), members("a1"),
			web("w0", "a0", skewOf2), web("w1", "a1", skewOf2), web("w2", "b0", skewOf2), web("w3", "b0", skewOf2),
		}, "a1"},
		"a replica is away": {fx.Objects{
			group(ab, karpenter), members("a1"), member("b1", markedByAnother), web("w0", "a1"),
			fx.Disk("far", "b"), fx.Pod("away", "far").WithLabels(fx.App("web")),
		}, "a1"},
	} {
		t.Run(name, func(t *testing.T) {
			m := clusterOf(fx.View(fx.Class(fx.DefaultClass), group(ab), fx.All(tc.objects...))).Model(fx.Now)
			needed := neededNodes(m, profileOf, keepersOf(m))
			if got := strings.Join(slices.Sorted(maps.Keys(needed)), " "); got != tc.want {
				t.Errorf("the needed nodes are %q, want %q: %q", got, tc.want, needed)
			}
		})
	}
}
