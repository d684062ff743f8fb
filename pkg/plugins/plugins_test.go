package plugins_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/stage"
)

const attachLimit = v1alpha1.PluginAttachLimit

func configure(s *stage.Stage, plugin, args string) (*stage.Profile, error) {
	return s.Configure(map[string]runtime.Object{plugin: &runtime.Unknown{Raw: []byte(args)}}, plugin)
}

func TestBadArgsAreRefusedByName(t *testing.T) {
	for want, tc := range map[string]struct{ plugin, args string }{
		`unknown field "zoneKey"`:                        {v1alpha1.PluginVolumeTopology, `{"zoneKey": []}`},
		"names a node, not a zone":                       {v1alpha1.PluginZoneSpread, `{"zoneKeys": ["kubernetes.io/hostname"]}`},
		`defaultingType: Unsupported value: "None"`:      {v1alpha1.PluginZoneSpread, `{"defaultingType": "None"}`},
		"args.headroomFromPercent is 101: use 0 to 100":  {attachLimit, `{"headroomFromPercent": 101}`},
		"args.maxRequests is -1: use 0 to 1000":          {v1alpha1.PluginZoneDemand, `{"maxRequests": -1}`},
		`args.placeholderImage is "": name one image`:    {v1alpha1.PluginZoneDemand, `{"placeholderImage": ""}`},
		"args.priorityCutoff is 1 here and 0 in another": {v1alpha1.PluginZoneDemand, `{"priorityCutoff": 1}`},
	} {
		t.Run(want, func(t *testing.T) {
			s := stage.New()
			s.Demand.PriorityCutoff = new(int32(0))
			_, err := configure(s, tc.plugin, tc.args)
			fx.Says(t, "the error", fx.ErrorText(err), want)
		})
	}
}

func TestVolumeTopologyRefusesByZoneAlone(t *testing.T) {
	s := stage.New(fx.BareNode("a", "a"), fx.BareNode("b", "b"), fx.BareNode("unlabelled", ""), fx.Disk("data", "a"))
	profile, pod := s.Profile(v1alpha1.PluginVolumeTopology), fx.Pod("new", "data").Stored()
	if got := stage.Names(profile.Start(pod).Feasible()); got != "a unlabelled" {
		t.Errorf("feasible nodes are %q, want a and the one with no zone", got)
	}
	s.Remove(fx.BareNode("a", ""), fx.BareNode("unlabelled", ""))
	fx.Says(t, "the refusal", profile.Start(pod).Filter(s.Nodes()[0]).Message(), "the pod's volumes need zone a, which has no node")
}

func TestScheduleAnywayScoresReplicasThatAreAway(t *testing.T) {
	s := stage.New(fx.BareNode("a", "a"), fx.BareNode("b", "b"), fx.StatefulSet(fx.Pod("kv"), 2), fx.Disk("data-kv-1", "a"))
	cycle := s.Profile(v1alpha1.PluginZoneSpread).Start(fx.Pod("new").WithSpread(fx.HardSpread("kv", func(c *v1.TopologySpreadConstraint) { c.WhenUnsatisfiable = v1.ScheduleAnyway })).Stored())
	got, err := cycle.Scores(cycle.Feasible())
	if diff := cmp.Diff(map[string]int64{"a": 0, "b": 100}, got); err != nil || diff != "" {
		t.Errorf("error %v, scores (-want +got):\n%s", err, diff)
	}
}

func TestZoneSpreadSkipsTheNodesOfARefusedZone(t *testing.T) {
	for name, tc := range map[string]struct {
		nodes           int
		siblingPriority int32
		skips           bool
	}{
		"when many others are left":           {nodes: 100, skips: true},
		"not when few are":                    {nodes: 99},
		"not when a sibling could be evicted": {nodes: 100, siblingPriority: -1},
	} {
		t.Run(name, func(t *testing.T) {
			open := fx.Times(tc.nodes, "open", func(name string) fx.Fixture { return fx.BareNode(name, "b") })
			s := stage.New(fx.BareNode("full", "a"), fx.Pod("sibling").WithLabels(fx.App("web")).OnNode("full").WithPriorityValue(tc.siblingPriority), open)
			cycle := s.Profile(v1alpha1.PluginZoneSpread).Start(fx.Pod("new").WithSpread(fx.HardSpread("web")).Stored())
			if skips, feasible := !cycle.Shortlists("full"), len(cycle.Feasible()); skips != tc.skips || feasible != tc.nodes {
				t.Errorf("skipped: %t, with %d feasible nodes; want %t and %d", skips, feasible, tc.skips, tc.nodes)
			}
		})
	}
}

// using bundles a node of ten slots with the attachments that take some of them.
func using(slots int) fx.Fixture {
	name := fmt.Sprint("n", slots)
	return fx.All(fx.BareNode(name, "a").WithSlots(10), fx.Times(slots, "disk", func(disk string) fx.Fixture { return fx.Attachment(disk, name).NamedAfterNode() }))
}

