package cluster

import (
	"iter"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// SelectorIndex holds items that each have a selector of pods, and finds those that may select a given pod. A
// simulation has an item for each workload and moves every pod, so no move may cost a visit to each item. The zero value
// is empty.
type SelectorIndex[T any] struct {
	filed map[PodLabel][]T
}

// PodLabel is a label of a namespace's pods. With no key, it stands for all of them.
type PodLabel struct{ namespace, key, value string }

// PodLabelsOf yields the pod's labels, after the one with no key.
func PodLabelsOf(pod *v1.Pod) iter.Seq[PodLabel] {
	return func(yield func(PodLabel) bool) {
		if !yield(PodLabel{namespace: pod.Namespace}) {
			return
		}
		for key, value := range pod.Labels {
			if !yield(PodLabel{pod.Namespace, key, value}) {
				return
			}
		}
	}
}

// Add files the item under one of the labels that the selector requires. It takes the one with the fewest items so far,
// and so avoids a label that many workloads share, such as their chart's name.
func (x *SelectorIndex[T]) Add(namespace string, selector labels.Selector, item T) {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return
	}
	best, fewest := []PodLabel{{namespace: namespace}}, -1
	for _, r := range requirements {
		if !namesValues(r) {
			continue
		}
		var choices []PodLabel
		items := 0
		for value := range r.Values() {
			l := PodLabel{namespace, r.Key(), value}
			choices, items = append(choices, l), items+len(x.filed[l])
		}
		if fewest < 0 || items < fewest {
			best, fewest = choices, items
		}
	}
	if x.filed == nil {
		x.filed = map[PodLabel][]T{}
	}
	for _, l := range best {
		x.filed[l] = append(x.filed[l], item)
	}
}

// For yields each item that was added for the pod's namespace with a selector that matches the pod. It may yield others too.
func (x *SelectorIndex[T]) For(pod *v1.Pod) iter.Seq[T] {
	return func(yield func(T) bool) {
		for l := range PodLabelsOf(pod) {
			for _, item := range x.filed[l] {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// namesValues reports whether the requirement is met only by an object that has its key with one of its values.
func namesValues(r labels.Requirement) bool {
	op := r.Operator()
	return op == selection.In || op == selection.Equals || op == selection.DoubleEquals
}
