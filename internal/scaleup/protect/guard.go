package protect

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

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

// One Step judges nodes for stepTime, but at least leastNodes, and patches at most mostPatches.
// At one Step a second, a pass over 5,000 nodes takes some minutes, which is less than Cluster Autoscaler waits.
const (
	stepTime    = 8 * time.Millisecond
	leastNodes  = 16
	mostPatches = 32
)

// Guard goes round the groups' nodes in small steps, for as long as anything has changed since it last saw one of them.
type Guard struct {
	client    kubernetes.Interface
	profileOf ProfileOf
	changed   atomic.Bool

	// queue is what is left of the current pass.
	queue []string
	// needed has the nodes that have been judged. Any other keeps its mark for now.
	needed map[string]bool
	// awaited are the nodes that pods wait for to boot.
	awaited sets.Set[string]
	// unsettled is set while marks differ from what they should be.
	unsettled bool
}

// NewGuard returns a Guard that starts with a pass over all nodes.
func NewGuard(client kubernetes.Interface, profileOf ProfileOf) *Guard {
	g := &Guard{client: client, profileOf: profileOf, needed: map[string]bool{}}
	g.Changed()
	return g
}

// Changed asks for another pass. It alone may be called from any goroutine.
func (g *Guard) Changed() { g.changed.Store(true) }

// IsBusy reports whether Step has work.
func (g *Guard) IsBusy() bool { return len(g.queue) > 0 || g.unsettled || g.changed.Load() }

// Hurry has a node judged first, as one that was just bought.
func (g *Guard) Hurry(node string) { g.queue = slices.Insert(g.queue, 0, node) }

// Await keeps the nodes that pods wait for. One that is Ready before its CSI driver looks empty to an autoscaler.
func (g *Guard) Await(nodes sets.Set[string]) {
	if !nodes.Equal(g.awaited) {
		g.awaited = nodes
		g.Changed()
	}
}

// Step judges some nodes, and sets or takes off marks. It calls model for the cluster as it is.
func (g *Guard) Step(ctx context.Context, model func() *fit.Model) error {
	restart := len(g.queue) == 0 && g.changed.Swap(false)
	m := model()
	if restart {
		known := g.needed
		g.needed = make(map[string]bool, len(known))
		for _, node := range m.Layout.Nodes {
			g.queue = append(g.queue, node.Name)
			if needed, judged := known[node.Name]; judged {
				g.needed[node.Name] = needed
			}
		}
	}
	for start, judged := time.Now(), 0; len(g.queue) > 0 && (judged < leastNodes || time.Since(start) < stepTime); judged++ {
		name := g.queue[0]
		node := m.View.Nodes.Get(name)
		g.queue, g.needed[name] = g.queue[1:], node != nil && len(m.Catalog.Of(node)) > 0 && isNeeded(m, name, g.profileOf)
	}
	return g.apply(ctx, m)
}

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
	_, err = g.client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
