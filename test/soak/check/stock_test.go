package check_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/soak/check"
	"zonewise.dev/zonewise/test/soak/history"
)

var worse = []check.Rule{check.NoWorse}

func againstStock(offers ...history.Offer) func(*check.Checker, history.Vitals) []check.Violation {
	return func(c *check.Checker, _ history.Vitals) []check.Violation { return c.AgainstStock(offers) }
}

func TestStockWouldBind(t *testing.T) {
	withDisk := func(fixtures ...fx.Fixture) func(*script) {
		return func(s *script) {
			s.put(append(fixtures, refused(s.withDisk("p"), v1.PodReasonUnschedulable))...)
		}
	}
	// Zones a and b have a replica each. The third waits for the empty zone c, of which no status says that it has failed.
	third := func(policy v1alpha1.UnavailablePolicy, replicas int32, claims []string, fixtures ...fx.Fixture) func(*script) {
		return func(s *script) {
			replica := func(name string, claims ...string) *fx.PodBuilder {
				return fx.Pod(name, claims...).WithLabels(fx.App("web")).WithSpread(fx.HardSpread("web")).WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, string(policy))
			}
			s.put(group("g"), group("h"), fx.Node("a1", "a"), fx.Node("b1", "b"), fx.Claim("data"),
				fx.Raw{&appsv1.StatefulSet{Spec: fx.StatefulSet(replica("web"), replicas).Spec, ObjectMeta: fx.Pod("web").ObjectMeta}},
				replica("web-0").OnNode("a1"), replica("web-1").OnNode("b1"), refused(replica("web-2", claims...), v1.PodReasonUnschedulable))
			s.put(fixtures...)
		}
	}
	data := []string{"data"}
	cases{
		"a node has room":             {withDisk(fx.Node("n", "a")), worse},
		"the disk is elsewhere":       {withDisk(fx.Node("n", "b")), nil},
		"the node is booting":         {withDisk(fx.Node("n", "a").Booting()), nil},
		"a limit that stock knows":    {withDisk(fx.Node("n", "a").WithSlots(0)), nil},
		"a limit that stock does not": {withDisk(fx.Node("n", "a"), fx.Limit("l").WithMaxBytes("1Mi")), nil},

		"no disk, FairShare":          {third(v1alpha1.FairShare, 3, nil), worse},
		"no disk, Wait":               {third(v1alpha1.Wait, 3, nil), nil},
		"a disk, Ignore":              {third(v1alpha1.Ignore, 3, data), worse},
		"a disk, Wait":                {third(v1alpha1.Wait, 9, data), nil},
		"a disk within its share":     {third(v1alpha1.FairShare, 4, data), worse},
		"a disk beyond its share":     {third(v1alpha1.FairShare, 3, data), nil},
		"stock's spread holds it too": {third(v1alpha1.Ignore, 3, nil, fx.Node("c1", "c").Booting()), nil},
	}.run(t, againstStock())
}

func TestAutoscalerWouldServe(t *testing.T) {
	waits := func(zone, reason string, edit func(*fx.PodBuilder), fixtures ...fx.Fixture) func(*script) {
		return func(s *script) {
			pod := refused(fx.Pod("p", "d"), reason)
			edit(pod)
			s.put(append(fixtures, fx.Disk("d", zone), pod)...)
		}
	}
	const hidden, shown = v1alpha1.PodReasonWaitingForNode, v1.PodReasonUnschedulable
	plain := func(*fx.PodBuilder) {}
	cases{
		"hidden":                    {waits("a", hidden, plain), worse},
		"in sight":                  {waits("a", shown, plain), nil},
		"no condition":              {waits("a", shown, func(p *fx.PodBuilder) { p.Status.Conditions = nil }), worse},
		"nominated to a lost node":  {waits("a", shown, func(p *fx.PodBuilder) { p.Status.NominatedNodeName = "gone" }), worse},
		"its node may go elsewhere": {waits("b", hidden, plain), nil},
		"too large":                 {waits("a", hidden, func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "5") }), nil},
		"below the cutoff":          {waits("a", hidden, func(p *fx.PodBuilder) { p.Spec.Priority = new(int32(-11)) }), nil},
		"by stock it fits a node":   {waits("a", hidden, plain, fx.Node("n", "a"), fx.Limit("l").WithMaxBytes("1Mi")), nil},
		"by stock the node is full": {waits("a", hidden, plain, fx.Node("n", "a").WithSlots(0)), worse},
	}.run(t, againstStock(history.Offer{Name: "a", Zones: []string{"a"}, MilliCPU: 4000}, history.Offer{Name: "bc", Zones: []string{"b", "c"}, MilliCPU: 4000}))
}

func TestStillFor(t *testing.T) {
	// A pod has waited for an hour, and then this happens.
	for name, tc := range map[string]struct {
		play  func(*script, *fx.PodBuilder, *fx.GroupBuilder)
		still bool
	}{
		"it is hidden": {func(s *script, p *fx.PodBuilder, _ *fx.GroupBuilder) {
			s.put(refused(p, v1alpha1.PodReasonWaitingForNode))
		}, true},
		"a placeholder": {func(s *script, _ *fx.PodBuilder, g *fx.GroupBuilder) { s.put(placeholder("one", s.request(g))) }, true},
		"it is bound":   {func(s *script, p *fx.PodBuilder, _ *fx.GroupBuilder) { s.bind(p, "n") }, false},
		"a node comes":  {func(s *script, _ *fx.PodBuilder, _ *fx.GroupBuilder) { s.put(fx.Node("n", "a")) }, false},
		"it needs another zone": {func(s *script, p *fx.PodBuilder, _ *fx.GroupBuilder) {
			s.put(p.WithAnnotation(v1alpha1.AnnotationNeededZones, "b"))
		}, false},
		"a watch is behind": {func(s *script, _ *fx.PodBuilder, g *fx.GroupBuilder) {
			s.request(g)
			s.Writes[len(s.Writes)-1].Resource = history.NodeGroups
			s.now = s.now.Add(time.Hour)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s, pod, g := newScript(), fx.Pod("p"), group("g")
			s.put(pod, g)
			s.sync()
			s.now = s.now.Add(time.Hour)
			tc.play(s, pod, g)
			s.sync()
			if got := check.New(&s.History, check.Config{Lag: lag}).StillFor(s.now); got > time.Hour != tc.still {
				t.Errorf("still for %s; want more than an hour: %t", got, tc.still)
			}
		})
	}
}
