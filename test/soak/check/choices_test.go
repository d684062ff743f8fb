package check_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/soak/check"
	"zonewise.dev/zonewise/test/soak/history"
)

var overcommit = []check.Rule{check.NoOvercommit}

func TestLimits(t *testing.T) {
	// Two pods wait for a node of one slot. The leader binds the second, after whatever becomes of the first.
	after := func(meanwhile func(s *script, first *fx.PodBuilder)) func(*script) {
		return func(s *script) {
			s.put(fx.Node("n", "a").WithSlots(1))
			first, second := s.withDisk("first"), s.withDisk("second")
			s.sync()
			meanwhile(s, first)
			s.bind(second, "n")
		}
	}
	alone := func(node *fx.NodeBuilder, class string, limits ...fx.Fixture) func(*script) {
		return func(s *script) {
			pod := fx.Pod("p", "d").WithRequest("cpu", "2")
			s.put(append(limits, node, fx.Disk("d", "a").WithClass(class), pod)...)
			s.sync()
			s.bind(pod, "n")
		}
	}
	cases{
		"the node is empty":           {after(func(*script, *fx.PodBuilder) {}), nil},
		"its own binding, not shown":  {after(func(s *script, p *fx.PodBuilder) { s.bind(p, "n") }), overcommit},
		"its own, the reply lost":     {after(func(s *script, p *fx.PodBuilder) { s.bind(p, "n").Lost = true }), nil},
		"its own, lost and shown":     {after(func(s *script, p *fx.PodBuilder) { s.bind(p, "n").Lost = true; s.sync() }), overcommit},
		"its own, since deleted":      {after(func(s *script, p *fx.PodBuilder) { s.bind(p, "n"); s.delete(p.Pod); s.send() }), nil},
		"a deletion it was not sent":  {after(func(s *script, p *fx.PodBuilder) { s.bind(p, "n"); s.delete(p.Pod) }), overcommit},
		"another's, on a stale watch": {after(func(s *script, p *fx.PodBuilder) { s.put(p.OnNode("n")); s.now = s.now.Add(time.Hour) }), nil},
		"another's, just sent":        {after(func(s *script, p *fx.PodBuilder) { s.put(p.OnNode("n")); s.send() }), nil},
		"another's, long since sent":  {after(func(s *script, p *fx.PodBuilder) { s.put(p.OnNode("n")); s.sync() }), overcommit},
		"another's, sent in a pause": {after(func(s *script, p *fx.PodBuilder) {
			from := s.tick()
			s.put(p.OnNode("n"))
			s.sync()
			s.Spells = append(s.Spells, history.Spell{Replica: leader, From: from, To: s.tick()})
		}), nil},
		"a lingering attachment": {after(func(s *script, _ *fx.PodBuilder) { s.put(fx.Attachment("first", "n")); s.sync() }), overcommit},
		"its own attachment": {after(func(s *script, p *fx.PodBuilder) {
			s.put(p.OnNode("n"), fx.Attachment("second", "n"))
			s.sync()
		}), nil},
		"a limit that it was just sent": {after(func(s *script, _ *fx.PodBuilder) { s.put(fx.Limit("l").WithMaxVolumes(0)); s.send() }), nil},

		"no driver":              {alone(fx.Node("n", "a").WithoutDriver(), "gp3"), overcommit},
		"two slots of one":       {alone(fx.Node("n", "a").WithSlots(1), "heavy"), overcommit},
		"a volume's CPU":         {alone(fx.Node("n", "a").WithResource("cpu", "6"), "heavy"), overcommit},
		"just the bytes":         {alone(fx.Node("n", "a"), "gp3", fx.Limit("l").WithMaxBytes("10Gi")), nil},
		"too many bytes":         {alone(fx.Node("n", "a"), "gp3", fx.Limit("l").WithMaxBytes("9Gi")), overcommit},
		"a limit on other nodes": {alone(fx.Node("n", "a"), "gp3", fx.Limit("l").WithMaxBytes("9Gi").OnNodes(fx.Labels{"x": "y"})), nil},
	}.run(t, always)
}

