// Package resources does arithmetic on amounts of cpu, memory and other resources. Amounts are integers that stop at
// Unlimited, so that a huge quantity in a user's object cannot cause an overflow.
package resources

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"
)

// Unlimited is more than any node has. Sum and Times never exceed it, and adding it to itself does not overflow an
// int64.
const Unlimited int64 = 1<<62 - 1

// Amounts are quantities by resource: cpu in thousandths, all others in units.
type Amounts map[v1.ResourceName]int64

// Value converts a quantity of the named resource, rounding up.
func Value(name v1.ResourceName, q resource.Quantity) int64 {
	scale, most := resource.Scale(0), Unlimited
	if name == v1.ResourceCPU {
		scale, most = resource.Milli, Unlimited/1000
	}
	if q.CmpInt64(most) >= 0 {
		return Unlimited
	}
	return q.ScaledValue(scale)
}

// Quantity is the inverse of Value.
func Quantity(name v1.ResourceName, value int64) *resource.Quantity {
	switch {
	case name == v1.ResourceCPU:
		return resource.NewMilliQuantity(value, resource.DecimalSI)
	case value%1024 == 0 && value%1_000_000 != 0:
		return resource.NewQuantity(value, resource.BinarySI)
	default:
		return resource.NewQuantity(value, resource.DecimalSI)
	}
}

// Sum adds two amounts that are not negative.
func Sum(a, b int64) int64 { return min(a+b, Unlimited) }

// Times multiplies two amounts that are not negative.
func Times(a, b int64) int64 {
	if b != 0 && a > Unlimited/b {
		return Unlimited
	}
	return a * b
}

// FromList converts a ResourceList.
func FromList(list v1.ResourceList) Amounts {
	amounts := make(Amounts, len(list)+1)
	for name, q := range list {
		amounts[name] = Value(name, q)
	}
	return amounts
}

// OfPod returns what the pod requests of a node, as the scheduler counts it.
func OfPod(pod *v1.Pod) Amounts {
	spec := &pod.Spec
	useStatus := spec.NodeName != "" && mayBeResizing(pod)
	if !useStatus && len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.Overhead) == 0 && spec.Resources == nil {
		return FromList(spec.Containers[0].Resources.Requests) // There is nothing to add up.
	}
	return FromList(helpers.PodRequests(pod, helpers.PodResourcesOptions{UseStatusResources: useStatus}))
}

// mayBeResizing reports whether the pod's status may give other requests than its spec. That is rare, and to add up the
// status too takes three times as long.
func mayBeResizing(pod *v1.Pod) bool {
	return helpers.IsPodResizeInfeasible(pod) ||
		differ(pod.Spec.Containers, pod.Status.ContainerStatuses) || differ(pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
}

func differ(containers []v1.Container, statuses []v1.ContainerStatus) bool {
	for i := range statuses {
		status := &statuses[i]
		j := slices.IndexFunc(containers, func(c v1.Container) bool { return c.Name == status.Name })
		isOther := func(list v1.ResourceList) bool {
			return list != nil && (j < 0 || !maps.EqualFunc(list, containers[j].Resources.Requests, resource.Quantity.Equal))
		}
		if isOther(status.AllocatedResources) || status.Resources != nil && isOther(status.Resources.Requests) {
			return true
		}
	}
	return false
}

// List converts the amounts that are not zero.
func (a Amounts) List() v1.ResourceList {
	list := make(v1.ResourceList, len(a))
	for name, value := range a {
		if value != 0 {
			list[name] = *Quantity(name, value)
		}
	}
	return list
}

// Add adds other to a.
func (a Amounts) Add(other Amounts) {
	for name, value := range other {
		a[name] = Sum(a[name], value)
	}
}

// Least returns, of each resource, the lesser of a and other.
func (a Amounts) Least(other Amounts) Amounts {
	least := make(Amounts, len(a))
	for name, value := range a {
		least[name] = min(value, other[name])
	}
	return least
}

// Covers reports whether a is at least other in every resource.
func (a Amounts) Covers(other Amounts) bool {
	for name, value := range other {
		if a[name] < value {
			return false
		}
	}
	return true
}
