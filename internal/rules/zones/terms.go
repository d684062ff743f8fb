package zones

import (
	"maps"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// PodTerms returns the pod's node selector and required node affinity as one list of terms, of which a node must match
// one. An empty list allows every node.
func PodTerms(pod *v1.Pod) []v1.NodeSelectorTerm {
	var terms []v1.NodeSelectorTerm
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		terms = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	if len(pod.Spec.NodeSelector) == 0 {
		return terms
	}
	var selector []v1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		selector = append(selector, In(key, pod.Spec.NodeSelector[key]))
	}
	if len(terms) == 0 {
		return []v1.NodeSelectorTerm{{MatchExpressions: selector}}
	}
	terms = slices.Clone(terms)
	for i, term := range terms {
		// An empty term matches no node, and must stay so.
		if len(term.MatchExpressions)+len(term.MatchFields) > 0 {
			terms[i].MatchExpressions = slices.Concat(selector, term.MatchExpressions)
		}
	}
	return terms
}

// In returns the requirement that a label has one of the values.
func In(key string, values ...string) v1.NodeSelectorRequirement {
	return v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpIn, Values: values}
}

// Matches evaluates one requirement of a node selector against labels. Unlike the matcher in k8s.io/component-helpers,
// it needs no parsing step and no Node object.
func Matches(r v1.NodeSelectorRequirement, have labels.Labels) bool {
	value, present := have.Lookup(r.Key)
	switch r.Operator {
	case v1.NodeSelectorOpIn:
		return present && slices.Contains(r.Values, value)
	case v1.NodeSelectorOpNotIn:
		return !present || !slices.Contains(r.Values, value)
	case v1.NodeSelectorOpExists:
		return present
	case v1.NodeSelectorOpDoesNotExist:
		return !present
	}
	if len(r.Values) != 1 {
		return false
	}
	number, err := strconv.ParseInt(value, 10, 64)
	bound, boundErr := strconv.ParseInt(r.Values[0], 10, 64)
	return err == nil && boundErr == nil && (r.Operator == v1.NodeSelectorOpGt && number > bound || r.Operator == v1.NodeSelectorOpLt && number < bound)
}

// MatchesAny reports whether the node matches one of the terms. An empty list matches every node.
func MatchesAny(terms []v1.NodeSelectorTerm, node *v1.Node) bool {
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term v1.NodeSelectorTerm) bool {
		for _, r := range term.MatchExpressions {
			if !Matches(r, labels.Set(node.Labels)) {
				return false
			}
		}
		for _, r := range term.MatchFields {
			if !Matches(r, labels.Set{metav1.ObjectNameField: node.Name}) {
				return false
			}
		}
		return len(term.MatchExpressions)+len(term.MatchFields) > 0
	})
}
