package rig

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Key reads "namespace/name", or a bare name in the namespace "default".
func Key(ref string) client.ObjectKey {
	if namespace, name, found := strings.Cut(ref, "/"); found {
		return client.ObjectKey{Namespace: namespace, Name: name}
	}
	return client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: ref}
}

// Refusal returns the pod's PodScheduled condition if that is False, and otherwise nil.
func Refusal(pod *v1.Pod) *v1.PodCondition {
	for i, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled && condition.Status == v1.ConditionFalse {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// Placeholders lists the placeholder pods.
func (c *Cluster) Placeholders(ctx context.Context) ([]v1.Pod, error) {
	var pods v1.PodList
	err := c.Client.List(ctx, &pods, client.InNamespace(v1alpha1.PlaceholderNamespace), client.HasLabels{v1alpha1.LabelPlaceholder})
	return pods.Items, err
}

// Events lists the events on objects of that name, of any kind and namespace, oldest first.
func (c *Cluster) Events(ctx context.Context, name string) ([]v1.Event, error) {
	var events v1.EventList
	err := c.Client.List(ctx, &events, client.MatchingFields{"involvedObject.name": name})
	slices.SortStableFunc(events.Items, func(a, b v1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return events.Items, err
}
