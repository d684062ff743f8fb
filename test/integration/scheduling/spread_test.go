package scheduling_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func constrained(edit func(*v1.TopologySpreadConstraint)) func(*fx.PodBuilder) {
	return func(p *fx.PodBuilder) { edit(&p.Spec.TopologySpreadConstraints[0]) }
}

// In each case zone b has no replica unless the case says so, and takes no pod. So one more
// pod of the app is bound in zone a if nothing counts there, and otherwise needs zone b.
func TestWhatCountsInASpread(t *testing.T) {
	c := start(t)
	c.Create(node("a1"), closed("b1"), fx.Namespace("team", nil))
	withDisk := func(app string, replicas int32, ordinal int) *fx.SetBuilder {
		set := statefulSet(app, replicas)
		c.Create(set, set.ReplicaDisk(ordinal, "a"))
		return set
	}
	terminating := func(pod *fx.PodBuilder) {
		c.Create(pod.OnNode("a1").With(func(p *v1.Pod) { p.Finalizers = []string{"example.com/hold"} }))
		c.Delete(pod)
	}
	pending := func(app string, claim *fx.ClaimBuilder) {
		c.Create(claim, member(app, app, claim.Name).ScheduledBy("nobody"))
	}
	byClaims := func(selector string) func(*fx.PodBuilder) {
		return func(p *fx.PodBuilder) { p.WithAnnotation(v1alpha1.AnnotationReplicaClaims, selector) }
	}
	cases := map[string]struct {
		given    func(app string)
		pod      func(*fx.PodBuilder)
		wantHeld bool
	}{
		"running":         {given: func(app string) { c.Create(member(app, app).OnNode("a1")) }, wantHeld: true},
		"other-namespace": {given: func(app string) { c.Create(member(app, app).InNamespace("team").OnNode("a1")) }},
		"terminating":     {given: func(app string) { terminating(member(app, app)) }},

		"pending-with-disk":     {given: func(app string) { pending(app, fx.Disk(app, "a")) }, wantHeld: true},
		"pending-regional-disk": {given: func(app string) { pending(app, fx.Disk(app, "a", "b")) }},
		"pending-without-disk":  {given: func(app string) { pending(app, fx.Claim(app)) }},
		"being-provisioned":     {given: func(app string) { pending(app, fx.Claim(app).WithSelectedNode("a1").WithLabels(stalled)) }, wantHeld: true},

		"absent-replica":      {given: func(app string) { withDisk(app, 1, 0) }, wantHeld: true},
		"terminating-replica": {given: func(app string) { terminating(withDisk(app, 1, 0).Replica(0)) }, wantHeld: true},
		"left-by-scale-down":  {given: func(app string) { withDisk(app, 1, 1) }},
		"below-first-ordinal": {given: func(app string) {
			withDisk(app, 1, 0)
			rig.Edit(c.Case, app, func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5} })
		}},
		"counted-once": {given: func(app string) {
			c.Create(withDisk(app, 1, 0).Replica(0).ScheduledBy("nobody"), member(app, app).OnNode("b1"))
		}},

		"operators-claim": {given: func(app string) { c.Create(fx.Disk(app, "a").WithLabels(fx.Labels{"cluster": "one"})) }, pod: byClaims("cluster=one"), wantHeld: true},
		"claims-in-place-of-pods": {given: func(app string) {
			c.Create(fx.Disk(app, "a").WithLabels(fx.Labels{"cluster": "two"}), member(app, app, app).OnNode("a1"),
				fx.Disk(app+"-b", "b").WithLabels(fx.Labels{"cluster": "two"}))
		}, pod: byClaims("cluster in (two)")},

		"max-skew": {
			given: func(app string) { c.Create(member(app, app).OnNode("a1")) },
			pod:   constrained(func(s *v1.TopologySpreadConstraint) { s.MaxSkew = 2 }),
		},
		"match-label-keys": {
			given: func(app string) { c.Create(member(app, app).WithLabels(fx.Labels{"revision": "1"}).OnNode("a1")) },
			pod: func(p *fx.PodBuilder) {
				p.WithLabels(fx.Labels{"revision": "2"}).Spec.TopologySpreadConstraints[0].MatchLabelKeys = []string{"revision"}
			},
		},
		"taints-honoured": {
			given: func(app string) { c.Create(member(app, app).OnNode("a1")) },
			pod:   constrained(func(s *v1.TopologySpreadConstraint) { s.NodeTaintsPolicy = new(v1.NodeInclusionPolicyHonor) }),
		},
		"schedule-anyway": {
			given: func(app string) { withDisk(app, 1, 0) },
			pod:   constrained(func(s *v1.TopologySpreadConstraint) { s.WhenUnsatisfiable = v1.ScheduleAnyway }),
		},
		"own-disk": {
			given: func(app string) { c.Create(member(app, app).OnNode("a1"), fx.Disk("own", "a")) },
			pod:   func(p *fx.PodBuilder) { p.Spec.Volumes = fx.Pod("", "own").Spec.Volumes },
		},
	}
	for app, tc := range cases {
		tc.given(app)
	}
	c.catchUp()
	for app, tc := range cases {
		pod := member(app, app+"-next")
		if tc.pod != nil {
			tc.pod(pod)
		}
		c.Create(pod)
	}
	for app, tc := range cases {
		if tc.wantHeld {
			c.refused(app + "-next")
			c.Eventually(c.demandIs(app+"-next", "b", forSpread))
		} else {
			c.Bound(app+"-next", "a1")
		}
	}
}

