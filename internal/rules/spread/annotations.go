package spread

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// maxSelectorLength bounds the replica-claims annotation.
const maxSelectorLength = 1024

// policyOf reads when-zone-unavailable, in any case and with or without a dash.
func policyOf(pod *v1.Pod) (v1alpha1.UnavailablePolicy, error) {
	text := pod.Annotations[v1alpha1.AnnotationWhenZoneUnavailable]
	word := strings.ReplaceAll(strings.TrimSpace(text), "-", "")
	for _, policy := range []v1alpha1.UnavailablePolicy{v1alpha1.FairShare, v1alpha1.Wait, v1alpha1.Ignore} {
		if word == "" || strings.EqualFold(word, string(policy)) {
			return policy, nil
		}
	}
	return "", fmt.Errorf("annotation %s has the unknown value %.64q: use FairShare, Wait or Ignore", v1alpha1.AnnotationWhenZoneUnavailable, text)
}

// replicaClaimsOf returns nil if the pod does not have the annotation.
func replicaClaimsOf(pod *v1.Pod) (labels.Selector, error) {
	text := strings.TrimSpace(pod.Annotations[v1alpha1.AnnotationReplicaClaims])
	if text == "" {
		return nil, nil
	}
	if len(text) > maxSelectorLength {
		return nil, fmt.Errorf("annotation %s has %d bytes: keep it under %d", v1alpha1.AnnotationReplicaClaims, len(text), maxSelectorLength)
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("annotation %s has the value %.80q, which is not a label selector: write it as for kubectl -l, such as cluster=db,role=data",
			v1alpha1.AnnotationReplicaClaims, text)
	}
	return selector, nil
}

// ReplicaClaimsSelector returns the pod's replica-claims selector, or nil if it has none that parses.
func ReplicaClaimsSelector(pod *v1.Pod) labels.Selector {
	selector, _ := replicaClaimsOf(pod)
	return selector
}
