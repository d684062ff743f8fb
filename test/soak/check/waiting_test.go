package check_test

import (
	"fmt"
	"go/build"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/soak/check"
	"zonewise.dev/zonewise/test/soak/history"
)

func TestAtRest(t *testing.T) {
	type spec = v1alpha1.NodeGroupSpec
	// A pod whose disk is in zone a says so, until the edit.
	waits := func(edit func(*fx.PodBuilder), fixtures ...fx.Fixture) func(*script) {
		return func(s *script) {
			pod := refused(s.withDisk("p"), v1.PodReasonUnschedulable).
				WithAnnotation(v1alpha1.AnnotationNeededZones, "a").WithAnnotation(v1alpha1.AnnotationNeededReason, "VolumeZone")
			edit(pod)
			s.put(append(fixtures, pod, fx.Raw{&v1.Event{InvolvedObject: v1.ObjectReference{UID: pod.UID}, Reason: "NeedsZone"}})...)
		}
	}
	truly := func(*fx.PodBuilder) {}
	says := func(key, value string) func(*fx.PodBuilder) {
		return func(pod *fx.PodBuilder) { pod.WithAnnotation(key, value) }
	}
	// The group says that two nodes did not help with a need, and has had so many requests for it.
	refusedIn := func(zone string, requests int) fx.Fixture {
		g := group("g")
		g.Status.Refusals = []v1alpha1.Refusal{{Need: "need", Zone: zone, Nodes: 2}}
		for i := range requests {
			g.Status.Requests = append(g.Status.Requests, v1alpha1.Request{ID: fmt.Sprint(i), State: v1alpha1.RequestDelivered, Needs: []v1alpha1.Need{"need"}})
		}
		return g
	}
	// The group g may order one node an hour, and another has a request that the named group answered.
	answeredBy := func(name string) func(*script) {
		h := group("h").WithMethod(v1alpha1.MethodNone)
		h.Status.Requests = []v1alpha1.Request{{ID: "r", State: v1alpha1.RequestDelivered, Alternatives: []string{"g"}, NodeGroup: name}}
		return waits(truly, h, group("g").With(func(s *spec) { *s.ScaleUp.MaxNodesPerHour = 1 }))
	}
	// One replica runs in zone a, which is full, and the second names no zones.
	second := func(g *fx.GroupBuilder, priority int32) func(*script) {
		return func(s *script) {
			pod := refused(fx.Pod("second").WithSpread(fx.HardSpread("web")).WithRequest(v1.ResourceCPU, "1000"), v1.PodReasonUnschedulable)
			pod.Spec.Priority = &priority
			s.put(g.WithMethod(v1alpha1.MethodNone), fx.Node("n", "a"), fx.Pod("first").WithLabels(fx.App("web")).OnNode("n"), pod)
		}
	}
	failed := func(failure v1alpha1.Failure) *fx.GroupBuilder {
		g := group("g")
		g.Status.Zones = []v1alpha1.ZoneStatus{{Name: "b", Failures: []v1alpha1.Failure{failure}}, {Name: "c", Failures: []v1alpha1.Failure{failure}}}
		return g
	}
	// It asks to wait for the zones that have failed, and names them.
	asksToWait := func(events ...string) func(*script) {
		return func(s *script) {
			pod := refused(fx.Pod("second").WithSpread(fx.HardSpread("web")), v1.PodReasonUnschedulable).WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, "Wait").
				WithAnnotation(v1alpha1.AnnotationNeededZones, "b,c").WithAnnotation(v1alpha1.AnnotationNeededReason, "ZoneSpread")
			s.put(failed(v1alpha1.Failure{}).WithMethod(v1alpha1.MethodNone), fx.Node("n", "a"), fx.Pod("first").WithLabels(fx.App("web")).OnNode("n"), pod)
			for _, reason := range events {
				s.put(fx.Raw{&v1.Event{InvolvedObject: v1.ObjectReference{UID: pod.UID}, Reason: reason}})
			}
		}
	}
	stranded, untrue := []check.Rule{check.NoStranding}, []check.Rule{check.TrueReasons}
	cases{
		"no node in its zone":    {waits(truly, fx.Node("n", "b")), nil},
		"a node has room":        {waits(truly, fx.Node("n", "a")), stranded},
		"the node has no slot":   {waits(says(v1alpha1.AnnotationNeededReason, "VolumeLimit"), fx.Node("n", "a").WithSlots(0)), nil},
		"a group could help":     {waits(truly, group("g")), stranded},
		"the group is full":      {waits(truly, group("g").With(func(s *spec) { s.MaxNodes = new(int32(0)) })), nil},
		"its method is None":     {waits(truly, group("g").WithMethod(v1alpha1.MethodNone)), nil},
		"below the cutoff":       {waits(func(p *fx.PodBuilder) { p.Spec.Priority = new(int32(-11)) }, group("g")), nil},
		"a pod needed the flush": {func(s *script) { s.vitals.Flushed = 1 }, stranded},

		"the wrong zones":  {waits(says(v1alpha1.AnnotationNeededZones, "a,b")), untrue},
		"the wrong reason": {waits(says(v1alpha1.AnnotationNeededReason, "VolumeLimit")), untrue},
		"no condition":     {waits(func(p *fx.PodBuilder) { p.Status.Conditions = nil }), untrue},
		"no request":       {waits(func(p *fx.PodBuilder) { refused(p, v1alpha1.PodReasonWaitingForNode) }), untrue},

		"two nodes did not help":          {waits(truly, refusedIn("a", 2)), nil},
		"they were in another zone":       {waits(truly, refusedIn("b", 2)), stranded},
		"only one of them was ordered":    {waits(truly, refusedIn("a", 1)), stranded},
		"its hour went to another's pods": {answeredBy("g"), nil},
		"the other group answered itself": {answeredBy(""), stranded},

		"no zones for a spread":             {second(group("g"), 0), untrue},
		"below the cutoff it sees no group": {second(group("g"), -11), nil},
		"the empty zones have failed":       {second(failed(v1alpha1.Failure{}), 0), nil},
		"it is told which setting holds it": {asksToWait("NeedsZone", "WaitingForZone"), nil},
		"it names no zone that it may not order from": {func(s *script) {
			pod := refused(fx.Pod("second").WithSpread(fx.HardSpread("web")), v1.PodReasonUnschedulable).
				WithAnnotation(v1alpha1.AnnotationNeededZones, "b").WithAnnotation(v1alpha1.AnnotationNeededReason, "ZoneSpread")
			pod.Spec.Priority = new(int32(-11))
			s.put(group("g"), fx.Node("n", "a"), fx.Node("m", "b").Booting(), fx.Pod("first").WithLabels(fx.App("web")).OnNode("n"), pod)
			s.put(fx.Raw{&v1.Event{InvolvedObject: v1.ObjectReference{UID: pod.UID}, Reason: "NeedsZone"}})
		}, nil},
		"it is not told":                   {asksToWait("NeedsZone"), untrue},
		"they failed another namespace":    {second(failed(v1alpha1.Failure{Namespace: "other"}), 0), untrue},
		"they failed for want of a driver": {second(failed(v1alpha1.Failure{Choices: []string{"CSI driver " + fx.EBS}}), 0), untrue},

		"an annotation outlasts the wait": {waits(func(p *fx.PodBuilder) {
			delete(p.OnNode("n").Annotations, v1alpha1.AnnotationNeededReason)
		}), []check.Rule{check.NoLitter}},
	}.run(t, (*check.Checker).AtRest)
}

