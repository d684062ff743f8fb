package spread

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/internal/rules/problem"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// maxSelectorLength bounds the replica-claims annotation.
const maxSelectorLength = 1024

// policyOf parses the pod's when-zone-unavailable annotation. It ignores case and dashes, so "fair-share" is
// FairShare, which is also the default.
func policyOf(pod *v1.Pod) (v1alpha1.UnavailablePolicy, error) {
	text := pod.Annotations[v1alpha1.AnnotationWhenZoneUnavailable]
	word := strings.ReplaceAll(strings.TrimSpace(text), "-", "")
	for _, policy := range []v1alpha1.UnavailablePolicy{v1alpha1.FairShare, v1alpha1.Wait, v1alpha1.Ignore} {
		if word == "" || strings.EqualFold(word, string(policy)) {
			return policy, nil
		}
	}
	return "", problem.New("annotation %s has the unknown value %.64q", v1alpha1.AnnotationWhenZoneUnavailable, text).WithCure("use FairShare, Wait or Ignore")
}

// replicaClaimsOf parses the pod's replica-claims annotation. It returns nil if the pod has none.
func replicaClaimsOf(pod *v1.Pod) (labels.Selector, error) {
	text := strings.TrimSpace(pod.Annotations[v1alpha1.AnnotationReplicaClaims])
	if text == "" {
		return nil, nil
	}
	if len(text) > maxSelectorLength {
		return nil, problem.New("annotation %s has %d bytes", v1alpha1.AnnotationReplicaClaims, len(text)).WithCure("keep it under %d", maxSelectorLength)
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, problem.New("annotation %s has the value %.80q, which is not a label selector", v1alpha1.AnnotationReplicaClaims, text).WithCure("write it as for kubectl -l, such as cluster=db,role=data")
	}
	return selector, nil
}

// ReplicaClaimsSelector returns the pod's replica-claims selector, or nil if it has none that parses.
func ReplicaClaimsSelector(pod *v1.Pod) labels.Selector {
	selector, _ := replicaClaimsOf(pod)
	return selector
}
