package property

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

var spreadKeys = []string{fx.ZoneKey, beta, fx.HostKey, rack}

// drawReplicas may give copies of the pod that all run on one node. Pods that are placed at random seldom pass a maxSkew.
func drawReplicas(t *rapid.T, pod *fx.PodBuilder, nodes []*fx.NodeBuilder, edits ...fx.PodEdit) fx.Fixture {
	node := pick(t, "replicas' node", nodeNames(nodes)...)
	return fx.Times(pick(t, "replicas", 4, 3, 2, 0), "replica", func(name string) fx.Fixture { return fx.Pod(name).WithLabels(pod.Labels).OnNode(node).Apply(edits...) })
}

// drawSpread sets a stage with no NodeGroup and no volume, and gives a pod that waits on it.
func drawSpread(t *rapid.T, constraints ...[]v1.TopologySpreadConstraint) (*stage.Stage, *v1.Pod) {
	nodes := drawNodes(t)
	if oneIn(t, 5, "two nodes have one hostname") {
		nodes[0].Labels[fx.HostKey] = nodes[len(nodes)-1].Name
	}
	pod := fx.Pod("new").WithLabels(drawLabels(t)).ControlledBy("ReplicaSet", "web-rs")
	pod.Spec.TopologySpreadConstraints = slices.Concat(constraints...)
	drawChoice(t, pod, fx.ZoneKey, rack)
	return stage.New(bundle(nodes), bundle(drawPods(t, nodes)), drawReplicas(t, pod, nodes), pod, fx.Deployment("web", 3, intstr.FromInt32(1))), pod.Stored()
}

// sameVerdict compares the codes too, but for a node that fails in two ways: there, stock's depends on the order of the constraints.
// It reports whether stock refuses the node for its skew.
func sameVerdict(t *rapid.T, stock, ours *stage.Cycle, node fwk.NodeInfo) bool {
	want, got := stock.Filter(node), ours.Filter(node)
	lacksKey := slices.ContainsFunc(spreadKeys, func(key string) bool { _, has := node.Node().Labels[key]; return !has })
	if want.Code() != got.Code() && (!lacksKey || want.Code() != fwk.Unschedulable || got.Code() != fwk.UnschedulableAndUnresolvable) {
		t.Fatalf("node %s: stock says %v, we say %v", node.Node().Name, want, got)
	}
	return want.Code() == fwk.Unschedulable
}

func TestZoneSpreadFiltersAsStock(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		var soft []v1.TopologySpreadConstraint
		if oneIn(t, 3, "also soft") {
			soft = drawConstraints(t, v1.ScheduleAnyway, spreadKeys...)
		}
		s, pod := drawSpread(t, soft, drawConstraints(t, v1.DoNotSchedule, spreadKeys...))
		stock, ours := s.Profile(names.PodTopologySpread).Start(pod), s.Profile(v1alpha1.PluginZoneSpread).Start(pod)
		for _, node := range s.Nodes() {
			reached = sameVerdict(t, stock, ours, node) || reached
		}
		return reached
	})
}

func TestZoneSpreadPreemptsAsStock(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		// Stock's AddPod and RemovePod count for an empty selector, and count terminating pods,
		// though its PreFilter does neither. We keep to PreFilter's rule, so both are left out here.
		constraints := drawConstraints(t, v1.DoNotSchedule, spreadKeys...)
		for i, c := range constraints {
			if c.LabelSelector != nil && c.LabelSelector.Size() == 0 {
				constraints[i].LabelSelector = fx.AppSelector("web")
			}
		}
		s, pod := drawSpread(t, constraints)
		stock, ours := s.Profile(names.PodTopologySpread).Start(pod), s.Profile(v1alpha1.PluginZoneSpread).Start(pod)
		for _, node := range s.Nodes() {
			forks, copies := []*stage.Cycle{stock.Fork(), ours.Fork()}, []fwk.NodeInfo{node.Snapshot(), node.Snapshot()}
			both := func(on []*stage.Cycle, nodes []fwk.NodeInfo, change func(*stage.Cycle, *v1.Pod, fwk.NodeInfo) error, other *v1.Pod) {
				for i := range on {
					must(t, change(on[i], other, nodes[i]))
				}
				reached = sameVerdict(t, on[0], on[1], nodes[0]) || reached
			}
			var victims []*v1.Pod
			for _, info := range node.GetPods() {
				if victim := info.GetPod(); victim.DeletionTimestamp == nil {
					victims = append(victims, victim)
				}
			}
			slices.SortFunc(victims, byName)
			for _, victim := range victims {
				both(forks, copies, (*stage.Cycle).Evict, victim)
			}
			for _, victim := range victims {
				// The framework adds nominated pods to a clone of the clone, and goes on with the first.
				nominee := fx.Pod("nominee").WithLabels(drawLabels(t)).Stored()
				both([]*stage.Cycle{forks[0].Fork(), forks[1].Fork()}, []fwk.NodeInfo{copies[0].Snapshot(), copies[1].Snapshot()}, (*stage.Cycle).Admit, nominee)
				if oneIn(t, 2, "reprieved") {
					both(forks, copies, (*stage.Cycle).Admit, victim)
				}
			}
		}
		for _, node := range s.Nodes() {
			sameVerdict(t, stock, ours, node)
		}
		return reached
	})
}

