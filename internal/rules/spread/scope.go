package spread

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1 "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// scope is everything that decides which pods and nodes a constraint counts. Constraints with equal scopes share a
// tally.
type scope struct {
	namespace, key string
	// zonal is set if key is a zone key. Only then are replicas that are away counted.
	zonal    bool
	selector labels.Selector
	// scoresNodes is set for a ScheduleAnyway constraint on the hostname. A node's score depends only on its own pods. So
	// the policies do not apply, as in PodTopologySpread, and the domains, which may be thousands, are not listed.
	scoresNodes bool
	// claims picks the claims that stand for an operator's replicas, or is nil. byClaimsOnly is set if the pod has one.
	claims       labels.Selector
	byClaimsOnly bool

	// A node counts if it has all these label keys, and passes nodeAffinityPolicy and nodeTaintsPolicy where those are
	// Honor.
	keys        []string
	pod         *v1.Pod
	affinity    *nodeaffinity.RequiredNodeAffinity
	honorTaints bool
}

func newScope(pod *v1.Pod, c *v1.TopologySpreadConstraint, keys []string) (*scope, error) {
	selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
	if err != nil {
		return nil, fmt.Errorf("the labelSelector of the spread constraint on %s does not parse: %w", c.TopologyKey, err)
	}
	for _, key := range c.MatchLabelKeys {
		if value, ok := pod.Labels[key]; ok {
			own, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(own...)
		}
	}
	s := &scope{namespace: pod.Namespace, key: c.TopologyKey, selector: selector, keys: keys, pod: pod}
	if s.scoresNodes = c.WhenUnsatisfiable == v1.ScheduleAnyway && c.TopologyKey == v1.LabelHostname; s.scoresNodes {
		return s, nil
	}
	s.honorTaints = ptr.Deref(c.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore) == v1.NodeInclusionPolicyHonor
	if ptr.Deref(c.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor) == v1.NodeInclusionPolicyHonor {
		s.affinity = new(nodeaffinity.GetRequiredNodeAffinity(pod))
	}
	return s, nil
}

// id is equal for scopes that count alike.
func (s *scope) id() string {
	_, selects := s.selector.Requirements()
	parts := []string{s.key, strconv.FormatBool(s.zonal), strconv.FormatBool(s.scoresNodes), strconv.FormatBool(selects), s.selector.String()}
	if s.claims != nil {
		parts = append(parts, "(claims)", s.claims.String(), strconv.FormatBool(s.byClaimsOnly))
	}
	return strings.Join(append(parts, s.nodesID()), "|")
}

// nodesID is equal for scopes that include the same nodes.
func (s *scope) nodesID() string {
	parts := slices.Clone(s.keys)
	if s.affinity != nil {
		for _, term := range zones.PodTerms(s.pod) {
			parts = append(parts, term.String())
		}
	}
	if s.honorTaints {
		parts = append(parts, "(taints)")
		for _, toleration := range s.pod.Spec.Tolerations {
			parts = append(parts, toleration.String())
		}
	}
	return strings.Join(parts, "|")
}

// matches reports whether a pod with these labels counts. As in PodTopologySpread, an empty selector counts no pod.
func (s *scope) matches(podLabels labels.Set) bool {
	return !s.selector.Empty() && s.selector.Matches(podLabels)
}

// domainOf returns the domain in which the node's pods count, and whether it has one.
func (s *scope) domainOf(node *v1.Node) (string, bool) {
	value, labelled := node.Labels[s.key]
	if s.scoresNodes {
		return node.Name, labelled
	}
	return value, labelled
}

// hasKeys reports whether the node has the keys of all the pod's constraints, or may come to have them.
func (s *scope) hasKeys(node *v1.Node) bool {
	return node.UID == Planned || !slices.ContainsFunc(s.keys, func(key string) bool { return !labels.Set(node.Labels).Has(key) })
}

// includes reports whether the node counts for the constraint, by the same rules as in PodTopologySpread.
func (s *scope) includes(node *v1.Node) bool {
	if node.UID == Planned {
		return true
	}
	if !s.hasKeys(node) {
		return false
	}
	if s.affinity != nil {
		if matches, _ := s.affinity.Match(node); !matches {
			return false
		}
	}
	if s.honorTaints {
		_, repelled := corev1.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, s.pod.Spec.Tolerations, cluster.Repels, true)
		return !repelled
	}
	return true
}

// Planned is the UID of a simulated node that does not exist yet. Not all its labels are known, so it counts for every
// constraint.
const Planned = "planned"
