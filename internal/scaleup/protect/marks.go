package protect

import (
	"context"
	"encoding/json"
	"errors"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// The autoscalers' annotations against the removal of a node.
const (
	clusterAutoscalerMark = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	karpenterMark         = "karpenter.sh/do-not-disrupt"
)

// mostPatches bounds the writes of one Step.
const mostPatches = 32

// NodePatcher is the part of a client that writes marks.
type NodePatcher interface {
	Patch(ctx context.Context, name string, kind types.PatchType, body []byte, options metav1.PatchOptions, subresources ...string) (*v1.Node, error)
}

// apply brings the marks into line with what has been judged so far.
func (g *Guard) apply(ctx context.Context, m *fit.Model) error {
	kept := keptBy(m)
	var errs []error
	marked := 0
	for _, node := range m.View.Nodes.List() {
		have := node.Annotations[v1alpha1.AnnotationScaleDownMark]
		if have != "" {
			marked++
		}
		needed, judged := g.needed[node.Name]
		want := ""
		if group := m.Catalog.First(node); (needed || kept[node.Name] || g.awaited.Has(node.Name)) && group != nil {
			if want = clusterAutoscalerMark; group.Method == v1alpha1.MethodKarpenter {
				want = karpenterMark
			}
		} else if !judged {
			continue
		}
		if changes := changesFor(node, have, want); changes != nil && len(errs) < mostPatches {
			errs = append(errs, g.patch(ctx, node, changes))
		}
	}
	metrics.ProtectedNodes.Set(float64(marked))
	g.unsettled = len(errs) > 0
	return errors.Join(errs...)
}

// keptBy returns one node in each of the groups' keepZones, and the nodes that a walk in progress has bought:
// were those removed, the cloud's balancing would start over.
func keptBy(m *fit.Model) map[string]bool {
	kept := map[string]bool{}
	for _, g := range m.Catalog.Groups {
		for _, z := range g.Status.Zones {
			for _, r := range g.Status.Requests {
				if z.Walk != nil && r.Node != "" && r.Zone == z.Name && !r.OrderedAt.Before(&z.Walk.StartedAt) {
					kept[r.Node] = true
				}
			}
		}
		for _, zone := range g.Spec.KeepZones {
			if node := keeper(m, g, zone); node != nil {
				kept[node.Name] = true
			}
		}
	}
	return kept
}

// keeper prefers a usable node, then one that is marked already, then the first by name.
func keeper(m *fit.Model, g *groups.Group, zone string) *v1.Node {
	var best *v1.Node
	bestRank := 0
	for _, node := range m.Members(g) {
		phase := g.PhaseOf(node, m.Now)
		if m.View.Keys.Of(node) != zone || phase == groups.Unusable {
			continue
		}
		rank := 1
		if phase == groups.Usable {
			rank += 2
		}
		if metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationScaleDownMark) {
			rank++
		}
		if rank > bestRank {
			best, bestRank = node, rank
		}
	}
	return best
}

// changesFor returns the annotations to change, with nil for one to remove. A mark that another has set is left alone.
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

func (g *Guard) patch(ctx context.Context, node *v1.Node, annotations map[string]*string) error {
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	}
	body, err := json.Marshal(map[string]metadata{"metadata": {node.ResourceVersion, annotations}})
	if err != nil {
		return err
	}
	_, err = g.nodes.Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
