package plan

import (
	"fmt"
	"slices"

	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// maxRefusals is how many delivered nodes may fail to help pods of one need before no more are ordered for them.
const maxRefusals = 2

// refusals sums up status.refusals of all groups by need. A refusal is a delivered node that did not help the pods for
// which it was ordered.
type refusals map[v1alpha1.Need]*refused

type refused struct {
	// pods counts the waiting pods that have the need.
	pods int32
	// byZone counts the nodes by zone. Those under "" count in every zone.
	byZone map[string]int32
	// last is the latest refusal, and group is the NodeGroup that recorded it.
	group string
	last  *v1alpha1.Refusal
}

func newRefusals(in Input) refusals {
	all := refusals{}
	for _, g := range in.Model.Catalog.Groups {
		for i, refusal := range in.stateOf(g).Refusals {
			r := all[refusal.Need]
			if r == nil {
				r = &refused{byZone: map[string]int32{}}
				all[refusal.Need] = r
			}
			r.byZone[refusal.Zone] += refusal.Nodes
			if r.last == nil || r.last.At.Before(refusal.At) {
				r.group, r.last = g.Name, &in.stateOf(g).Refusals[i]
			}
		}
	}
	for _, pod := range in.Pods {
		if r := all[pod.Digest]; r != nil {
			r.pods++
		}
	}
	return all
}

func (all refusals) in(need v1alpha1.Need, zone string) int32 {
	if r := all[need]; r != nil {
		return r.byZone[zone] + r.byZone[""]
	}
	return 0
}

// stop says why no more nodes are ordered for the need in the zone, or returns "". The set within has all the zones
// that the pod can use. Ordering stops after two useless nodes in this zone, or two per waiting pod across those zones.
// So a lone pod that can use three zones wastes two nodes, and not six.
func (all refusals) stop(need v1alpha1.Need, zone string, within zones.Set) string {
	r := all[need]
	if r == nil {
		return ""
	}
	var total int32
	for other, nodes := range r.byZone {
		if within.Has(other) {
			total += nodes
		}
	}
	if all.in(need, zone) < maxRefusals && total < maxRefusals*r.pods {
		return ""
	}
	return fmt.Sprintf("two nodes were delivered for it, or for pods like it, and did not help (%s): correct NodeGroup %s or the pod. "+
		"An edit of the NodeGroup lets it order again, as does an hour's wait", r.last.Last, r.group)
}

// maxNeeds is the most needs that one request lists, which bounds the size of the NodeGroup's status.
const maxNeeds = 16

// Needs returns the distinct needs of the pods that the request carries, sorted.
func (o *Order) Needs() []v1alpha1.Need {
	needs := make([]v1alpha1.Need, len(o.carried))
	for i, c := range o.carried {
		needs[i] = c.Digest
	}
	slices.Sort(needs)
	needs = slices.Compact(needs)
	return needs[:min(len(needs), maxNeeds)]
}