func TestZoneSpreadLetsAPodPreemptForItsResize(t *testing.T) {
	replica := func(name string) *fx.PodBuilder {
		return fx.Pod(name).WithLabels(fx.App("kv")).WithSpread(fx.HardSpread("kv")).OnNode("n")
	}
	resized := replica("kv-0")
	resized.Status.Conditions = []v1.PodCondition{{Type: v1.PodResizePending, Status: v1.ConditionTrue, Reason: v1.PodReasonDeferred}}
	s := stage.New(fx.BareNode("n", "a"), fx.BareNode("newer", "b"), resized, replica("kv-1"))
	if verdict := s.Profile(v1alpha1.PluginZoneSpread).Start(resized.Stored()).Filter(s.Nodes()[0]); !verdict.IsSuccess() {
		t.Errorf("the pod's own node is refused: %v", verdict)
	}
}

func TestAttachLimitScore(t *testing.T) {
	type scores = map[string]int64
	for name, tc := range map[string]struct {
		args    string
		objects fx.Objects
		pod     *fx.PodBuilder
		want    scores
	}{
		"equal up to half, then falling": {pod: fx.Pod("new", "data"), want: scores{"n0": 100, "n4": 100, "n7": 40, "n9": 0}},
		"from the start":                 {args: `{"headroomFromPercent": 0}`, pod: fx.Pod("new", "data"), want: scores{"n0": 90, "n4": 50, "n7": 20, "n9": 0}},
		"never":                          {args: `{"headroomFromPercent": 100}`, pod: fx.Pod("new", "data"), want: scores{}},
		"a pod with no volume":           {pod: fx.Pod("new"), want: scores{}},
		"the fullest limit decides": {
			objects: fx.Objects{fx.Limit("bytes").WithMaxBytes("16Gi")}, pod: fx.Pod("new", "data"), want: scores{"n0": 75, "n4": 75, "n7": 40, "n9": 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(using(0), using(4), using(7), using(9), fx.Disk("data"), fx.All(tc.objects...))
			profile, err := configure(s, attachLimit, tc.args)
			if err != nil {
				t.Fatal(err)
			}
			cycle := profile.Start(tc.pod.Stored())
			got, err := cycle.Scores(cycle.Feasible())
			// A score is rounded down from a float.
			if diff := cmp.Diff(tc.want, got, cmp.Comparer(func(a, b int64) bool { return max(a-b, b-a) <= 1 })); err != nil || diff != "" {
				t.Errorf("error %v, scores (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestEvictionFreesASlot(t *testing.T) {
	victim := fx.Pod("victim", "old").OnNode("n")
	for name, tc := range map[string]struct {
		objects fx.Objects
		want    fwk.Code
	}{
		"with its attachment":             {want: fwk.Success},
		"unless another pod has the disk": {fx.Objects{fx.Pod("sharer", "old").OnNode("n")}, fwk.Unschedulable},
		"unless the node has none at all": {fx.Objects{fx.Slots("n", 0)}, fwk.UnschedulableAndUnresolvable},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(fx.BareNode("n", "a"), fx.Slots("n", 1), victim, fx.Disk("old"), fx.Attachment("old", "n"), fx.Disk("data"), fx.All(tc.objects...))
			cycle := s.Profile(attachLimit).Start(fx.Pod("new", "data").Stored())
			fork, node := cycle.Fork(), s.Nodes()[0].Snapshot()
			if err := fork.Evict(victim.Stored(), node); err != nil || fork.Filter(node).Code() != tc.want {
				t.Errorf("after the eviction: error %v, verdict %v, want %v", err, fork.Filter(node).Code(), tc.want)
			}
			if err := fork.Admit(victim.Stored(), node); err != nil || fork.Filter(node).IsSuccess() || cycle.Filter(s.Nodes()[0]).IsSuccess() {
				t.Errorf("error %v, or the pod passes while the victim stays", err)
			}
		})
	}
}

func TestReserveHoldsAPool(t *testing.T) {
	s := stage.New(fx.BareNode("n", "a"), fx.Slots("n", 9), fx.Class(fx.DefaultClass), fx.Driver(fx.EBS).WithPools(true), fx.Pool(fx.ZoneKey, "a", "15Gi"), fx.Claim("first"), fx.Claim("second"))
	profile := s.Profile(attachLimit)
	first := profile.Start(fx.Pod("first", "first").Stored())
	second := func() string {
		return profile.Start(fx.Pod("second", "second").Stored()).Filter(s.Nodes()[0]).Message()
	}

	fx.Says(t, "Reserve's refusal", first.RunReservePluginsReserve(t.Context(), first.State, first.Pod, "n").Message(), "")
	fx.Says(t, "the second pod's refusal", second(), "did not have enough free storage once other claims are counted")
	first.RunReservePluginsUnreserve(t.Context(), first.State, first.Pod, "n")
	fx.Says(t, "its refusal after Unreserve", second(), "")
}
