// Package placeholder implements the methods Pinned, Walk and Karpenter. Each gets a node by creating a placeholder: an
// Unschedulable pod that states what the real pods need in terms that an autoscaler understands. A placeholder is never
// bound to a node.
package placeholder

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// placement is what a method adds to a request's own constraints.
type placement struct {
	// Zone is "" for any.
	Zone string
	// MustNot are the nodes that the placeholder must exclude by hostname. Nor are nodes that are full at present. Up
	// to maxSpare of them are excluded too, so that the placeholder need not be replaced when one of them gains room.
	MustNot, Nor []*v1.Node
	// WithoutLabel excludes the nodes that have this label.
	WithoutLabel string
}

const maxSpare = 256

func build(request *method.Request, where placement, image string) *v1.Pod {
	group := request.Group
	selector := map[string]string{}
	maps.Copy(selector, request.NodeSelector)
	if where.Zone != "" {
		selector[v1.LabelTopologyZone] = where.Zone
	}
	// Huge pages and extended resources are valid only with an equal limit.
	limits := maps.Clone(request.Resources)
	maps.DeleteFunc(limits, func(name v1.ResourceName, _ resource.Quantity) bool {
		return name == v1.ResourceCPU || name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage
	})
	// Huge pages also need cpu or memory to be named.
	requests := maps.Clone(request.Resources)
	if len(limits) > 0 && requests.Cpu().IsZero() && requests.Memory().IsZero() {
		requests[v1.ResourceCPU] = resource.Quantity{}
	}
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: v1alpha1.PlaceholderNamespace,
			Labels:    map[string]string{v1alpha1.LabelPlaceholder: request.ID},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.NodeGroupKind, Name: group.Name, UID: group.UID, Controller: new(true),
			}},
		},
		Spec: v1.PodSpec{
			SchedulerName: v1alpha1.PlaceholderSchedulerName,
			NodeSelector:  selector, Tolerations: request.Tolerations,
			// Each request needs its own node. An autoscaler does not count attach slots, and without this
			// anti-affinity would pack several placeholders onto one.
			Affinity: &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{
				TopologyKey:   v1.LabelHostname,
				LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1alpha1.LabelPlaceholder, Operator: metav1.LabelSelectorOpExists}}},
			}}}},
			Containers: []v1.Container{{
				Name: "placeholder", Image: image,
				Resources:       v1.ResourceRequirements{Requests: requests, Limits: limits},
				SecurityContext: &v1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &v1.Capabilities{Drop: []v1.Capability{"ALL"}}},
			}},
			SecurityContext:              &v1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &v1.SeccompProfile{Type: v1.SeccompProfileTypeRuntimeDefault}},
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(0)),
		},
	}
	var exclusions []v1.NodeSelectorRequirement
	if where.WithoutLabel != "" {
		exclusions = append(exclusions, v1.NodeSelectorRequirement{Key: where.WithoutLabel, Operator: v1.NodeSelectorOpDoesNotExist})
	}
	pod.Spec.Affinity.NodeAffinity = affinityOf(request.Terms, exclusions)
	pod.Annotations = map[string]string{v1alpha1.AnnotationShape: digest(pod)}

	if hostnames := hostnamesOf(slices.Concat(where.MustNot, where.Nor[:min(len(where.Nor), maxSpare)])); len(hostnames) > 0 {
		exclusions = append(exclusions, v1.NodeSelectorRequirement{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpNotIn, Values: hostnames})
		pod.Spec.Affinity.NodeAffinity = affinityOf(request.Terms, exclusions)
	}
	// The name is derived from the spec, so that a repeated create fails with AlreadyExists and makes no second pod.
	pod.Name = strings.ToLower(request.ID) + "-" + digest(pod)
	return pod
}

func affinityOf(terms []v1.NodeSelectorTerm, exclusions []v1.NodeSelectorRequirement) *v1.NodeAffinity {
	if len(terms) == 0 && len(exclusions) == 0 {
		return nil
	}
	required := &v1.NodeSelector{NodeSelectorTerms: make([]v1.NodeSelectorTerm, max(1, len(terms)))}
	copy(required.NodeSelectorTerms, terms)
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchExpressions = slices.Concat(term.MatchExpressions, exclusions)
	}
	return &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
}

func digest(pod *v1.Pod) string {
	wire, _ := pod.Spec.Marshal() // It fails only for a buffer that is too small.
	return fmt.Sprintf("%.4x", sha256.Sum256(wire))
}

func hostnamesOf(nodes []*v1.Node) []string {
	var hostnames []string
	for _, node := range nodes {
		if hostname := node.Labels[v1.LabelHostname]; hostname != "" {
			hostnames = append(hostnames, hostname)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hostnames)))
}

// serves reports whether an existing placeholder asks for what the wanted one would, and excludes the nodes.
func serves(existing, wanted *v1.Pod, mustNot []*v1.Node) bool {
	if existing.DeletionTimestamp != nil || existing.Annotations[v1alpha1.AnnotationShape] != wanted.Annotations[v1alpha1.AnnotationShape] {
		return false
	}
	excluded := map[string]bool{}
	for _, term := range zones.PodTerms(existing) {
		for _, r := range term.MatchExpressions {
			if r.Key == v1.LabelHostname && r.Operator == v1.NodeSelectorOpNotIn {
				for _, hostname := range r.Values {
					excluded[hostname] = true
				}
			}
		}
	}
	return !slices.ContainsFunc(hostnamesOf(mustNot), func(hostname string) bool { return !excluded[hostname] })
}
