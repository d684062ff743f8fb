package groups

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/limits"
	"zonewise.dev/zonewise/internal/resources"
	"zonewise.dev/zonewise/internal/zones"
)

// Offer is a group that is eligible for a pod.
type Offer struct {
	Group *Group
	// Zones are those in which it is, in the order of its spec.
	Zones []string
	// Choices are what the pod's node affinity asks that the group does not vouch for.
	Choices []string
	// Profile is what a failure of this pod would mark the group's zone for.
	Profile Profile
}

// Eligibility is the groups that could give a pod a node. It is immutable.
type Eligibility struct {
	Offers []Offer
	// Zones are those with an offer, sorted.
	Zones []string
	// Unavailable are the zones where every offer is marked for this pod, or disabled.
	Unavailable []string
}

// applicant is a pod, prepared for many groups.
type applicant struct {
	pod   *v1.Pod
	need  *limits.Need
	terms []v1.NodeSelectorTerm
	size  resources.Amounts
	names []v1.ResourceName
}

func newApplicant(pod *v1.Pod, need *limits.Need) *applicant {
	size := need.Size()
	return &applicant{pod: pod, need: need, terms: zones.PodTerms(pod), size: size, names: slices.Sorted(maps.Keys(size))}
}

// Eligible judges every group for the pod.
func (c *Catalog) Eligible(pod *v1.Pod, need *limits.Need) *Eligibility {
	e := &Eligibility{}
	if len(c.Groups) == 0 {
		return e
	}
	a, bulk, quirks := newApplicant(pod, need), need.Bulk(), Quirks(c.keys, pod)
	var drivers []string
	for _, driver := range need.Awaited() {
		drivers = append(drivers, "CSI driver "+driver)
	}
	hope := map[string]bool{}
	for _, g := range c.Groups {
		in, _ := g.judge(a)
		if len(in) == 0 {
			continue
		}
		choices := g.choices(a.terms)
		offer := Offer{Group: g, Zones: in, Choices: choices, Profile: newProfile(bulk, slices.Concat(choices, quirks))}
		offer.Profile.Drivers = drivers
		e.Offers = append(e.Offers, offer)
		for _, zone := range in {
			hope[zone] = hope[zone] || !g.IsDisabled(zone) && offer.Mark(zone) == nil
		}
	}
	e.Zones = slices.Sorted(maps.Keys(hope))
	maps.DeleteFunc(hope, func(_ string, alive bool) bool { return alive })
	e.Unavailable = slices.Sorted(maps.Keys(hope))
	return e
}

// Explain returns the zones in which the group is eligible for the pod. If there are none, it says why.
func (g *Group) Explain(pod *v1.Pod, need *limits.Need) (eligibleIn []string, whyNot string) {
	in, why := g.judge(newApplicant(pod, need))
	if len(in) > 0 {
		return in, ""
	}
	return nil, why()
}

// judge returns its reason as a function, since most callers never read it.
func (g *Group) judge(a *applicant) ([]string, func() string) {
	if g.Problem != "" {
		return nil, func() string { return g.Problem }
	}
	if taint, repelled := corev1.FindMatchingUntoleratedTaint(logr.Discard(), g.Taints, a.pod.Spec.Tolerations, cluster.Repels, true); repelled {
		return nil, func() string { return "the pod does not tolerate its taint " + taint.ToString() }
	}
	allowed, obstacle := g.zonesFor(a.terms, g.IsUnknown)
	in := allowed.Among(g.Spec.Zones)
	switch {
	case len(in) > 0:
	case allowed.IsEmpty() && obstacle != nil:
		return nil, func() string { return fmt.Sprintf("its spec.labels do not meet the pod's %.200s", describe(*obstacle)) }
	default:
		return nil, func() string { return fmt.Sprintf("the pod's node affinity allows %.200s", allowed) }
	}
	for _, name := range a.names {
		if room := g.Room(name); a.size[name] > room {
			return nil, func() string {
				return fmt.Sprintf("the pod needs %s of %s, and its spec.allocatable has %s", resources.Quantity(name, a.size[name]), name, resources.Quantity(name, room))
			}
		}
	}
	var refusal *limits.Gauge
	node := &limits.Node{Unknown: g.IsUnknown, Free: g.Room, Drivers: func(string) (int64, bool) { return g.Slots, true }}
	in = slices.DeleteFunc(in, func(zone string) bool {
		node.Labels = g.LabelsIn(zone)
		gauge := a.need.Check(node)
		if gauge != nil {
			refusal = gauge
		}
		return gauge != nil
	})
	return in, func() string { return "the pod " + refusal.Sentence("a new node") }
}
