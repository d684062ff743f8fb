package plan

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// selection is how a placeholder picks the nodes of one group.
type selection struct {
	group *groups.Group
	// requirements are on the labels that not all of the order's groups share, and on those of groups that must not answer.
	requirements []v1.NodeSelectorRequirement
}

func (s selection) has(node *v1.Node) bool {
	return s.group.Selects(node) && !slices.ContainsFunc(s.requirements, func(r v1.NodeSelectorRequirement) bool { return !zones.Matches(r, labels.Set(node.Labels)) })
}

// selectGroups returns the labels that all the order's groups share, and what else picks each of them.
func (o *Order) selectGroups(catalog *groups.Catalog) (shared labels.Set, byGroup []selection) {
	admitted := o.Groups()
	shared = maps.Clone(o.Group.NodeLabels)
	for _, g := range o.Alternatives {
		maps.DeleteFunc(shared, func(key, value string) bool { return !g.NodeLabels.Has(key) || g.NodeLabels[key] != value })
	}
	for _, g := range admitted {
		s := selection{group: g}
		for _, key := range slices.Sorted(maps.Keys(g.NodeLabels)) {
			if !shared.Has(key) {
				s.requirements = append(s.requirements, v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{g.NodeLabels[key]}})
			}
		}
		s.requirements = append(s.requirements, exclusions(catalog, g, admitted, o.Zone)...)
		byGroup = append(byGroup, s)
	}
	return shared, byGroup
}

// exclusions keeps out the groups that are not admitted, though their nodes have all of g's labels.
// It does so for those with one label more. Of several, it is not known which ones g's own nodes have too.
func exclusions(catalog *groups.Catalog, g *groups.Group, admitted []*groups.Group, zone string) (requirements []v1.NodeSelectorRequirement) {
	values, excluded := map[string][]string{}, 0
	for _, other := range catalog.Groups {
		if excluded == mostGroups || len(other.NodeLabels) != len(g.NodeLabels)+1 || other.Problem != "" ||
			!slices.Contains(other.Spec.Zones, zone) || slices.Contains(admitted, other) || !g.NodeLabels.AsSelectorPreValidated().Matches(other.NodeLabels) {
			continue
		}
		for key, value := range other.NodeLabels {
			if !g.NodeLabels.Has(key) && !catalog.IsZoneKey(key) {
				values[key], excluded = append(values[key], value), excluded+1
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		requirements = append(requirements, v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpNotIn, Values: slices.Compact(slices.Sorted(slices.Values(values[key])))})
	}
	return requirements
}

// termsOf returns the node affinity that admits each of the selections, with the pods' own. It is nil if that leaves any node.
func (o *Order) termsOf(byGroup []selection) (all []v1.NodeSelectorTerm) {
	for _, s := range byGroup {
		terms := o.podTerms(s.group)
		if len(terms) == 0 && len(s.requirements) == 0 {
			return nil
		}
		if len(terms) == 0 {
			terms = []v1.NodeSelectorTerm{{}}
		}
		for _, term := range terms {
			all = either(all, slices.Concat(s.requirements, term.MatchExpressions))
		}
	}
	return all
}

// either adds a term. If one differs from it only in the values that it allows for one label, the two become one.
// Karpenter takes the first term that it can meet, and chooses by its own weights and prices only within a term.
func either(terms []v1.NodeSelectorTerm, added []v1.NodeSelectorRequirement) []v1.NodeSelectorTerm {
	for _, term := range terms {
		have := term.MatchExpressions
		if len(have) != len(added) {
			continue
		}
		var differing []int
		for i := range have {
			if !equality.Semantic.DeepEqual(have[i], added[i]) {
				differing = append(differing, i)
			}
		}
		if len(differing) == 0 {
			return terms
		}
		if i := differing[0]; len(differing) == 1 && have[i].Key == added[i].Key && have[i].Operator == v1.NodeSelectorOpIn && added[i].Operator == v1.NodeSelectorOpIn {
			have[i].Values = slices.Compact(slices.Sorted(slices.Values(slices.Concat(have[i].Values, added[i].Values))))
			return terms
		}
	}
	return append(terms, v1.NodeSelectorTerm{MatchExpressions: added})
}
