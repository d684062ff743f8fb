package discovery

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

const fieldManager = "zonewise-discovery"

// store reads and writes NodeGroups. Every write is conditional on the version
// that was read, so a user's edit in between is never lost.
type store struct {
	client dynamic.ResourceInterface
}

func (s store) list(ctx context.Context) ([]*v1alpha1.NodeGroup, error) {
	found, err := s.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing NodeGroups: %w", err)
	}
	groups := make([]*v1alpha1.NodeGroup, len(found.Items))
	for i, item := range found.Items {
		groups[i] = &v1alpha1.NodeGroup{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, groups[i]); err != nil {
			return nil, fmt.Errorf("reading NodeGroup %q: %w", item.GetName(), err)
		}
	}
	return groups, nil
}

// apply makes every change that it can.
func (s store) apply(ctx context.Context, c changes) error {
	var errs []error
	each := func(change string, groups []*v1alpha1.NodeGroup, write func(*unstructured.Unstructured) error) {
		for _, group := range groups {
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(group)
			if err == nil {
				err = write(&unstructured.Unstructured{Object: content})
			}
			switch {
			case err == nil:
				klog.FromContext(ctx).Info("Synced a NodeGroup with its source", "nodeGroup", group.Name, "change", change)
			case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
				// Somebody else was faster. The next pass starts from what they wrote.
			default:
				errs = append(errs, fmt.Errorf("cannot %s NodeGroup %q: %w", change, group.Name, err))
			}
		}
	}
	each("create", c.create, func(group *unstructured.Unstructured) error {
		_, err := s.client.Create(ctx, group, metav1.CreateOptions{FieldManager: fieldManager})
		return err
	})
	each("update", c.update, func(group *unstructured.Unstructured) error {
		_, err := s.client.Update(ctx, group, metav1.UpdateOptions{FieldManager: fieldManager})
		return err
	})
	each("delete", c.remove, func(group *unstructured.Unstructured) error {
		return s.client.Delete(ctx, group.GetName(), *metav1.NewRVDeletionPrecondition(group.GetResourceVersion()))
	})
	return errors.Join(errs...)
}