func TestOnlyAnEligibleGroupMakesADomain(t *testing.T) {
	c := start(t)
	wanted := fx.Labels{"team": "db", v1.LabelArchStable: "arm64"}
	group := func(zone string, more fx.Labels) *fx.GroupBuilder {
		more["team"], more["pool"] = "db", zone
		return manual(zone, zone).WithLabels(more)
	}
	c.given(node("a1").WithLabels(wanted), member("web", "first").OnNode("a1"),
		fx.Class("ceph").WithNodeResources("[{name: memory, quantity: 2Gi}]"), fx.Claim("data").WithClass("ceph"),
		group("unstated-well-known-label", fx.Labels{}),
		group("tolerated", fx.Labels{}).WithTaint("db", ""),
		group("just-large-enough", fx.Labels{}).WithResource(v1.ResourceMemory, "4Gi"),
		group("tainted", fx.Labels{}).WithTaint("builds", ""),
		group("other-architecture", fx.Labels{v1.LabelArchStable: "amd64"}),
		group("small", fx.Labels{}).WithResource(v1.ResourceCPU, "50m"),
		group("small-with-volumes", fx.Labels{}).WithResource(v1.ResourceMemory, "3Gi"),
		group("limited", fx.Labels{}), fx.Limit("none").WithMaxVolumes(0).OnNodes(pool("limited")),
		manual("unstated-label", "unstated-label").WithLabels(pool("unstated-label")))
	c.Create(member("web", "next", "data").WithNodeSelector(wanted).Tolerating("db").WithRequest(v1.ResourceMemory, "2Gi"))
	c.refused("next")
	c.Needs("next", "just-large-enough", "tolerated", "unstated-well-known-label")
}

func TestDomainsAreCutDownToTheVolumesZones(t *testing.T) {
	c := start(t)
	c.given(manual("all", "a", "b", "c"), node("a1"), node("b1"), fx.Class("ab").InZones("a", "b"))
	template := member("kv", "kv")
	template.Spec.TopologySpreadConstraints[0].MinDomains = new(int32(3))
	c.Eventually(c.spreadIs(perZone{"a": 2, "b": 2}, c.replicas(fx.StatefulSet(template, 4).WithClaims(fx.Claim("data").WithClass("ab")))...))
}

func TestMinDomainsCountsGroups(t *testing.T) {
	c := start(t)
	c.given(manual("all", "a", "b"), node("a1"), node("b1"))
	pods := c.members("web", 3, constrained(func(s *v1.TopologySpreadConstraint) { s.MinDomains = new(int32(3)) }))
	c.Eventually(c.spreadIs(perZone{"a": 1, "b": 1, unbound: 1}, pods...))
	c.editGroup("all", func(spec *v1alpha1.NodeGroupSpec) { spec.Zones = []string{"a", "b", "c"} })
	c.Needs("web-2", "c")
}

func TestOtherKeysSpreadAsInStock(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a", "b", "c"), node("a1"))
	pods := c.members("web", 2, constrained(func(s *v1.TopologySpreadConstraint) { s.TopologyKey, s.MinDomains = fx.HostKey, new(int32(2)) }))
	c.Eventually(all(c.spreadIs(perZone{"a": 1, unbound: 1}, pods...), c.reasonIs("web-1", unschedulable)))
	c.Create(node("a2"))
	c.Bound("web-1", "a2")
	same(c, "placeholders", 0, c.history.ordered())
}

func TestScheduleAnywayScoresWithAbsentReplicas(t *testing.T) {
	c := start(t)
	set := statefulSet("kv", 3)
	// By resources alone, a1 is the better node.
	c.Create(node("a1"), node("b1"), fx.Pod("filler").WithRequest(v1.ResourceCPU, "1").OnNode("b1"), set)
	c.given(set.ReplicaDisk(0, "a"), set.ReplicaDisk(1, "a"), set.ReplicaDisk(2, "a"))
	pods := c.members("kv", 2, constrained(func(s *v1.TopologySpreadConstraint) { s.WhenUnsatisfiable = v1.ScheduleAnyway }), func(p *fx.PodBuilder) { p.Name += "-soft" })
	c.Eventually(c.spreadIs(perZone{"b": 2}, pods[0]+"-soft", pods[1]+"-soft"))
}

func TestNewReplicasAvoidTheZoneOfAbsentOnes(t *testing.T) {
	c := start(t)
	set := statefulSet("kv", 6)
	c.Create(node("a1"), node("b1"), node("c1"), set)
	c.given(set.ReplicaDisk(0, "a"), set.ReplicaDisk(1, "a"), set.ReplicaClaim(2), set.ReplicaClaim(3), set.ReplicaClaim(4), set.ReplicaClaim(5))
	c.Create(set.Replica(2), set.Replica(3), set.Replica(4), set.Replica(5))
	c.Eventually(c.spreadIs(perZone{"b": 2, "c": 2}, "kv-2", "kv-3", "kv-4", "kv-5"))
	c.Create(set.Replica(0), set.Replica(1))
	c.Eventually(c.spreadIs(perZone{"a": 2}, "kv-0", "kv-1"))
}
