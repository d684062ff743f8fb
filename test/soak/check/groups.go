package check

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// eligible reports whether a new node of the group in the zone would take the pod, whose zone the
// soak restricts only by disks and spread. Its VolumeLimits always leave an empty node room for one pod.
func (v *view) eligible(group *v1alpha1.NodeGroup, zone string, pod *v1.Pod) bool {
	cpu, stated := group.Spec.Allocatable[v1.ResourceCPU]
	return slices.Contains(group.Spec.Zones, zone) && selects(pod, labelsIn(group, zone)) &&
		(!stated || requestOf(pod, v1.ResourceCPU)+sum(v.disksOf(pod), "").cpu <= cpu.MilliValue())
}

// unavailable reports whether the group's zone is disabled, or has a failure that holds for the pod.
func (v *view) unavailable(group *v1alpha1.NodeGroup, zone string, pod *v1.Pod) bool {
	if slices.Contains(group.Spec.DisabledZones, zone) {
		return true
	}
	status, disks := group.Status.Zone(zone), sum(v.disksOf(pod), "")
	return status != nil && slices.ContainsFunc(status.Failures, func(f v1alpha1.Failure) bool {
		// A disk's driver is the only choice that the soak's pods have.
		if f.Namespace != "" && f.Namespace != pod.Namespace || slices.ContainsFunc(f.Choices, func(choice string) bool {
			return !slices.ContainsFunc(v.disksOf(pod), func(d disk) bool { return strings.Contains(choice, d.driver) })
		}) {
			return false
		}
		for name, failed := range f.Size {
			own := requestOf(pod, name)
			switch {
			case name == v1.ResourceCPU:
				own += disks.cpu
			case name == v1.ResourceStorage:
				own = disks.bytes * 1000
			case strings.HasPrefix(string(name), v1.ResourceAttachableVolumesPrefix):
				own = disks.slots * 1000
			}
			if failed.MilliValue() > own {
				return false
			}
		}
		return true
	})
}

// permits reports whether the namespace may order from the group. The soak never relabels a namespace.
func (c *Checker) permits(group *v1alpha1.NodeGroup, namespace string) bool {
	return matches(group.Spec.ScaleUp.NamespaceSelector, c.namespaces.get("", namespace).first().Labels)
}

func (c *Checker) mayOrder(group *v1alpha1.NodeGroup, pod *v1.Pod) bool {
	return !isExpendable(pod) && c.permits(group, pod.Namespace)
}

func outstanding(group *v1alpha1.NodeGroup) []v1alpha1.Request {
	return slices.DeleteFunc(slices.Clone(group.Status.Requests), func(r v1alpha1.Request) bool { return !r.Outstanding() })
}

// chargedTo returns the requests that count against the group's caps now: those that it may yet answer, and those that it has.
func (c *Checker) chargedTo(group *v1alpha1.NodeGroup) (requests []v1alpha1.Request) {
	all := c.groups.at(latest)
	for _, g := range all {
		for _, r := range g.Status.Requests {
			payer := g.Name
			if slices.ContainsFunc(all, func(other *v1alpha1.NodeGroup) bool { return other.Name == r.NodeGroup }) {
				payer = r.NodeGroup
			}
			if payer == group.Name && r.State != v1alpha1.RequestAbandoned || r.Outstanding() && slices.Contains(r.Alternatives, group.Name) {
				requests = append(requests, r)
			}
		}
	}
	return requests
}

func requestIn(group *v1alpha1.NodeGroup, id string) *v1alpha1.Request {
	for i := range group.Status.Requests {
		if group.Status.Requests[i].ID == id {
			return &group.Status.Requests[i]
		}
	}
	return nil
}
