package plan

import "slices"

// keepRequests leaves each request with the pods that it had.
//
// The budget has settled which requests go on, and dealt them out in turn. But a placeholder is replaced when its pods
// change, and a request may fail because of its pods. Orders of one place can trade requests at no cost to any cap.
func (p *planner) keepRequests() {
	// free has the IDs that are yet to be dealt again, with "" for each new request.
	free := map[Place][]string{}
	for _, order := range p.plan.Orders {
		free[order.place()] = append(free[order.place()], order.ID)
	}
	deal := func(order *Order, i int) {
		ids := free[order.place()]
		order.ID = ids[i]
		free[order.place()] = slices.Delete(ids, i, i+1)
	}
	var rest []*Order
	for _, order := range p.plan.Orders {
		if i := p.stateOf(order.Group).formerOf(order, free[order.place()]); i >= 0 {
			deal(order, i)
		} else {
			rest = append(rest, order)
		}
	}
	for _, order := range rest {
		deal(order, 0)
	}
}

// formerOf returns the index of an ID that one of the order's pods had, or -1.
func (s *GroupState) formerOf(order *Order, ids []string) int {
	for _, pod := range order.Pods {
		if id, had := s.RequestOf[pod.UID]; had && slices.Contains(ids, id) {
			return slices.Index(ids, id)
		}
	}
	return -1
}

func (o *Order) place() Place { return Place{o.Group.Name, o.Zone} }
