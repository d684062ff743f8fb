package groups

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// FailureScope is how hard a pod is to serve: its size, and how narrow its choice of nodes is.
// A failure marks a zone only for pods that are at least as hard.
type FailureScope struct {
	Size resources.Amounts
	// Choices is sorted.
	Choices []string
	// Drivers are choices that the pod has, and that its failure does not record unless they were its cause.
	Drivers []string
	// Namespace is the pod's. A failure has one only if it says nothing of other namespaces.
	Namespace string
}

// WithDrivers returns the scope of a failure that a missing driver has caused.
func (p FailureScope) WithDrivers() FailureScope {
	return FailureScope{Size: p.Size, Choices: slices.Sorted(slices.Values(slices.Concat(p.Choices, p.Drivers))), Namespace: p.Namespace}
}

// Bounds on what a pod's own text adds to a group's status.
const (
	maxChoices      = 8
	maxChoiceLength = 160
	maxSizes        = 12
)

// ignoredFor are the annotations by which a pod has Cluster Autoscaler ignore it, for a while or for good.
var ignoredFor = []string{
	"cluster-autoscaler.kubernetes.io/pod-scale-up-delay",
	"autoscaling.x-k8s.io/consume-provisioning-request", "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
}

// SpecialConstraints returns what else about the pod could keep an autoscaler from serving it, beside its size and
// its node affinity. Were these not choices, any tenant could mark a zone for all with one odd, tiny pod.
func SpecialConstraints(keys zones.Keys, pod *v1.Pod) []string {
	var special []string
	isOdd := func(key string) bool { return !keys.Has(key) && key != v1.LabelHostname }
	if len(pod.Spec.ResourceClaims) > 0 {
		special = append(special, "resource claims")
	}
	for _, key := range ignoredFor {
		if metav1.HasAnnotation(pod.ObjectMeta, key) {
			special = append(special, "annotation "+key)
		}
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == v1.DoNotSchedule && isOdd(c.TopologyKey) {
			special = append(special, "spread on "+c.TopologyKey)
		}
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		special = append(special, "pod affinity")
	}
	for _, term := range cluster.AntiAffinityOf(pod) {
		// One that reaches into other namespaces can match the pods that every new node has.
		if isOdd(term.TopologyKey) || len(term.Namespaces) > 0 || term.NamespaceSelector != nil {
			special = append(special, "pod anti-affinity on "+term.TopologyKey)
		}
	}
	for _, port := range resources.HostPorts(pod) {
		special = append(special, fmt.Sprint("host port ", port.HostPort))
	}
	return slices.Compact(slices.Sorted(slices.Values(special)))
}

func newScope(size resources.Amounts, choices []string) FailureScope {
	if len(size) > maxSizes {
		// Too many to store. As a choice, they mark the zone for none but the same pod.
		choices = append(choices, fmt.Sprint(size))
		size = resources.Amounts{v1.ResourceCPU: size[v1.ResourceCPU], v1.ResourceMemory: size[v1.ResourceMemory]}
	}
	if len(choices) > maxChoices {
		choices = []string{strings.Join(choices, " and ")}
	}
	for i, choice := range choices {
		if len(choice) > maxChoiceLength {
			choices[i] = fmt.Sprintf("%.140s... %.8x", choice, sha256.Sum256([]byte(choice)))
		}
	}
	slices.Sort(choices)
	return FailureScope{Size: size, Choices: choices}
}

// ScopeOf returns the scope of the pod that failed.
func ScopeOf(failure *v1alpha1.Failure) FailureScope {
	return FailureScope{Size: resources.FromList(failure.Size), Choices: failure.Choices, Namespace: failure.Namespace}
}

// AtLeast reports whether p is at least as large and as narrow as other.
func (p FailureScope) AtLeast(other FailureScope) bool {
	return (other.Namespace == "" || other.Namespace == p.Namespace) && p.Size.Covers(other.Size) && !slices.ContainsFunc(other.Choices, func(choice string) bool {
		return !slices.Contains(p.Choices, choice) && !slices.Contains(p.Drivers, choice)
	})
}

// Equal reports whether each is at least the other.
func (p FailureScope) Equal(other FailureScope) bool { return p.AtLeast(other) && other.AtLeast(p) }

// Failure returns the failure that makes the offer's zone Unavailable for the pod, or nil. One that blames the zone goes first.
func (o *Offer) Failure(zone string) (failure *v1alpha1.Failure) {
	status := o.Group.Status.Zone(zone)
	for i := 0; status != nil && i < len(status.Failures) && !BlamesZone(failure); i++ {
		if o.Scope.AtLeast(ScopeOf(&status.Failures[i])) {
			failure = &status.Failures[i]
		}
	}
	return failure
}

// BlamesZone reports whether the failure, which may be nil, is a reason not to count on a request in its zone.
func BlamesZone(failure *v1alpha1.Failure) bool {
	return failure != nil && failure.Reason != v1alpha1.FailureDeadlinePassed
}

// WhyUnavailable says why the zone is Unavailable for some pods, or is "". The status, which may be nil, is that zone's.
func (g *Group) WhyUnavailable(zone string, status *v1alpha1.ZoneStatus) string {
	switch {
	case g.IsDisabled(zone):
		return "it is in spec.disabledZones"
	case status == nil || len(status.Failures) == 0:
		return ""
	}
	last := &status.Failures[len(status.Failures)-1]
	return cmp.Or(last.Message, string(last.Reason))
}

// SameEligibility reports whether two versions of a group are eligible and Unavailable for the same pods.
func SameEligibility(a, b *v1alpha1.NodeGroup) bool {
	if a.UID != b.UID || a.Generation != b.Generation {
		return false
	}
	failures := func(g *v1alpha1.NodeGroup, zone string) []v1alpha1.Failure {
		if status := g.Status.Zone(zone); status != nil {
			return status.Failures
		}
		return nil
	}
	return !slices.ContainsFunc(a.Spec.Zones, func(zone string) bool {
		return !slices.EqualFunc(failures(a, zone), failures(b, zone), func(x, y v1alpha1.Failure) bool { return ScopeOf(&x).Equal(ScopeOf(&y)) })
	})
}
