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

// unavailable reports whether the group's zone is disabled, or marked by the failure of a pod that is no larger.
func (v *view) unavailable(group *v1alpha1.NodeGroup, zone string, pod *v1.Pod) bool {
	if slices.Contains(group.Spec.DisabledZones, zone) {
		return true
	}
	status, disks := group.Status.Zone(zone), sum(v.disksOf(pod), "")
	return status != nil && slices.ContainsFunc(status.Failures, func(f v1alpha1.Failure) bool {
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

func requestIn(group *v1alpha1.NodeGroup, id string) *v1alpha1.Request {
	for i := range group.Status.Requests {
		if group.Status.Requests[i].ID == id {
			return &group.Status.Requests[i]
		}
	}
	return nil
}