func TestSpread(t *testing.T) {
	// The leader sends two pods of a Deployment to zone a, and before that, one to each of the other nodes.
	twiceInA := func(policy v1alpha1.UnavailablePolicy, others []string, fixtures ...fx.Fixture) func(*script) {
		return func(s *script) {
			nodes := slices.Concat(others, []string{"a1", "a1"})
			var pods []*fx.PodBuilder
			for i := range nodes {
				pods = append(pods, fx.Pod(string(rune('p'+i))).WithSpread(fx.HardSpread("web")).WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, string(policy)))
				s.put(pods[i])
			}
			s.put(append(fixtures, fx.Node("a1", "a"))...)
			s.sync()
			for i, node := range nodes {
				s.bind(pods[i], node)
			}
		}
	}
	withoutC := func() *fx.GroupBuilder {
		return group("g").With(func(spec *v1alpha1.NodeGroupSpec) { spec.DisabledZones = []string{"c"} })
	}
	// Ordinal 0 has its disk in a, and 1 in b. The leader makes the disk of 2 in a.
	thirdDiskInA := func(size int32, g *fx.GroupBuilder) func(*script) {
		return func(s *script) {
			set := fx.StatefulSet(fx.Pod("db").WithSpread(fx.HardSpread("db")), size)
			claim := set.ReplicaClaim(2)
			s.put(g, fx.Node("a1", "a"), set, set.ReplicaDisk(0, "a"), set.ReplicaDisk(1, "b"), claim, set.Replica(2))
			s.sync()
			s.selectNode(claim, "a1")
		}
	}
	b1 := func() fx.Fixture { return fx.Node("b1", "b") }
	cases{
		"one zone":                     {twiceInA("", nil), nil},
		"another zone has a node":      {twiceInA("", nil, b1()), overcommit},
		"another zone has its pod":     {twiceInA("", []string{"b1"}, b1()), nil},
		"a third zone has a group":     {twiceInA("", []string{"b1"}, b1(), group("g")), overcommit},
		"the group is too small":       {twiceInA("", nil, group("g").WithResource("cpu", "50m")), nil},
		"Unavailable, with no node":    {twiceInA(v1alpha1.FairShare, []string{"b1"}, b1(), withoutC()), nil},
		"Unavailable, and Wait":        {twiceInA(v1alpha1.Wait, []string{"b1"}, b1(), withoutC()), overcommit},
		"Ignore keeps the other zones": {twiceInA(v1alpha1.Ignore, nil, withoutC()), overcommit},

		"absent replicas count":        {thirdDiskInA(4, group("g")), overcommit},
		"a fair share of four is two":  {thirdDiskInA(4, withoutC()), nil},
		"a fair share of three is one": {thirdDiskInA(3, withoutC()), overcommit},
		"a later pod repeats the selection": {func(s *script) {
			set := fx.StatefulSet(fx.Pod("db").WithSpread(fx.HardSpread("db")), 2)
			claim, first := set.ReplicaClaim(1), set.Replica(1)
			s.put(fx.Node("a1", "a"), set, set.ReplicaDisk(0, "a"), claim, first)
			s.sync()
			s.selectNode(claim, "a1")
			s.delete(first.Pod)
			s.put(group("g"), set.Replica(1))
			s.sync()
			repeat := s.Calls[0]
			repeat.At, repeat.Done = s.tick(), s.tick()
			s.Calls = append(s.Calls, repeat)
		}, nil},
		"a disk fixes the zone": {func(s *script) {
			first, second := s.withDisk("first").WithSpread(fx.HardSpread("db")), s.withDisk("second").WithSpread(fx.HardSpread("db"))
			s.put(group("g"), fx.Node("a1", "a"), first, second)
			s.sync()
			s.bind(first, "a1")
			s.bind(second, "a1")
		}, nil},
		"bindings overtake each other": {func(s *script) {
			p, q, r := fx.Pod("p").WithSpread(fx.HardSpread("web")), fx.Pod("q").WithSpread(fx.HardSpread("web")), fx.Pod("r").WithSpread(fx.HardSpread("web"))
			s.put(fx.Node("a1", "a"), b1(), p, q, r)
			s.sync()
			s.bind(p, "a1")
			s.bind(r, "a1")
			s.bind(q, "b1")
		}, nil},
	}.run(t, always)
}

func TestSpreadWhileNoStatusCanBeWritten(t *testing.T) {
	// The second replica joins the first in zone a, after it has waited so long and so many writes were denied.
	joins := func(waited time.Duration, denied int) func(*script) {
		return func(s *script) {
			pod := refused(fx.Pod("second").WithLabels(fx.App("web")).WithSpread(fx.HardSpread("web")), v1.PodReasonUnschedulable)
			pod.Status.Conditions[0].LastTransitionTime.Time = s.now.Add(-waited)
			s.put(group("g"), fx.Node("n", "a"), fx.Pod("first").WithLabels(fx.App("web")).OnNode("n"), pod)
			s.sync()
			for range denied {
				s.Calls = append(s.Calls, history.Call{At: s.tick(), Replica: leader, Resource: history.NodeGroups, Name: "g", Status: http.StatusForbidden})
			}
			s.bind(pod, "n")
		}
	}
	broken := []check.Rule{check.NoOvercommit}
	cases{
		"past the timeout":       {joins(time.Hour, 8), nil},
		"within the timeout":     {joins(0, 8), broken},
		"after a passing denial": {joins(time.Hour, 1), broken},
	}.run(t, always)
}