func TestEmptied(t *testing.T) {
	litter := []check.Rule{check.NoLitter}
	launched := func(notes ...history.Note) func(*script) {
		return func(s *script) {
			g := group("g").WithMethod(v1alpha1.MethodAWSLaunch)
			g.Status.Requests = []v1alpha1.Request{{ID: "r", Zone: "a", State: v1alpha1.RequestLaunched, Instance: "i-1"}}
			s.put(g)
			s.Notes = notes
		}
	}
	cases{
		"nothing":       {func(s *script) { s.put(group("g"), fx.Node("n", "a")) }, nil},
		"a placeholder": {func(s *script) { s.put(placeholder("p", "r")) }, litter},
		"a request":     {func(s *script) { s.request(group("g")) }, litter},
		"a label":       {func(s *script) { s.put(fx.Node("n", "a").WithLabels(fx.Labels{v1alpha1.LabelRefused: "true"})) }, litter},
		"a mark": {func(s *script) {
			node := fx.Node("n", "a")
			node.Annotations = map[string]string{v1alpha1.AnnotationScaleDownMark: "x"}
			s.put(node)
		}, litter},
		"an instance that may yet join":           {launched(), nil},
		"a request whose instance was terminated": {launched(history.Note{Kind: history.Termination, Text: "i-1"}), litter},

		"a hold":     {func(s *script) { s.vitals.Holds = 1 }, litter},
		"goroutines": {func(s *script) { s.vitals.IdleGoroutines, s.vitals.Goroutines = 20, 30 }, litter},
	}.run(t, (*check.Checker).Emptied)
}

func TestSharesNoCodeWithTheProduct(t *testing.T) {
	for _, dir := range []string{".", "../history"} {
		pkg, err := build.ImportDir(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			own, ours := strings.CutPrefix(path, "zonewise.dev/zonewise/")
			if ours && own != "pkg/apis/v1alpha1" && own != "test/soak/history" || strings.HasPrefix(path, "k8s.io/kubernetes") {
				t.Errorf("package %s imports %s", pkg.Name, path)
			}
		}
	}
}
