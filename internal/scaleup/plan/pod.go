package plan

import (
	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/volumes"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Pod is a waiting pod.
type Pod struct {
	*fit.Pod
	Demand demand.Demand
	// Assisted is set for another scheduler's pod.
	Assisted bool
	// Covered is set if a request covered the pod in the plan before.
	Covered bool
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
	return p
}

// MayAssist reports whether another scheduler's pod may have a node ordered: its namespace asks for that, and its disks tie it to zones.
func MayAssist(view *cluster.View, pod *v1.Pod) bool {
	namespace := view.Namespaces.Get(pod.Namespace)
	return namespace != nil && namespace.Labels[v1alpha1.LabelAssist] == "true" && pod.Namespace != v1alpha1.PlaceholderNamespace &&
		!volumes.Of(view, pod).Zones().IsAny()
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
