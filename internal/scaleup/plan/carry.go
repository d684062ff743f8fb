package plan

import (
	"cmp"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/limits"
	"zonewise.dev/zonewise/internal/resources"
)

// board seats the pod on an order's node.
//
// A request for a node of known size carries all its pods. Any other carries only the smallest, so that
// one oversized pod does not keep the node from the rest, and the plan is made again when the node joins.
func (p *planner) board(pod *Pod, order *Order, o *option) {
	size := pod.SizeOn(order.node)
	if order.sized {
		order.Carried, order.options = append(order.Carried, pod), append(order.options, o)
		order.Resources.Add(size)
	} else if size = pod.Need.Size(); len(order.Carried) == 0 || isSmaller(size, order.Resources) && o.doubtful == order.options[0].doubtful {
		order.Carried, order.options, order.Resources = []*Pod{pod}, []*option{o}, size
	}
	order.Pods = append(order.Pods, pod)
	p.Model.Seat(pod.Pod, order.node)
	p.plan.Outcomes[pod.UID] = Outcome{Kind: Ordered, Order: order, Covered: true, Why: o.amiss()}
}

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
		if pod.Namespace != o.Carried[0].Namespace {
			o.Resources = o.Resources.Least(pod.Need.Size())
		}
	}
}
