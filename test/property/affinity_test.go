package property

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/rules/affinity"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

var namespaces = fx.All(fx.Namespace(fx.DefaultNamespace, nil), fx.Namespace("other", fx.Labels{"tier": "gold"}))

func drawPodTerms(t *rapid.T, keys ...string) []v1.PodAffinityTerm {
	terms := make([]v1.PodAffinityTerm, pick(t, "terms", 1, 1, 2))
	for i := range terms {
		terms[i] = v1.PodAffinityTerm{TopologyKey: pick(t, "topologyKey", keys...), LabelSelector: drawSelector(t)}
		if oneIn(t, 4, "lists namespaces") {
			terms[i].Namespaces = some(t, "namespaces", teams...)
		}
		if oneIn(t, 4, "selects namespaces") {
			terms[i].NamespaceSelector = &metav1.LabelSelector{MatchLabels: pick(t, "namespaceSelector", nil, fx.Labels{"tier": "gold"})}
		}
	}
	return terms
}

// drawAffinityTerms gives the pod terms of both kinds, and some of the others anti-affinity.
func drawAffinityTerms(t *rapid.T, pod *fx.PodBuilder, others []*fx.PodBuilder, keys ...string) {
	if oneIn(t, 3, "seeks") {
		pod.WithAffinityTerms(drawPodTerms(t, keys...)...)
	}
	if oneIn(t, 3, "avoids") {
		pod.WithAntiAffinityTerms(drawPodTerms(t, keys...)...)
	}
	for _, other := range others {
		if oneIn(t, 6, "repels") {
			other.WithAntiAffinityTerms(drawPodTerms(t, keys...)...)
		}
	}
}

func TestAffinityAgreesWithInterPodAffinity(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		nodes := drawNodes(t)
		others, pod := drawPods(t, nodes), fx.Pod("new").WithLabels(drawLabels(t))
		drawAffinityTerms(t, pod, others, fx.ZoneKey, fx.HostKey, rack)
		actual, planned := stage.New(namespaces, bundle(nodes), bundle(others), pod), stage.New(namespaces, bundle(nodes), bundle(others), pod)

		// A census in which pods have been moved must answer as stock does once they really have.
		census, stock := affinity.NewCensus(planned.View), actual.Profile(names.InterPodAffinity)
		move := func() {
			if len(others) == 0 {
				return
			}
			moved := pick(t, "moved", others...).DeepCopy()
			moved.Spec.NodeName = pick(t, "to", append(nodeNames(nodes), "")...)
			census.Move(moved, planned.View.Nodes.Get(moved.Spec.NodeName))
			actual.Put(fx.Raw{moved})
		}
		if oneIn(t, 2, "moved before it is resolved") {
			move()
		}
		ties := census.For(pod.Stored())
		for range upTo(t, "rounds", 1, 4) {
			cycle := stock.Start(pod.Stored())
			allowed, _ := ties.Zones()
			for _, info := range actual.Nodes() {
				node, want := info.Node(), cycle.Filter(info)
				reached = reached || !want.IsSuccess()
				if got := ties.Allows(node.Labels); got != want.IsSuccess() {
					t.Fatalf("node %s: stock says %v, we allow it: %t", node.Name, want, got)
				}
				if zone, labelled := node.Labels[fx.ZoneKey]; labelled && want.IsSuccess() && !allowed.Has(zone) {
					t.Fatalf("stock accepts node %s in zone %s, but we allow %s", node.Name, zone, allowed)
				}
			}
			if why := ties.Obstacle(); why != nil && !seeksHost(pod.Stored()) && len(cycle.Feasible()) > 0 {
				t.Fatalf("stock accepts a node, but we say: %s", why)
			}
			move()
		}
		return reached
	})
}

func seeksHost(pod *v1.Pod) bool {
	if pod.Spec.Affinity == nil {
		return false
	}
	seeks := pod.Spec.Affinity.PodAffinity
	return seeks != nil && slices.ContainsFunc(seeks.RequiredDuringSchedulingIgnoredDuringExecution, func(term v1.PodAffinityTerm) bool { return term.TopologyKey == fx.HostKey })
}
