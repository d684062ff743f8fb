package plan

import (
	"crypto/sha256"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Pod is a waiting pod.
type Pod struct {
	*simulator.Pod
	Demand demand.Demand
	// Digest stands for what the pod asks of a node, its zone aside.
	Digest v1alpha1.Need
	// Assisted is set for another scheduler's pod.
	Assisted bool
	// Declined is set if Cluster Autoscaler's last word on the pod itself is that it will add no node.
	Declined bool
	// Covered is set if a request covered the pod in the plan before.
	Covered bool
	// Refuses, if set, reports a node that the scheduler has found not to take the pod, for a reason that the model lacks.
	Refuses func(*simulator.Node) bool

	// topology is what its volumes ask of a node beside a zone.
	topology string
	// crowded is set by the planner if the pod is one of more than an autoscaler's nodes could attach.
	crowded bool
}

// NewPod works out a waiting pod's demand. It must be called before anything is seated in the model.
// It returns nil for a pod that is past the model's ShapeLimit.
func NewPod(m *simulator.Model, pod *v1.Pod, scope simulator.Profile) *Pod {
	p := &Pod{Pod: m.Pod(pod, scope)}
	if p.Pod == nil {
		return nil
	}
	p.Demand = demand.Of(m, p.Pod)
	for i := range p.Volumes {
		for _, term := range p.Volumes[i].Terms {
			for _, r := range term.MatchExpressions {
				if !m.View.Keys.Has(r.Key) {
					p.topology += r.String()
				}
			}
		}
	}
	p.Digest = v1alpha1.Need(fmt.Sprintf("%.8x", sha256.Sum256([]byte(pod.Namespace+" "+p.topology+p.Shape))))
	return p
}

// MayAssist reports whether another scheduler's pod may have a node ordered: its namespace asks for that, and its disks tie it to zones.
func MayAssist(view *cluster.View, pod *v1.Pod) bool {
	namespace := view.Namespaces.Get(pod.Namespace)
	return namespace != nil && namespace.Labels[v1alpha1.LabelAssist] == "true" && pod.Namespace != v1alpha1.PlaceholderNamespace &&
		!volumes.Of(view, pod).Zones().IsAny()
}

// isParticular reports whether zonewise knows something of the node that the pod needs. Any node that an autoscaler adds will do for other pods.
func (p *Pod) isParticular() bool {
	d := &p.Demand
	return d.Obstacle == "" && (len(d.Needed) > 0 || d.Limit != nil || d.Stock.NeedsPool || len(d.Zones.Among(p.Eligibility.Refused)) > 0 ||
		p.crowded || p.Covered || p.isCoupled())
}

// isCoupled reports whether the pod is one of several that must spread. Each has a free choice until the first is placed. Planned together, they have not.
func (p *Pod) isCoupled() bool {
	return p.Profile.ZoneSpread && p.Spread.Couples() || p.AffinityTerms.Couples()
}
