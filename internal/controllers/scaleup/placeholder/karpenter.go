package placeholder

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Karpenter implements the method Karpenter. The Karpenter autoscaler ignores a pod that selects on the hostname. So
// instead of excluding the request's Refusers by name, this method gives them a label that the placeholder excludes.
type Karpenter struct{ Placeholders *Client }

// Ask implements method.Method.
func (m Karpenter) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	for _, node := range request.Refusers {
		if !metav1.HasLabel(node.ObjectMeta, v1alpha1.LabelRefused) {
			if err := m.label(ctx, node, `"true"`); err != nil {
				return method.Receipt{}, err
			}
		}
	}
	return method.Receipt{}, m.Placeholders.ensure(ctx, request, placement{Zone: request.Zone, WithoutLabel: v1alpha1.LabelRefused})
}

// Sweep takes the label off the nodes that no request excludes any more.
func (m Karpenter) Sweep(ctx context.Context, layout *cluster.Layout, excluded func(*v1.Node) bool) error {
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

func (m Karpenter) label(ctx context.Context, node *v1.Node, jsonValue string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, v1alpha1.LabelRefused, jsonValue)
	if _, err := m.Placeholders.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("labelling node %s: %w", node.Name, err)
	}
	return nil
}
