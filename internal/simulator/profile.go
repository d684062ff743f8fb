package simulator

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// Profile says which of zonewise's plugins judge a pod. The zero value is the stock scheduler.
type Profile struct {
	VolumeTopology, ZoneSpread, AttachLimit, ZoneDemand bool
	// Constraints returns the pod's spread constraints, or the defaults that apply to it. Nil means its own.
	Constraints func(*v1.Pod) []v1.TopologySpreadConstraint
}

// FullProfile returns the default profile, which has all four plugins.
func FullProfile() Profile {
	return Profile{VolumeTopology: true, ZoneSpread: true, AttachLimit: true, ZoneDemand: true}
}

// SpreadsOverZones reports whether ZoneSpread could hold the pod by a constraint on zones.
func (p *Profile) SpreadsOverZones(keys zones.Keys, pod *v1.Pod) bool {
	return p.ZoneSpread && slices.ContainsFunc(p.constraintsOf(pod), func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.DoNotSchedule && keys.Has(c.TopologyKey)
	})
}

// IsHeldBySpread reports whether a hard constraint on zones applies to the pod, with its disks as they are.
func (p *Profile) IsHeldBySpread(view *cluster.View, pod *v1.Pod) bool {
	return p.ZoneSpread && slices.ContainsFunc(p.constraintsOf(pod), func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.DoNotSchedule && view.Keys.Has(c.TopologyKey) && !spread.IsExempt(view, volumes.Of(view, pod), c.TopologyKey)
	})
}

func (p *Profile) constraintsOf(pod *v1.Pod) []v1.TopologySpreadConstraint {
	if p.Constraints == nil {
		return pod.Spec.TopologySpreadConstraints
	}
	return p.Constraints(pod)
}
