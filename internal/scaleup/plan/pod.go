package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/spread"
)

// Pod is a waiting pod.
type Pod struct {
	*fit.Pod
	Demand demand.Demand
	// Unseen is set if even an autoscaler that knows zones, disks and slots would get the pod's need wrong.
	Unseen bool
	// Assisted is set for another scheduler's pod.
	Assisted bool
	// Covered is set if a request covered the pod in the plan before.
	Covered bool
	// GaveUp says why the pod orders no more nodes, or is "".
	GaveUp string
	// Refuses, if set, reports a node that the scheduler has found not to take the pod, for a reason that the model lacks.
	Refuses func(*fit.Node) bool
}

// NewPod works out a waiting pod's demand. It must be called before anything is seated in the model.
// It returns nil for a pod that is past the model's ShapeLimit.
func NewPod(m *fit.Model, pod *v1.Pod, profile fit.Profile) *Pod {
	p := &Pod{Pod: m.Pod(pod, profile)}
	if p.Pod == nil {
		return nil
	}
	p.Demand = demand.Of(m, p.Pod)
	p.Unseen = p.Demand.Unseen || !p.Need.Requests.Covers(p.Need.Size()) ||
		slices.ContainsFunc(p.Spread.Constraints, func(c *spread.Constraint) bool { return !c.IsStock() }) ||
		len(p.Demand.Zones.Among(p.Eligibility.Unavailable)) > 0 && len(p.Demand.Needed) != 1
	return p
}

// StepsIn reports whether the pod needs something that an autoscaler, left alone, would get wrong.
func (p *Pod) StepsIn() bool {
	d := &p.Demand
	if d.Obstacle != "" {
		return false
	}
	// Replicas that must spread each have a free choice until the first is placed. Planned together, they have not.
	together := p.Profile.ZoneSpread && (p.Spread.Couples() || p.Covered && p.Spread.OnZones()) || p.Ties.Couples() || p.Covered && p.Ties.OnZones()
	return len(d.Needed) > 0 || d.Limit != nil || together || p.Covered && d.FitsNow
}
