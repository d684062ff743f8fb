package plan_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

// secondReplica is a pod that must not run in zone a, where by stock rules it fits.
func secondReplica(edits ...fx.PodEdit) fx.Objects {
	return fx.Objects{fx.Node("a1", "a"), fx.Pod("first", fx.App("kv"), fx.On("a1")), fx.Pod("second", append(edits, fx.App("kv"), fx.Spreads("kv"))...)}
}

func TestZonewiseStepsInOnlyWhereTheAutoscalerIsBlind(t *testing.T) {
	group := fx.Group("g", abc, sized)
	atByteCap := fx.All(fx.Node("n", "a"), fx.Limit("bytes", v1alpha1.VolumeLimitSpec{MaxBytes: fx.Quantity("15Gi")}), fx.Disk("old"), fx.Pod("old", fx.On("n"), fx.Mounts("old")))
	atSlotCap := fx.All(fx.Node("n", "a"), fx.Slots("n", 1), fx.Disk("old"), fx.Pod("old", fx.On("n"), fx.Mounts("old")))
	noDisksOnN4 := fx.All(fx.Group("n4", abc, fx.GroupLabels(fx.Labels{"family": "n4"})),
		fx.Limit("n4", v1alpha1.VolumeLimitSpec{NodeSelector: fx.Selector(fx.Labels{"family": "n4"}), MaxVolumes: new(int32(0))}))
	newClaim := fx.All(fx.Claim("data"), fx.Pod("new", fx.Mounts("data")))
	regional := fx.All(fx.Disk("data", fx.InZone("b", "c")), fx.Pod("db", fx.Mounts("data")))
	const left = "1 left"
	for name, tc := range map[string]planCase{
		"not for a disk in an empty zone":       {objects: fx.Objects{group, waking(1, "c")}, wantRest: left},
		"not for a disk whose zone is full":     {objects: fx.Objects{group, fx.Node("c1", "c", full), waking(1, "c")}, wantRest: left},
		"not for a limit that stock counts":     {objects: fx.Objects{group, atSlotCap, waking(1, "a")}, wantRest: left},
		"not for a disk in two zones":           {objects: fx.Objects{group, regional}, wantRest: left},
		"not for pods that CPU keeps apart":     {objects: fx.Objects{group, waking(40, "c", sixCPU)}, wantRest: "40 left"},
		"not for a spread that stock shares":    {objects: append(secondReplica(), fx.Group("g", abc[:2]), fx.Node("b1", "b", full)), wantRest: left},
		"not for Karpenter and an empty zone":   {objects: append(secondReplica(), fx.Group("g", abc, by(v1alpha1.MethodKarpenter))), wantRest: left},
		"not for Karpenter and a crowd":         {objects: fx.Objects{fx.Group("g", abc, sized, by(v1alpha1.MethodKarpenter)), waking(40, "c")}, wantRest: "40 left"},
		"not for a group of one zone":           {objects: fx.Objects{fx.Group("g", abc[2:], by(v1alpha1.MethodAWSLaunch)), waking(1, "c")}, wantRest: left},
		"not if another group can be aimed":     {objects: fx.Objects{group, fx.Group("w", abc, by(v1alpha1.MethodWalk)), waking(1, "c")}, wantRest: left},
		"for a spread over an empty zone":       {objects: append(secondReplica(), fx.Group("g", abc[:2])), want: "g/b:1"},
		"for a VolumeLimit":                     {objects: fx.Objects{group, atByteCap, waking(1, "a")}, want: "g/a:1"},
		"for a group that cannot attach":        {objects: fx.Objects{group, noDisksOnN4, waking(1, "c")}, want: "g/c:1"},
		"for that, in whatever zone":            {objects: fx.Objects{group, noDisksOnN4, newClaim}, want: "g/a:1"},
		"for a walk":                            {objects: fx.Objects{fx.Group("g", abc, by(v1alpha1.MethodWalk)), waking(1, "c")}, want: "g/c:1"},
		"for a launch":                          {objects: fx.Objects{fx.Group("g", abc, by(v1alpha1.MethodAWSLaunch)), waking(1, "c")}, want: "g/c:1"},
		"for a walk, once the other has failed": {objects: fx.Objects{fx.Group("g", abc, fx.Failed("c", "1m")), fx.Group("w", abc, by(v1alpha1.MethodWalk)), waking(1, "c")}, want: "w/c:1"},
		"for a local pool":                      {objects: fx.Objects{group, fx.Driver(fx.EBS, true), newClaim}, want: "g/a:1"},
		"for more disks than a node has slots":  {objects: fx.Objects{group, waking(40, "c")}, want: "g/c:15, g/c:25"},
		"for replicas that must spread":         {objects: fx.Objects{group, replicas(3)}, want: "g/a:1, g/b:1, g/c:1"},
		"for a zone that is disabled":           {objects: fx.Objects{fx.Group("g", abc, fx.Disabled("b")), regional}, want: "g/c:1"},
		"for a disk's zone that stock's spread forbids": {
			objects: fx.Objects{group, fx.Node("a1", "a"), fx.Node("c1", "c", fx.Has(v1.ResourcePods, "1")), fx.Pod("first", fx.App("kv"), fx.On("c1")), waking(1, "c", fx.App("kv"), fx.Spreads("kv"))},
			want:    "g/c:1",
		},
	} {
		tc.fresh = true
		t.Run(name, tc.run)
	}
}

