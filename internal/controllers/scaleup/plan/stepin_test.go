package plan_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

// secondReplica is a pod that must not run in zone a, where by stock rules it fits.
func secondReplica(edits ...fx.PodEdit) fx.Objects {
	return fx.Objects{fx.BareNode("a1", "a"), fx.Pod("first").WithLabels(fx.App("kv")).OnNode("a1"), fx.Pod("second").Apply(edits...).WithSpread(fx.HardSpread("kv"))}
}

func TestZonewiseStepsInOnlyWhereTheAutoscalerIsBlind(t *testing.T) {
	group := fx.Group("g", abc...).Apply(sized)
	atByteCap := fx.All(fx.BareNode("n", "a"), fx.Limit("bytes").WithMaxBytes("15Gi"), fx.Disk("old"), fx.Pod("old", "old").OnNode("n"))
	atSlotCap := fx.All(fx.BareNode("n", "a"), fx.Slots("n", 1), fx.Disk("old"), fx.Pod("old", "old").OnNode("n"))
	noDisksOnN4 := fx.All(fx.Group("n4", abc...).WithLabels(fx.Labels{"family": "n4"}),
		fx.Limit("n4").OnNodes(fx.Labels{"family": "n4"}).WithMaxVolumes(0))
	newClaim := fx.All(fx.Claim("data"), fx.Pod("new", "data"))
	regional := fx.All(fx.Disk("data", "b", "c"), fx.Pod("db", "data"))
	const left = "1 left"
	for name, tc := range map[string]planCase{
		"not for a disk in an empty zone":       {objects: fx.Objects{group, waking(1, "c")}, wantRest: left},
		"not for a disk whose zone is full":     {objects: fx.Objects{group, fx.BareNode("c1", "c").Apply(full), waking(1, "c")}, wantRest: left},
		"not for a limit that stock counts":     {objects: fx.Objects{group, atSlotCap, waking(1, "a")}, wantRest: left},
		"not for a disk in two zones":           {objects: fx.Objects{group, regional}, wantRest: left},
		"not for pods that CPU keeps apart":     {objects: fx.Objects{group, waking(40, "c", sixCPU)}, wantRest: "40 left"},
		"not for a spread that stock shares":    {objects: append(secondReplica(), fx.Group("g", abc[:2]...), fx.BareNode("b1", "b").Apply(full)), wantRest: left},
		"not for Karpenter and an empty zone":   {objects: append(secondReplica(), fx.Group("g", abc...).WithMethod(v1alpha1.MethodKarpenter)), wantRest: left},
		"not for Karpenter and a crowd":         {objects: fx.Objects{fx.Group("g", abc...).Apply(sized, by(v1alpha1.MethodKarpenter)), waking(40, "c")}, wantRest: "40 left"},
		"not for a group of one zone":           {objects: fx.Objects{fx.Group("g", abc[2:]...).WithMethod(v1alpha1.MethodAWSLaunch), waking(1, "c")}, wantRest: left},
		"not if another group can be aimed":     {objects: fx.Objects{group, fx.Group("w", abc...).WithMethod(v1alpha1.MethodWalk), waking(1, "c")}, wantRest: left},
		"for a spread over an empty zone":       {objects: append(secondReplica(), fx.Group("g", abc[:2]...)), want: "g/b:1"},
		"for a VolumeLimit":                     {objects: fx.Objects{group, atByteCap, waking(1, "a")}, want: "g/a:1"},
		"for a group that cannot attach":        {objects: fx.Objects{group, noDisksOnN4, waking(1, "c")}, want: "g/c:1"},
		"for that, in whatever zone":            {objects: fx.Objects{group, noDisksOnN4, newClaim}, want: "g/a:1"},
		"for a walk":                            {objects: fx.Objects{fx.Group("g", abc...).WithMethod(v1alpha1.MethodWalk), waking(1, "c")}, want: "g/c:1"},
		"for a launch":                          {objects: fx.Objects{fx.Group("g", abc...).WithMethod(v1alpha1.MethodAWSLaunch), waking(1, "c")}, want: "g/c:1"},
		"for a walk, once the other has failed": {objects: fx.Objects{fx.Group("g", abc...).WithFailure("c", "1m"), fx.Group("w", abc...).WithMethod(v1alpha1.MethodWalk), waking(1, "c")}, want: "w/c:1"},
		"for a local pool":                      {objects: fx.Objects{group, fx.Driver(fx.EBS).WithPools(true), newClaim}, want: "g/a:1"},
		"for more disks than a node has slots":  {objects: fx.Objects{group, waking(40, "c")}, want: "g/c:15, g/c:25"},
		"for replicas that must spread":         {objects: fx.Objects{group, replicas(3)}, want: "g/a:1, g/b:1, g/c:1"},
		"for a zone that is disabled":           {objects: fx.Objects{fx.Group("g", abc...).WithDisabledZones("b"), regional}, want: "g/c:1"},
		"for a disk's zone that stock's spread forbids": {
			objects: fx.Objects{group, fx.BareNode("a1", "a"), fx.BareNode("c1", "c").WithResource(v1.ResourcePods, "1"), fx.Pod("first").WithLabels(fx.App("kv")).OnNode("c1"), waking(1, "c", func(p *fx.PodBuilder) { p.WithSpread(fx.HardSpread("kv")) })},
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
		"not while its node is not Ready": {objects: fx.Objects{fx.BareNode("new", "c").Aged(time.Minute).WithReady(v1.ConditionFalse)}},
		"while its node lacks the driver": {objects: fx.Objects{fx.BareNode("new", "c").Aged(time.Minute), fx.Driver(fx.EBS)}, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			in := freshInputOf(fx.View(fx.Class(fx.DefaultClass), fx.Group("g", abc...), waking(1, "c"), fx.All(tc.objects...)).View, caps, nil)
			if p := plan.Make(in); p.Outcomes[in.Pods[0].UID].Covered != tc.want || len(p.Orders) > 0 {
				t.Errorf("got the outcome %+v and the orders %q, want no order, and hidden to be %t", p.Outcomes[in.Pods[0].UID], ordersOf(p), tc.want)
			}
		})
	}
}

