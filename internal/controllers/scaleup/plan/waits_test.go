package plan_test

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

func zonesWithClock(p *plan.Plan, reason v1alpha1.FailureReason) string {
	var running []string
	for _, wait := range p.Waits {
		if wait.Reason == reason {
			running = append(running, wait.Zone)
		}
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(running))), " ")
}

func TestWhichClocksRun(t *testing.T) {
	regional := fx.All(fx.Pod("new", "data"), fx.Disk("data", "b", "c"))
	nobody := func(g *fx.GroupBuilder) { g.Spec.ScaleUp.NamespaceSelector = fx.Selector(fx.Labels{"tier": "gold"}) }
	for name, tc := range map[string]struct {
		group   fx.GroupEdit
		objects fx.Objects
		states  states
		// wantZone has the zones whose own clock runs, and wantPod those in which the pod's deadline does.
		wantZone, wantPod string
	}{
		"a zone is asked":              {group: sized, wantZone: "b", wantPod: "b c"},
		"the method is None":           {group: by(v1alpha1.MethodNone), wantPod: "b c"},
		"the group is at maxNodes":     {group: atMost(0), wantZone: "b c", wantPod: "b c"},
		"a node boots":                 {group: sized, objects: fx.Objects{fx.BareNode("n", "c").Aged(0).WithReady(v1.ConditionFalse)}, wantZone: "c", wantPod: "b c"},
		"a cap holds the request back": {group: perHour(0), wantPod: "b c"},
		"it cannot be created":         {group: sized, states: states{"g": {Trouble: map[string]string{"b": "denied", "c": "denied"}}}, wantPod: "b c"},
		"the pod has its node":         {group: by(v1alpha1.MethodNone), objects: fx.Objects{fx.BareNode("n", "c")}},
		"the pod may not order":        {group: nobody},
	} {
		t.Run(name, func(t *testing.T) {
			p := plan.Make(inputOf(fx.View(fx.Group("g", abc...).Apply(tc.group), regional, fx.All(tc.objects...)).View, caps, tc.states))
			if zone, pod := zonesWithClock(p, v1alpha1.FailureTimeout), zonesWithClock(p, v1alpha1.FailureDeadlinePassed); zone != tc.wantZone || pod != tc.wantPod {
				t.Errorf("zones' clocks run in %q and deadlines in %q, want %q and %q", zone, pod, tc.wantZone, tc.wantPod)
			}
		})
	}
}

func TestADeadlineRunsInAZoneThatThePodCannotUse(t *testing.T) {
	// Its spread wants it in b, and its affinity in a. No node would help, and stock would bind it.
	objects := append(secondReplica(func(p *fx.PodBuilder) { p.WithAffinityTerms(fx.Near("kv", fx.ZoneKey)) }), fx.Group("g", abc[:2]...))
	if got := zonesWithClock(plan.Make(freshInputOf(fx.View(objects...).View, caps, nil)), v1alpha1.FailureDeadlinePassed); got != "b" {
		t.Errorf("deadlines run in %q, want b", got)
	}
}

func TestWhomAFailureAffects(t *testing.T) {
	small := func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "1") }
	for name, tc := range map[string]struct {
		group   *v1alpha1.NodeGroup
		objects fx.Objects
		wantAll bool
	}{
		"an ordinary pod that fits the stated size": {fx.Group("g", abc...).Apply(sized).Stored(), fx.Objects{waking(1, "c", sixCPU)}, true},
		"one that fits a member":                    {fx.Group("g", abc...).Stored(), fx.Objects{fx.BareNode("n", "a"), waking(1, "c", sixCPU)}, true},
		"one that is larger than the members":       {fx.Group("g", abc...).Stored(), fx.Objects{fx.BareNode("n", "a"), waking(1, "c", func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "500") })}, false},
		"no node of the group is known":             {fx.Group("g", abc...).Stored(), fx.Objects{waking(1, "c", small)}, false},
		"one that asks for an architecture":         {fx.Group("g", abc...).Apply(sized).Stored(), fx.Objects{waking(1, "c", small, func(p *fx.PodBuilder) { p.WithNodeSelector(fx.Labels{v1.LabelArchStable: "s390x"}) })}, false},
		"one whose disk asks for a label": {
			fx.Group("g", abc...).Apply(sized).Stored(),
			fx.Objects{fx.Disk("odd").WithTerms(fx.Term(fx.Is(fx.ZoneKey, v1.NodeSelectorOpIn, "c"), fx.Is("rack", v1.NodeSelectorOpExists))), fx.Pod("odd", "odd")}, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			blamed := plan.Make(inputOf(fx.View(fx.Class(fx.DefaultClass), fx.Raw{tc.group}, fx.All(tc.objects...)).View, caps, nil)).Orders[0].Blames[0].Scope
			if all := len(blamed.Size)+len(blamed.Choices)+len(blamed.Namespace) == 0; all != tc.wantAll {
				t.Errorf("the failure would be for %+v; want it to hold for all pods: %t", blamed, tc.wantAll)
			}
		})
	}
}
