package plan

import (
	"cmp"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/resources"
)

// addToOrder assumes the pod on the order's planned node.
//
// If the size of the group's nodes is known, the request carries all its pods: it asks for the sum of their resources.
// Otherwise it carries only the smallest, so that one oversized pod cannot make the autoscaler decline the node for all
// of them. The plan is made again when the node joins and its size is known.
func (p *planner) addToOrder(pod *Pod, order *Order, options []*option) {
	o, size := options[0], pod.SizeOn(order.node)
	if order.sized {
		order.carried = append(order.carried, carried{pod, options})
		order.Resources.Add(size)
	} else if size = pod.Need.Size(); len(order.carried) == 0 || isSmaller(size, order.Resources) && o.failing == order.carried[0].options[0].failing {
		order.carried, order.Resources = []carried{{pod, options}}, size
	}
	order.Pods = append(order.Pods, pod)
	p.Model.Assume(pod.Pod, order.node)
	p.plan.Outcomes[pod.UID] = Outcome{Kind: Ordered, Order: order, Covered: o.failure == nil, Why: o.whyFailed(), Failure: o.failure}
}

// IsPacked reports whether the request asks for the summed resources of several pods.
func (o *Order) IsPacked() bool { return len(o.carried) > 1 }

// isSmaller compares by devices, then CPU, then memory. Devices come first because the group may have none, however
// little else the pod needs.
func isSmaller(a, b resources.Amounts) bool {
	return cmp.Or(cmp.Compare(devicesIn(a), devicesIn(b)), cmp.Compare(a[v1.ResourceCPU], b[v1.ResourceCPU]), cmp.Compare(a[v1.ResourceMemory], b[v1.ResourceMemory])) < 0
}

// devicesIn counts the kinds of extended resource.
func devicesIn(amounts resources.Amounts) (kinds int) {
	for name := range amounts {
		if limits.IsExtended(name) {
			kinds++
		}
	}
	return kinds
}

// trim lowers the resources of an order that carries only its smallest pod. That pod may ask for little CPU and an
// impossible amount of memory, and must not block other namespaces. So the order asks for no more of any resource than
// its pods from other namespaces need.
func (o *Order) trim() {
	for _, pod := range o.Pods {
		if pod.Namespace != o.carried[0].Namespace {
			o.Resources = o.Resources.Least(pod.Need.Size())
		}
	}
}
