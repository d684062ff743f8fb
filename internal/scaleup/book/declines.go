package book

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/resources"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// takeDeclines marks the zone of each request that Cluster Autoscaler has declined, in all the groups that its placeholder admits.
// There is nothing to wait for: the autoscaler has looked, and found no group that can grow.
func (b *Book) takeDeclines(declines func(*v1.Pod) (string, bool), books map[string]*Book) {
	// Cluster Autoscaler declines everything that only Karpenter can serve.
	if declines == nil || b.Group.Method == v1alpha1.MethodKarpenter {
		return
	}
	for i := range b.Status.Requests {
		r := &b.Status.Requests[i]
		if r.State != v1alpha1.RequestOpen {
			continue
		}
		e := b.Memory.errands[r.ID]
		for _, placeholder := range b.model.View.PlaceholdersOf(r.ID) {
			// One that asks for more than the request now does is about to be replaced.
			message, declined := declines(placeholder)
			if !declined || !e.resources.Covers(resources.FromList(placeholder.Spec.Containers[0].Resources.Requests)) {
				continue
			}
			tooLarge := strings.Contains(message, "Insufficient")
			if tooLarge && e.packed {
				// The pods may fit one by one, and only the size that they were packed to be wrong.
				b.Memory.Unsized = true
				continue
			}
			message = fmt.Sprintf("Cluster Autoscaler declined (NotTriggerScaleUp) the request to NodeGroup %s for zone %s: %.400s",
				b.Group.Name, r.Zone, strings.TrimRight(message, ". "))
			for _, blame := range e.blames {
				profile := blame.Profile
				if tooLarge {
					profile = blame.Sized
				}
				if other := books[blame.Group]; other != nil {
					other.keepMarked(r.Zone, profile, v1alpha1.FailureDeclined, message)
				}
			}
		}
	}
}
