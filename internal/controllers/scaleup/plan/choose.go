package plan

import (
	"cmp"
	"slices"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// best returns the option from which to order a new node for the pod, or nil if the caps and rules leave none. It looks
// only at the failing options or only at the others, and skips those that were tried.
//
// The choice settles the zone, and the group whose node size the pods are packed to. The autoscaler may still take the
// node from one of the order's alternatives.
func (p *planner) best(pod *Pod, candidates *candidateSet, failing bool, tried []*option) *option {
	// The budget only shrinks during a plan, so the answer stays nil. The exception is the share that is freed when
	// another namespace takes over a request, and that can wait for the next plan.
	if candidates.spent[failing] {
		return nil
	}
	usable := slices.DeleteFunc(slices.Clone(candidates.options), func(o *option) bool {
		return !o.askable() || o.why == "" && !p.budget.canContinue(o) || o.failing != failing ||
			slices.Contains(tried, o) || p.budget.refusal(o, candidates.namespace) != nil
	})
	if len(usable) == 0 {
		candidates.spent[failing] = len(tried) == 0
		return nil
	}
	if usable = slices.DeleteFunc(usable, func(o *option) bool { return !p.mayAsk(pod, o) }); len(usable) == 0 {
		return nil
	}
	rank := func(o *option) int {
		if p.budget.canContinue(o) {
			return 0
		}
		return 1
	}
	return slices.MinFunc(usable, func(a, b *option) int {
		return cmp.Or(
			cmp.Compare(rank(a), rank(b)),
			cmp.Compare(p.refusals.in(candidates.need, a.zone), p.refusals.in(candidates.need, b.zone)),
			// Prefer plain groups, so that a pod which tolerates every taint does not order a node with GPUs.
			cmp.Compare(a.extras, b.extras),
			cmp.Compare(p.members[a.place()], p.members[b.place()]),
		)
	})
}

// maxGroups is the most groups that one placeholder admits.
const maxGroups = 32

// alternativesTo returns first, followed by the other options in its zone that the same placeholder can ask. Only the
// methods Pinned and Karpenter have alternatives: Walk and AWSLaunch each work on one cloud group.
func (p *planner) alternativesTo(first *option, pod *Pod, candidates *candidateSet, allowed func(*simulator.Node) bool) []*option {
	options, method := []*option{first}, first.offer.Group.Method
	if method != v1alpha1.MethodPinned && method != v1alpha1.MethodKarpenter {
		return options
	}
	for _, o := range candidates.byZone[first.zone] {
		g := o.offer.Group
		if len(options) == maxGroups || o == first || g.Method != method || !o.isOpen() || o.failing != first.failing {
			continue
		}
		// Only a pod with choices (see groups.FailureScope) has an affinity or a spread that could accept one group's
		// nodes and refuse another's.
		if len(o.offer.Scope.Choices) > 0 {
			if node, _ := p.Model.Planned(g, o.zone, p.Model.NodeKind(pod.Pod, o.offer, o.zone), false); !allowed(node) {
				continue
			}
		}
		options = append(options, o)
	}
	return options
}

// admitAlternatives gives the order the groups that would serve all the pods that it carries, and whose caps have room for the node.
func (p *planner) admitAlternatives(order *Order) {
	for _, o := range order.carried[0].options[1:] {
		g := o.offer.Group
		if !slices.ContainsFunc(order.carried, func(c carried) bool { return c.optionOf(g) == nil }) && p.budget.reserve(g, order.Namespace) {
			order.Alternatives = append(order.Alternatives, g)
		}
	}
}

func (c carried) optionOf(g *groups.Group) *option {
	if i := slices.IndexFunc(c.options, func(o *option) bool { return o.offer.Group == g }); i >= 0 {
		return c.options[i]
	}
	return nil
}

// Groups returns the groups that may deliver the order's node: its own, and then its alternatives.
func (o *Order) Groups() []*groups.Group { return append([]*groups.Group{o.Group}, o.Alternatives...) }