func TestWhenAPodThatIsLeftToTheAutoscalerIsHidden(t *testing.T) {
	for name, tc := range map[string]struct {
		objects fx.Objects
		want    bool
	}{
		"not while no node comes":         {},
		"not while its node is not Ready": {objects: fx.Objects{fx.Node("new", "c", fx.Aged(time.Minute), fx.Ready(v1.ConditionFalse))}},
		"while its node lacks the driver": {objects: fx.Objects{fx.Node("new", "c", fx.Aged(time.Minute)), fx.Driver(fx.EBS, false)}, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			in := freshInputOf(fx.View(fx.Class(fx.GP3), fx.Group("g", abc), waking(1, "c"), fx.All(tc.objects...)).View, caps, nil)
			if p := plan.Make(in); p.Outcomes[in.Pods[0].UID].Covered != tc.want || len(p.Orders) > 0 {
				t.Errorf("got the outcome %+v and the orders %q, want no order, and hidden to be %t", p.Outcomes[in.Pods[0].UID], ordersOf(p), tc.want)
			}
		})
	}
}

func TestARequestThatHidesAPodGoesOn(t *testing.T) {
	in := freshInputOf(fx.View(fx.Class(fx.GP3), fx.Group("g", abc, sized), waking(2, "c", sixCPU)).View, caps, asked(v1alpha1.RequestOpen, "c"))
	for _, pod := range in.Pods {
		pod.Covered = true
	}
	if got := ordersOf(plan.Make(in)); got != "g/c:1 r0" {
		t.Errorf("got the orders %q, want the one that exists, and no new one", got)
	}
}

func TestAFailedZoneIsAskedOnlyForPodsThatTheAutoscalerIgnores(t *testing.T) {
	failed := func(edits ...fx.GroupEdit) *v1alpha1.NodeGroup {
		return fx.Group("g", abc[:2], append(edits, sized, fx.Failed("b", "1m"))...)
	}
	waits := fx.Annotated(v1alpha1.AnnotationWhenZoneUnavailable, string(v1alpha1.Wait))
	const why, none = "zone b is Unavailable", "1 not ordered"
	for name, tc := range map[string]planCase{
		"it fits a node by stock rules": {objects: append(secondReplica(waits), failed()), want: "g/b:1", wantWhy: why},
		"only a walk gets there":        {objects: fx.Objects{failed(by(v1alpha1.MethodWalk)), waking(1, "b")}, want: "g/b:1", wantWhy: why},
		"it fits no node":               {objects: append(secondReplica(waits, fx.Avoids(fx.Near("kv", fx.Host))), failed()), wantRest: none, wantWhy: why},
		"a walk's template may be in its zone": {
			objects: fx.Objects{failed(by(v1alpha1.MethodWalk)), fx.Node("b1", "b", full), waking(1, "b")}, wantRest: none, wantWhy: why,
		},
		"two that avoid each other fit one node": {
			objects: fx.Objects{
				failed(), fx.Node("a1", "a"), fx.Node("a2", "a"), fx.Pod("first", fx.App("kv"), fx.On("a1")), fx.Pod("also", fx.App("kv"), fx.On("a1")),
				fx.Times(2, "kv", func(name string) runtime.Object {
					return fx.Pod(name, fx.App("kv"), fx.Spreads("kv"), waits, fx.Avoids(fx.Near("kv", fx.Host)))
				}),
			},
			want: "g/b:1", wantRest: none, wantWhy: why,
		},
		"one of two fits a node": {
			objects: append(secondReplica(waits, sixCPU), fx.Pod("third", fx.App("kv"), fx.Spreads("kv"), waits, sixCPU), fx.Pod("also", fx.App("kv"), fx.On("a1")), failed()),
			want:    "g/b:1", wantRest: none, wantWhy: why,
		},
	} {
		tc.fresh = true
		t.Run(name, tc.run)
	}
}
