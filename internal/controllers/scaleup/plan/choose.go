package plan

import (
	"cmp"
	"slices"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// best returns the option to open a node by, among the failing ones or the others. It is nil if none has a budget.
//
// This settles the zone, and the group whose size the node is packed to. The autoscaler then chooses among that group and its alternatives.
func (p *planner) best(pod *Pod, candidates *candidateSet, failing bool, tried []*option) *option {
	// Budgets only shrink, but for what a takeover frees, which the next plan uses.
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
			// A pod that tolerates everything must not be packed to a node with GPUs.
			cmp.Compare(a.extras, b.extras),
			cmp.Compare(p.members[a.place()], p.members[b.place()]),
		)
	})
}

// mostGroups bounds the groups that one placeholder admits.
const mostGroups = 32

// alternativesTo returns the option, and then the others in its zone that one placeholder can ask at the same time.
// Only a placeholder that names its zone can: a walk follows the balance of one cloud group, and a launch names one.
func (p *planner) alternativesTo(first *option, pod *Pod, candidates *candidateSet, allowed func(*simulator.Node) bool) []*option {
	options, method := []*option{first}, first.offer.Group.Method
	if method != v1alpha1.MethodPinned && method != v1alpha1.MethodKarpenter {
		return options
	}
	for _, o := range candidates.byZone[first.zone] {
		g := o.offer.Group
		if len(options) == mostGroups || o == first || g.Method != method || !o.isOpen() || o.failing != first.failing {
			continue
		}
		// Only a pod with choices has an affinity or a spread that tells one group's nodes from another's.
		if len(o.offer.Scope.Choices) > 0 {
			if node, _ := p.Model.Planned(g, o.zone, p.Model.Variety(pod.Pod, o.offer, o.zone), false); !allowed(node) {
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

// Groups returns all that may answer the order: its own, and its alternatives.
func (o *Order) Groups() []*groups.Group { return append([]*groups.Group{o.Group}, o.Alternatives...) }
