package property

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"pgregory.net/rapid"

	fx "zonewise.dev/zonewise/test/fixture"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, and overrides this.
	utilruntime.Must(flag.Set("rapid.checks", "300"))
	os.Exit(m.Run())
}

// The vocabulary is small, so that random objects often bear on each other.
const (
	beta  = v1.LabelFailureDomainBetaZone
	ebs   = "topology.ebs.csi.aws.com/zone"
	azure = "topology.disk.csi.azure.com/zone"
	rack  = "example.com/rack"
)

var (
	zoneNames = []string{"a", "b", "c", "d"}
	racks     = []string{"r1", "r2", "r3"}
	apps      = []string{"web", "db"}
	teams     = []string{fx.DefaultNamespace, "other"}
)

func pick[T any](t *rapid.T, what string, from ...T) T { return rapid.SampledFrom(from).Draw(t, what) }

func upTo(t *rapid.T, what string, least, most int) int {
	return rapid.IntRange(least, most).Draw(t, what)
}

// oneIn is true about once in n draws, and shrinks to false.
func oneIn(t *rapid.T, n int, what string) bool {
	return pick(t, what, append(make([]bool, n-1), true)...)
}

func some[T comparable](t *rapid.T, what string, from ...T) []T {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(from), 1, min(3, len(from)), rapid.ID).Draw(t, what)
}

func must(t *rapid.T, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// drawNodes gives nodes that may lack any label, and whose zone keys may disagree.
func drawNodes(t *rapid.T) []*fx.NodeBuilder {
	nodes := make([]*fx.NodeBuilder, upTo(t, "nodes", 1, 7))
	for i := range nodes {
		nodes[i] = drawNode(t, fmt.Sprint("n", i))
	}
	return nodes
}

func drawNode(t *rapid.T, name string) *fx.NodeBuilder {
	zone := pick(t, "zone", zoneNames...)
	node := fx.BareNode(name, zone)
	for _, key := range []string{beta, ebs, azure} {
		switch pick(t, key, "same", "same", "same", "same", "absent", "absent", "odd") {
		case "same":
			node.Labels[key] = zone
		case "odd":
			node.Labels[key] = pick(t, "odd zone", "", "a", "b")
		}
	}
	if oneIn(t, 8, "no standard zone") {
		delete(node.Labels, fx.ZoneKey)
	}
	if !oneIn(t, 5, "no rack") {
		node.Labels[rack] = pick(t, "rack", racks...)
	}
	if oneIn(t, 4, "tainted") {
		node.Spec.Taints = []v1.Taint{{Key: "dedicated", Effect: pick(t, "effect", v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute, v1.TaintEffectPreferNoSchedule)}}
	}
	return node
}

func nodeNames[T metav1.Object](nodes []T) []string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.GetName())
	}
	return names
}

func bundle[T fx.Fixture](items []T) fx.Fixture {
	objects := make(fx.Objects, len(items))
	for i, item := range items {
		objects[i] = item
	}
	return fx.All(objects...)
}

func drawLabels(t *rapid.T) fx.Labels {
	labels := fx.Labels{}
	if !oneIn(t, 8, "no app") {
		labels["app"] = pick(t, "app", "web", "web", "db")
	}
	if oneIn(t, 2, "versioned") {
		labels["version"] = pick(t, "version", "1", "2")
	}
	return labels
}

// drawPods gives pods that are mostly bound to one of the nodes. Some are pending, terminating, or on a node that is gone.
func drawPods(t *rapid.T, nodes []*fx.NodeBuilder) []*fx.PodBuilder {
	pods := make([]*fx.PodBuilder, upTo(t, "pods", 0, 14))
	for i := range pods {
		pods[i] = fx.Pod(fmt.Sprint("p", i)).WithLabels(drawLabels(t)).OnNode(pick(t, "node", append(nodeNames(nodes), "", "gone")...))
		if oneIn(t, 6, "other team") {
			pods[i].InNamespace("other")
		}
		if oneIn(t, 8, "terminating") {
			pods[i].Terminating()
		}
	}
	return pods
}

