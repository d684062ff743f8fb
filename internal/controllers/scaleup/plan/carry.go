package plan

import (
	"cmp"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/resources"
)

// addToOrder seats the pod on an order's node.
//
// A request for a node of known size carries all its pods. Any other carries only the smallest, so that
// one oversized pod does not keep the node from the rest, and the plan is made again when the node joins.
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

// IsPacked reports whether the request asks for the room of several pods.
func (o *Order) IsPacked() bool { return len(o.carried) > 1 }

// isSmaller puts a pod with devices last, however little else it needs: the group may have none.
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

// trim is for an order that carries one pod. That pod may be the smallest in one resource and impossible
// in another, so the order asks for no more of any than the pods of other namespaces need.
func (o *Order) trim() {
	for _, pod := range o.Pods {
		if pod.Namespace != o.carried[0].Namespace {
			o.Resources = o.Resources.Least(pod.Need.Size())
		}
	}
}
