package scaledown

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// The annotations that stop each autoscaler from removing a node.
const (
	clusterAutoscalerMark = v1alpha1.MarkClusterAutoscaler
	karpenterMark         = v1alpha1.MarkKarpenter
)

const patchTimeout = 30 * time.Second

// errStale says that a node has changed or gone since it was read. The next step reads it again.
var errStale = errors.New("the node has changed")

// NodePatcher is the part of a client that writes marks.
type NodePatcher interface {
	Patch(ctx context.Context, name string, kind types.PatchType, body []byte, options metav1.PatchOptions, subresources ...string) (*v1.Node, error)
}

// markOf returns the annotation that the group's autoscaler heeds.
func markOf(g *groups.Group) string {
	if g.Method == v1alpha1.MethodKarpenter {
		return karpenterMark
	}
	return clusterAutoscalerMark
}

// apply marks the wanted nodes. It then removes the other marks, but only if mayRemove is set and every new mark is in
// place. A node is often safe to remove only because its pods can move to a newly marked one.
func (c *Controller) apply(ctx context.Context, m *simulator.Model, wanted reasons, mayRemove bool) error {
	logger := klog.FromContext(ctx)
	var errs []error
	var unwanted []*v1.Node
	marked := 0
	for _, node := range m.View.Nodes.List() {
		have := node.Annotations[v1alpha1.AnnotationScaleDownMark]
		if have != "" {
			marked++
		}
		var group *groups.Group
		if wanted[node.Name] != "" {
			group = m.Catalog.First(node)
		}
		if group == nil {
			if have != "" {
				unwanted = append(unwanted, node)
			}
		} else if changes := changesFor(node, have, markOf(group)); changes != nil {
			if err := c.patch(ctx, node, changes); err != nil {
				errs = append(errs, err)
			} else {
				logger.Info("Marked a node against scale-down", "node", klog.KObj(node), "annotation", markOf(group), "reason", wanted[node.Name])
			}
		}
	}
	metrics.ProtectedNodes.Set(float64(marked))
	if !mayRemove || len(errs) > 0 {
		return errors.Join(errs...)
	}
	for _, node := range unwanted {
		if err := c.patch(ctx, node, changesFor(node, node.Annotations[v1alpha1.AnnotationScaleDownMark], "")); err != nil {
			errs = append(errs, err)
		} else {
			logger.Info("Removed a node's scale-down mark", "node", klog.KObj(node), "reason", whyUnwanted(m, node))
		}
	}
	return errors.Join(errs...)
}

func whyUnwanted(m *simulator.Model, node *v1.Node) string {
	switch group := m.Catalog.First(node); {
	case group == nil:
		return "it is in no NodeGroup"
	case group.PhaseOf(node, m.Now) != groups.Usable:
		return "it takes no pods"
	default:
		return "no pod counts on it for a need that the autoscaler cannot see"
	}
}

// changesFor returns the annotations to change, with nil for one to remove. The arguments have and want are annotation
// keys: the mark that zonewise has set, and the one that the node should have. A mark that someone else has set is left
// alone.
func changesFor(node *v1.Node, have, want string) map[string]*string {
	changes := map[string]*string{}
	if have != "" && have != want {
		changes[v1alpha1.AnnotationScaleDownMark] = nil
		if have == clusterAutoscalerMark || have == karpenterMark {
			changes[have] = nil
		}
	}
	if want != "" && !metav1.HasAnnotation(node.ObjectMeta, want) {
		changes[want], changes[v1alpha1.AnnotationScaleDownMark] = new("true"), &want
	}
	if len(changes) == 0 {
		return nil
	}
	return changes
}

func (c *Controller) patch(ctx context.Context, node *v1.Node, annotations map[string]*string) error {
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	}
	body, err := json.Marshal(map[string]metadata{"metadata": {node.ResourceVersion, annotations}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patchTimeout)
	defer cancel()
	_, err = c.nodes.Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errStale
	}
	return err
}
