package cluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// PodsOn returns the pods that are bound to the node.
func (v *View) PodsOn(node string) []*v1.Pod { return v.Pods.by(byNode, node) }

// UnboundPods returns the pods that the API does not show as bound, assumed ones included.
func (v *View) UnboundPods() []*v1.Pod { return v.Pods.by(byNode, "") }

// PodsMatching returns the namespace's pods that the selector matches.
func (v *View) PodsMatching(namespace string, selector labels.Selector) []*v1.Pod {
	return matching(v.Pods, namespace, selector)
}

// HasPod reports whether the pod still exists.
func (v *View) HasPod(pod *v1.Pod) bool { return v.latest(pod) != nil }

// latest returns the view's version of the pod, or nil if that is gone. Another pod may have its name by now.
func (v *View) latest(pod *v1.Pod) *v1.Pod {
	if now := v.Pods.Get(Key(pod.Namespace, pod.Name)); now != nil && now.UID == pod.UID {
		return now
	}
	return nil
}

// IsUnbound reports whether the pod still exists, and has no node in the API.
func (v *View) IsUnbound(pod *v1.Pod) bool {
	now := v.latest(pod)
	return now != nil && now.Spec.NodeName == ""
}

// PlaceholdersOf returns the placeholder pods of the scale-up request with the given ID.
func (v *View) PlaceholdersOf(request string) []*v1.Pod {
	return v.PodsMatching(v1alpha1.PlaceholderNamespace, labels.SelectorFromValidatedSet(labels.Set{v1alpha1.LabelPlaceholder: request}))
}

// ClaimsMatching returns the namespace's claims that the selector matches.
func (v *View) ClaimsMatching(namespace string, selector labels.Selector) []*v1.PersistentVolumeClaim {
	return matching(v.Claims, namespace, selector)
}

// StatefulSetsFor returns the StatefulSets whose pods the selector could match. It may return others too.
func (v *View) StatefulSetsFor(namespace string, selector labels.Selector) []*appsv1.StatefulSet {
	return candidates(v.StatefulSets, namespace, selector,
		appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel)
}

// ClaimsWithStem returns the namespace's claims whose name up to the last dash is stem. For example, the stem
// "data-kv" finds data-kv-0 and data-kv-1, the claims of the template "data" in the StatefulSet "kv".
func (v *View) ClaimsWithStem(namespace, stem string) []*v1.PersistentVolumeClaim {
	return v.Claims.by(byStem, Key(namespace, stem))
}

// VolumesPromisedTo returns the PVs whose claimRef names the claim.
func (v *View) VolumesPromisedTo(namespace, claim string) []*v1.PersistentVolume {
	return v.Volumes.by(byOffer, Key(namespace, claim))
}

// UnclaimedVolumes returns the PVs of the class that have no claimRef.
func (v *View) UnclaimedVolumes(class string) []*v1.PersistentVolume {
	return v.Volumes.by(byOffer, class)
}

// VolumeZones returns the zones that some PV's node affinity names, in no order.
func (v *View) VolumeZones() []string { return v.Volumes.indexer.ListIndexFuncValues(byZone) }

// AttachmentsOn returns the node's VolumeAttachments, whatever their status.
func (v *View) AttachmentsOn(node string) []*storagev1.VolumeAttachment {
	return v.Attachments.by(byNode, node)
}

// NodesWithHostname returns the nodes that have this kubernetes.io/hostname.
func (v *View) NodesWithHostname(hostname string) []*v1.Node { return v.Nodes.by(byHostname, hostname) }

// AntiAffinityKeysFor returns the index keys under which an anti-affinity term that matches the pod could be filed. Pass
// each to PodsWithAntiAffinity to find the pods that have such a term.
func AntiAffinityKeysFor(pod *v1.Pod) []string {
	return append(labelEntries(pod.Namespace, pod.Labels), labelEntries(everyNamespace, pod.Labels)...)
}

// PodsWithAntiAffinity returns the pods that have a required anti-affinity term with the given index key. See AntiAffinityKeyOf.
func (v *View) PodsWithAntiAffinity(entry string) []*v1.Pod { return v.Pods.by(byAntiAffinity, entry) }

func matching[T metav1.Object](store Store[T], namespace string, selector labels.Selector) []T {
	return slices.DeleteFunc(candidates(store, namespace, selector), func(object T) bool {
		return !selector.Matches(labels.Set(object.GetLabels()))
	})
}

// fewEnough is the number of candidates at which it is cheaper to match them all than to look up another label.
const fewEnough = 64

// candidates returns a superset of the namespace's objects that match the selector. It looks up the selector's
// required labels in the index, except for the unindexed keys, and returns the shortest list that it finds.
func candidates[T any](store Store[T], namespace string, selector labels.Selector, unindexed ...string) []T {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	var best []T
	narrowed := false
	for _, r := range requirements {
		if !namesValues(r) || slices.Contains(unindexed, r.Key()) {
			continue
		}
		var found []T
		for value := range r.Values() {
			found = append(found, store.by(byLabel, pair(namespace, r.Key(), value))...)
		}
		if !narrowed || len(found) < len(best) {
			best, narrowed = found, true
		}
		if len(best) <= fewEnough {
			break
		}
	}
	if !narrowed {
		return store.by(byLabel, pair(namespace, "", ""))
	}
	return best
}