func drawSelector(t *rapid.T) *metav1.LabelSelector {
	needs := func(operator metav1.LabelSelectorOperator, key string, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
	}
	return pick(t, "selector",
		fx.AppSelector("web"), fx.AppSelector("web"), fx.AppSelector("db"),
		&metav1.LabelSelector{MatchLabels: fx.Labels{"app": "web", "version": "1"}},
		needs(metav1.LabelSelectorOpIn, "app", apps...), needs(metav1.LabelSelectorOpIn, "app", "web"), needs(metav1.LabelSelectorOpNotIn, "app", "db"),
		needs(metav1.LabelSelectorOpExists, "app"), needs(metav1.LabelSelectorOpDoesNotExist, "version"),
		&metav1.LabelSelector{}, nil,
	)
}

// drawTerms gives node selector terms on the keys. Hosts are named n0 to n2.
func drawTerms(t *rapid.T, keys ...string) []v1.NodeSelectorTerm {
	terms := make([]v1.NodeSelectorTerm, pick(t, "terms", 1, 1, 2))
	for i := range terms {
		for range pick(t, "requirements", 1, 1, 1, 2) {
			r := fx.Is(pick(t, "key", keys...), pick(t, "operator",
				v1.NodeSelectorOpIn, v1.NodeSelectorOpIn, v1.NodeSelectorOpIn, v1.NodeSelectorOpNotIn, v1.NodeSelectorOpExists))
			if r.Operator != v1.NodeSelectorOpExists {
				r.Values = drawValues(t, r.Key)
			}
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, r)
		}
	}
	return terms
}

func drawValues(t *rapid.T, key string) []string {
	switch key {
	case rack:
		return some(t, "racks", racks...)
	case fx.HostKey:
		return some(t, "hosts", "n0", "n1", "n2", "gone")
	case azure:
		return some(t, "zones", append(slices.Clone(zoneNames), "")...)
	default:
		return some(t, "zones", zoneNames...)
	}
}

// drawChoice gives a pod a choice of nodes, by the keys.
func drawChoice(t *rapid.T, pod *fx.PodBuilder, keys ...string) {
	if oneIn(t, 3, "node affinity") {
		pod.WithNodeAffinity(drawTerms(t, keys...)...)
	}
	if oneIn(t, 6, "node selector") {
		key := pick(t, "key", keys...)
		pod.Spec.NodeSelector = fx.Labels{key: drawValues(t, key)[0]}
	}
	if oneIn(t, 3, "tolerates") {
		pod.Tolerating("dedicated")
	}
}

// drawConstraints gives constraints that the API would accept together.
func drawConstraints(t *rapid.T, action v1.UnsatisfiableConstraintAction, keys ...string) []v1.TopologySpreadConstraint {
	policies := []*v1.NodeInclusionPolicy{nil, new(v1.NodeInclusionPolicyHonor), new(v1.NodeInclusionPolicyIgnore)}
	var constraints []v1.TopologySpreadConstraint
	for _, key := range some(t, "topology keys", keys...) {
		c := v1.TopologySpreadConstraint{
			TopologyKey: key, WhenUnsatisfiable: action, MaxSkew: pick[int32](t, "maxSkew", 1, 1, 2, 3), LabelSelector: drawSelector(t),
			NodeAffinityPolicy: pick(t, "nodeAffinityPolicy", policies...), NodeTaintsPolicy: pick(t, "nodeTaintsPolicy", policies...),
		}
		if action == v1.DoNotSchedule && oneIn(t, 3, "has minDomains") {
			c.MinDomains = new(int32(upTo(t, "minDomains", 1, 5)))
		}
		if c.LabelSelector != nil && oneIn(t, 4, "matchLabelKeys") {
			c.MatchLabelKeys = []string{"version", "absent"}
		}
		constraints = append(constraints, c)
	}
	return constraints
}
