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

// FailureScope says which pods a zone's failure applies to. It describes how hard a pod is to find a node for, and a
// failure applies only to pods that are at least as hard as the one that failed. For example, if no node came for a
// pod that needs 64 CPUs, the zone stays Available for pods that need 2.
type FailureScope struct {
	// Size is what the pod needs of a node. See limits.Need.SizeWithVolumes.
	Size resources.Amounts
	// Choices describe what else the pod requires of a node, such as an instance type or a host port. They are sorted.
	Choices []string
	// Drivers are the CSI drivers that the pod needs. They count as Choices when the pod is compared with a failure,
	// but a new failure records them only if a missing driver was its cause.
	Drivers []string
	// Namespace is the pod's namespace. In a failure's scope it is set only if the failure applies to that namespace
	// alone.
	Namespace string
}

// WithDrivers returns the scope of a failure that a missing driver has caused.
func (s FailureScope) WithDrivers() FailureScope {
	return FailureScope{Size: s.Size, Choices: slices.Sorted(slices.Values(slices.Concat(s.Choices, s.Drivers))), Namespace: s.Namespace}
}

// Bounds on a FailureScope. It is derived from a user's pod, and stored in a NodeGroup's status.
const (
	maxChoices      = 8
	maxChoiceLength = 160
	maxSizes        = 12
)

// ignoredFor are the pod annotations that make Cluster Autoscaler ignore a pod, for a while or permanently.
var ignoredFor = []string{
	"cluster-autoscaler.kubernetes.io/pod-scale-up-delay",
	"autoscaling.x-k8s.io/consume-provisioning-request", "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
}

// SpecialConstraints describes what could keep an autoscaler from adding a node for the pod, other than its size and
// node affinity. They become Choices in its FailureScope. Otherwise any tenant could make a zone Unavailable for
// everyone, with one tiny pod that no node can satisfy.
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
		// A term that covers other namespaces can match DaemonSet pods, which every new node has.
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
		// There are too many resources to store. Turn them into one choice, so that the failure applies only to pods
		// of exactly this size.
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

// ScopeOf returns the scope of a failure in a NodeGroup's status.
func ScopeOf(failure *v1alpha1.Failure) FailureScope {
	return FailureScope{Size: resources.FromList(failure.Size), Choices: failure.Choices, Namespace: failure.Namespace}
}

// AtLeast reports whether a failure with the other scope applies to a pod with this one. It does if the pod is at
// least as large, has all the failure's choices, and is in the failure's namespace if that has one.
func (s FailureScope) AtLeast(other FailureScope) bool {
	return (other.Namespace == "" || other.Namespace == s.Namespace) && s.Size.Covers(other.Size) && !slices.ContainsFunc(other.Choices, func(choice string) bool {
		return !slices.Contains(s.Choices, choice) && !slices.Contains(s.Drivers, choice)
	})
}

// Equal reports whether the two scopes apply to the same pods.
func (s FailureScope) Equal(other FailureScope) bool { return s.AtLeast(other) && other.AtLeast(s) }

// Failure returns the failure that makes the group's zone Unavailable for the pod, or nil. If there are several, it
// prefers one for which BlamesZone is true.
func (o *Offer) Failure(zone string) (failure *v1alpha1.Failure) {
	status := o.Group.Status.Zone(zone)
	for i := 0; status != nil && i < len(status.Failures) && !BlamesZone(failure); i++ {
		if o.Scope.AtLeast(ScopeOf(&status.Failures[i])) {
			failure = &status.Failures[i]
		}
	}
	return failure
}

// BlamesZone reports whether the failure shows that the zone does not deliver nodes, so that a request there should
// not be relied on. DeadlinePassed shows only that pods have waited too long. The failure may be nil.
func BlamesZone(failure *v1alpha1.Failure) bool {
	return failure != nil && failure.Reason != v1alpha1.FailureDeadlinePassed
}

// WhyUnavailable says why the zone is Unavailable for at least some pods, or returns "". status is that zone's status,
// and may be nil.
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
