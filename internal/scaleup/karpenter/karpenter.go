// Package karpenter is the method Karpenter. Karpenter knows zones, disks and
// slots, so most needs are left to it. It imports the API, cluster, method and placeholder.
package karpenter

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/scaleup/method"
	"zonewise.dev/zonewise/internal/scaleup/placeholder"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Method asks with a placeholder that Karpenter accepts. Karpenter ignores a
// pod that selects on the hostname, so the nodes that refused get a label instead.
type Method struct {
	Placeholders *placeholder.Client
	Client       kubernetes.Interface
}

// Ask implements method.Method.
func (m Method) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	for _, node := range request.Refusers {
		if !metav1.HasLabel(node.ObjectMeta, v1alpha1.LabelRefused) {
			if err := m.label(ctx, node, `"true"`); err != nil {
				return method.Receipt{}, err
			}
		}
	}
	return method.Receipt{}, m.Placeholders.Ensure(ctx, request, placeholder.Wish{Zone: request.Zone, WithoutLabel: v1alpha1.LabelRefused})
}

// Sweep takes the label off the nodes that no request excludes any more.
func (m Method) Sweep(ctx context.Context, layout *cluster.Layout, excluded func(*v1.Node) bool) error {
	var errs []error
	for _, nodes := range layout.Domains(v1alpha1.LabelRefused) {
		for _, node := range nodes {
			if !excluded(node) {
				errs = append(errs, m.label(ctx, node, "null"))
			}
		}
	}
	return errors.Join(errs...)
}

func (m Method) label(ctx context.Context, node *v1.Node, jsonValue string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, v1alpha1.LabelRefused, jsonValue)
	if _, err := m.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("labelling node %s: %w", node.Name, err)
	}
	return nil
}