// The framework never looks at a node that PreFilter left out, not even to preempt.
func TestZoneSpreadSkipsOnlyHopelessNodes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		nodes := drawNodes(t)
		others := drawPods(t, nodes)
		for _, other := range others {
			other.WithPriorityValue(pick[int32](t, "priority", 1, 1, 1, 2, 0))
		}
		// Only a long list is worth making.
		model := drawNode(t, "model")
		if !oneIn(t, 4, "twins anywhere") {
			model.Labels[fx.ZoneKey] = "empty"
		}
		twins := fx.Times(100, "twin", func(name string) fx.Fixture {
			twin := model.DeepCopy()
			twin.Name, twin.Labels[fx.HostKey] = name, name
			return fx.Raw{twin}
		})
		pod := fx.Pod("new").WithLabels(drawLabels(t)).WithPriorityValue(1)
		// Only a constraint on zones that counts the replicas skips nodes, so most cases get one.
		constraints := drawConstraints(t, v1.DoNotSchedule, spreadKeys...)
		if !oneIn(t, 5, "any constraints") {
			zonal := drawConstraints(t, v1.DoNotSchedule, fx.ZoneKey)[0]
			zonal.LabelSelector, pod.Labels["app"] = fx.AppSelector("web"), "web"
			constraints = append(where(constraints, func(c v1.TopologySpreadConstraint) bool { return c.TopologyKey != fx.ZoneKey }), zonal)
		}
		pod.Spec.TopologySpreadConstraints = constraints
		drawChoice(t, pod, fx.ZoneKey, rack)

		s := stage.New(bundle(nodes), twins, bundle(others), drawReplicas(t, pod, nodes, func(p *fx.PodBuilder) { p.WithPriorityValue(1) }), pod)
		stock, ours := s.Profile(names.PodTopologySpread).Start(pod.Stored()), s.Profile(v1alpha1.PluginZoneSpread).Start(pod.Stored())
		for _, node := range s.Nodes() {
			if ours.Shortlists(node.Node().Name) {
				continue
			}
			reached = true
			fork, emptied := ours.Fork(), node.Snapshot()
			for _, info := range node.GetPods() {
				if victim := info.GetPod(); *victim.Spec.Priority < *pod.Spec.Priority {
					must(t, fork.Evict(victim, emptied))
				}
			}
			if stock.Filter(node).IsSuccess() || fork.Filter(emptied).IsSuccess() {
				t.Fatalf("node %s is skipped, but stock says %v, and after evictions we say %v", node.Node().Name, stock.Filter(node), fork.Filter(emptied))
			}
		}
		return reached
	})
}

func scoresOf(t *rapid.T, profile *stage.Profile, pod *v1.Pod, nodes []fwk.NodeInfo) map[string]int64 {
	scores, err := profile.Start(pod).Scores(nodes)
	must(t, err)
	return scores
}

// isRanking reports whether some node scores higher than another.
func isRanking(scores map[string]int64) bool {
	return sets.New(slices.Collect(maps.Values(scores))...).Len() > 1
}

func TestZoneSpreadScoresAsStock(t *testing.T) {
	for name, keys := range map[string][]string{"on zones": {fx.ZoneKey, beta}, "on other keys": {fx.HostKey, rack}, "on both": spreadKeys, "by the system's defaults": nil} {
		t.Run(name, func(t *testing.T) {
			seeded.Check(t, func(t *rapid.T) bool {
				var constraints []v1.TopologySpreadConstraint
				if keys != nil {
					constraints = drawConstraints(t, v1.ScheduleAnyway, keys...)
				}
				if oneIn(t, 4, "also hard") {
					constraints = append(constraints, drawConstraints(t, v1.DoNotSchedule, spreadKeys...)...)
				}
				s, pod := drawSpread(t, constraints)
				feasible := s.Nodes()[upTo(t, "filtered out", 0, len(s.Nodes())-1):]
				want, got := scoresOf(t, s.Profile(names.PodTopologySpread), pod, feasible), scoresOf(t, s.Profile(v1alpha1.PluginZoneSpread), pod, feasible)
				if diff := cmp.Diff(want, got); diff != "" {
					t.Fatalf("scores (-stock +ours):\n%s", diff)
				}
				return isRanking(want)
			})
		})
	}
}

func TestZoneSpreadAppliesListedDefaultsAsStock(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		defaults := slices.Concat(drawConstraints(t, v1.DoNotSchedule, spreadKeys...), drawConstraints(t, v1.ScheduleAnyway, fx.ZoneKey, beta))
		for i := range defaults {
			defaults[i].LabelSelector = nil
		}
		raw, err := json.Marshal(v1alpha1.ZoneSpreadArgs{DefaultingType: "List", DefaultConstraints: defaults})
		must(t, err)
		args := map[string]runtime.Object{
			names.PodTopologySpread:   &config.PodTopologySpreadArgs{DefaultingType: config.ListDefaulting, DefaultConstraints: defaults},
			v1alpha1.PluginZoneSpread: &runtime.Unknown{Raw: raw},
		}
		s, pod := drawSpread(t)
		if oneIn(t, 5, "no owner") {
			pod.OwnerReferences = nil
		}
		stock, err := s.Configure(args, names.PodTopologySpread)
		must(t, err)
		ours, err := s.Configure(args, v1alpha1.PluginZoneSpread)
		must(t, err)
		for _, node := range s.Nodes() {
			reached = sameVerdict(t, stock.Start(pod), ours.Start(pod), node) || reached
		}
		want := scoresOf(t, stock, pod, s.Nodes())
		if diff := cmp.Diff(want, scoresOf(t, ours, pod, s.Nodes())); diff != "" {
			t.Fatalf("scores (-stock +ours):\n%s", diff)
		}
		return reached || isRanking(want)
	})
}
