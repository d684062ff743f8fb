package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// inKeepOrder sorts the requests by how much they are worth keeping, for when there are more than the plan needs:
// launched, then committed, then those whose pods still wait, then the rest, and last those that cannot be made.
func (s *GroupState) inKeepOrder(waiting sets.Set[types.UID]) []*v1alpha1.Request {
	awaited := sets.New[string]()
	for pod, id := range s.RequestOf {
		if waiting.Has(pod) {
			awaited.Insert(id)
		}
	}
	rank := func(r *v1alpha1.Request) int {
		switch {
		case r.State == v1alpha1.RequestLaunched:
			return 0
		case s.Committed.Has(r.ID):
			return 1
		case s.Failing[r.ID] != "":
			return 4
		case awaited.Has(r.ID):
			return 2
		default:
			return 3
		}
	}
	requests := make([]*v1alpha1.Request, len(s.Requests))
	for i := range requests {
		requests[i] = &s.Requests[i]
	}
	slices.SortStableFunc(requests, func(a, b *v1alpha1.Request) int { return rank(a) - rank(b) })
	return requests
}

// keepRequests swaps request IDs between orders, so that each request keeps the pods that it had in the last plan.
//
// The budget has chosen which requests go on, but gave them to orders without looking at pods. The pods matter: a
// placeholder is replaced when its pods change, and a request may be failing because of its pods. Swapping within one
// zone of one group changes no count against any cap.
func (p *planner) keepRequests() {
	// free has the IDs that no order has taken yet, with "" for each new request.
	free := map[Place][]string{}
	for _, order := range p.plan.Orders {
		free[order.Place()] = append(free[order.Place()], order.ID)
	}
	assign := func(order *Order, i int) {
		ids := free[order.Place()]
		order.ID = ids[i]
		free[order.Place()] = slices.Delete(ids, i, i+1)
	}
	var rest []*Order
	for _, order := range p.plan.Orders {
		if i := p.stateOf(order.Group).formerOf(order, free[order.Place()]); i >= 0 {
			assign(order, i)
		} else {
			rest = append(rest, order)
		}
	}
	for _, order := range rest {
		assign(order, 0)
	}
}

// formerOf returns the index in ids of a request that one of the order's pods had in the last plan, or -1.
func (s *GroupState) formerOf(order *Order, ids []string) int {
	for _, pod := range order.Pods {
		id, had := s.RequestOf[pod.UID]
		if i := slices.Index(ids, id); had && i >= 0 {
			return i
		}
	}
	return -1
}

// hasLeft reports whether the pod moved away from the order's request while that request could not be made. Such a pod
// must not rejoin it: the pod may have caused the error, and would then move back and forth for ever.
func (s *GroupState) hasLeft(pod *Pod, order *Order) bool {
	return slices.Contains(s.Left[s.RequestOf[order.Pods[0].UID]], pod.UID)
}
