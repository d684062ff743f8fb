package diagnose

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

type prospectKey struct {
	shape, namespace, zones string
	priority                int32
	ours                    bool
}

// WhyUnserved says why nothing would get the pod a node in its disks' zones, though some group is eligible there.
// It is "" if something would. The pod need not exist, so the caller says whether zonewise schedules it.
func (d *Doctor) WhyUnserved(p *simulator.Pod, ours bool) string {
	within := p.Volumes.Zones()
	// Karpenter sees a disk's zone, whoever schedules the pod.
	if slices.ContainsFunc(GroupsFor(p, within), func(g *groups.Group) bool { return g.Method == v1alpha1.MethodKarpenter }) {
		return ""
	}
	if !ours && !d.isAssisted(p.Pod) {
		return "the pod has another scheduler: " + HandOver("the pod")
	}
	key := prospectKey{p.Shape, p.Namespace, within.String(), corev1.PodPriority(p.Pod), ours}
	why, known := d.prospects[key]
	if !known {
		if len(d.prospects) == maxSurveys {
			clear(d.prospects)
		}
		why = d.planAlone(p, ours)
		d.prospects[key] = why
	}
	return why
}

// planAlone asks the planner about the pod and its disks as if no other pod mattered, and returns its objection.
func (d *Doctor) planAlone(p *simulator.Pod, ours bool) string {
	pod := *p.Pod
	pod.Spec.Volumes, pod.Spec.TopologySpreadConstraints = workloads.Mounts(p.Volumes), nil
	if affinity := pod.Spec.Affinity; affinity != nil {
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	m := d.Fresh()
	alone := newWaiting(m, &pod, ours)
	outcome := plan.Make(plan.Input{Model: m, Pods: []*plan.Pod{alone}, Caps: plan.DefaultCaps()}).Outcomes[pod.UID]
	if outcome.Kind == plan.Ordered {
		if message, broken := notReady(outcome.Order.Group); broken {
			return fmt.Sprintf("NodeGroup %s is not Ready: %s", outcome.Order.Group.Name, message)
		}
	}
	return outcome.Why
}