func TestARequestThatHidesAPodGoesOn(t *testing.T) {
	in := freshInputOf(fx.View(fx.Class(fx.DefaultClass), fx.Group("g", abc...).Apply(sized), waking(2, "c", sixCPU)).View, caps, asked(v1alpha1.RequestOpen, "c"))
	for _, pod := range in.Pods {
		pod.Covered = true
	}
	if got := ordersOf(plan.Make(in)); got != "g/c:1 r0" {
		t.Errorf("got the orders %q, want the one that exists, and no new one", got)
	}
}

func TestAFailedZoneIsAskedOnlyForPodsThatTheAutoscalerIgnores(t *testing.T) {
	failed := func(edits ...fx.GroupEdit) *fx.GroupBuilder {
		return fx.Group("g", abc[:2]...).Apply(edits...).Apply(sized).WithFailure("b", "1m")
	}
	waits := func(p *fx.PodBuilder) {
		p.WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, string(v1alpha1.Wait))
	}
	const why, none = "zone b is Unavailable", "1 not ordered"
	for name, tc := range map[string]planCase{
		"it fits a node by stock rules": {objects: append(secondReplica(waits), failed()), want: "g/b:1", wantWhy: why},
		"only a walk gets there":        {objects: fx.Objects{failed(by(v1alpha1.MethodWalk)), waking(1, "b")}, want: "g/b:1", wantWhy: why},
		"it fits no node":               {objects: append(secondReplica(waits, func(p *fx.PodBuilder) { p.WithAntiAffinity("kv", fx.HostKey) }), failed()), wantRest: none, wantWhy: why},
		"a walk's template may be in another zone": {
			objects: fx.Objects{failed(by(v1alpha1.MethodWalk)), fx.BareNode("a1", "a"), fx.BareNode("b1", "b").Apply(full), waking(1, "b")}, want: "g/b:1", wantWhy: why,
		},
		"a walk's template is in its zone": {
			objects: fx.Objects{failed(by(v1alpha1.MethodWalk)), fx.BareNode("b1", "b").Apply(full), waking(1, "b")}, wantRest: none, wantWhy: why,
		},
		"two that avoid each other fit one node": {
			objects: fx.Objects{
				failed(), fx.BareNode("a1", "a"), fx.BareNode("a2", "a"), fx.Pod("first").WithLabels(fx.App("kv")).OnNode("a1"), fx.Pod("also").WithLabels(fx.App("kv")).OnNode("a1"),
				fx.Times(2, "kv", func(name string) fx.Fixture {
					return fx.Pod(name).WithSpread(fx.HardSpread("kv")).Apply(waits).WithAntiAffinity("kv", fx.HostKey)
				}),
			},
			want: "g/b:1", wantRest: none, wantWhy: why,
		},
		"one of two fits a node": {
			objects: append(secondReplica(waits, sixCPU), fx.Pod("third").WithSpread(fx.HardSpread("kv")).Apply(waits, sixCPU), fx.Pod("also").WithLabels(fx.App("kv")).OnNode("a1"), failed()),
			want:    "g/b:1", wantRest: none, wantWhy: why,
		},
	} {
		tc.fresh = true
		t.Run(name, tc.run)
	}
}
