package cluster

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// HasClaims reports whether the pod names a claim. A generic ephemeral volume does not count.
func HasClaims(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(vol v1.Volume) bool { return vol.PersistentVolumeClaim != nil })
}

// unboundOf comes before a controller's UID in the index key of its unbound pods.
const unboundOf = "unbound, of "

// replicaEntries indexes a pod that has claims by its controller's UID, and again if it is unbound.
func replicaEntries(pod *v1.Pod) (entries []string) {
	if !HasClaims(pod) {
		return nil
	}
	controller := ControllerOf(pod)
	if controller != "" {
		entries = append(entries, Key(pod.Namespace, string(controller)))
	}
	if pod.DeletionTimestamp == nil && pod.Spec.NodeName == "" {
		entries = append(entries, Key(pod.Namespace, unboundOf+string(controller)))
	}
	return entries
}

// ControllerOf returns the UID of the pod's controller, or "".
func ControllerOf(pod *v1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// PodsWithClaimsOf returns the pods that have claims and the controller with this UID.
func (v *View) PodsWithClaimsOf(namespace string, controller types.UID) []*v1.Pod {
	return v.Pods.by(byReplica, Key(namespace, string(controller)))
}

// A pod with claims that is terminating or unbound has a second set of index keys. In those, one of these scopes takes
// the place of its namespace.
func terminatingIn(namespace string) string { return namespace + " terminating" }
func unboundIn(namespace string) string     { return namespace + " unbound" }

// secondScopeOf returns that scope, or "" if the pod has none.
func secondScopeOf(pod *v1.Pod) string {
	switch {
	case !HasClaims(pod):
		return ""
	case pod.DeletionTimestamp != nil:
		return terminatingIn(pod.Namespace)
	case pod.Spec.NodeName == "":
		return unboundIn(pod.Namespace)
	default:
		return ""
	}
}

// UnboundWithClaimsMatching returns the namespace's unbound pods with claims that the selector matches, assumed ones included.
func (v *View) UnboundWithClaimsMatching(namespace string, selector labels.Selector) []*v1.Pod {
	return matching(v.Pods, unboundIn(namespace), selector)
}

// UnboundWithClaimsRepelling returns the namespace's unbound pods with claims that have an anti-affinity term whose anchor
// is the label. Each term that matches a pod is found by one of PodLabelsOf that pod.
func (v *View) UnboundWithClaimsRepelling(l PodLabel) []*v1.Pod {
	return v.Pods.by(byAntiAffinity, pair(unboundIn(l.namespace), l.key, l.value))
}

// UnboundWithClaimsOf returns those of the namespace's unbound pods with claims for which ControllerOf gives this UID.
func (v *View) UnboundWithClaimsOf(namespace string, controller types.UID) []*v1.Pod {
	return v.Pods.by(byReplica, Key(namespace, unboundOf+string(controller)))
}

// StatefulSetsRepelling returns the StatefulSets of the pod's namespace whose pods have required anti-affinity that
// MayMatch it, sorted by name.
func (v *View) StatefulSetsRepelling(pod *v1.Pod) []*appsv1.StatefulSet {
	var sets []*appsv1.StatefulSet
	for _, entry := range labelEntries(pod.Namespace, pod.Labels) {
		sets = append(sets, v.StatefulSets.by(byAntiAffinity, entry)...)
	}
	sets = slices.DeleteFunc(sets, func(set *appsv1.StatefulSet) bool {
		return !slices.ContainsFunc(antiAffinityIn(&set.Spec.Template.Spec), func(term v1.PodAffinityTerm) bool { return MayMatch(term.LabelSelector, pod.Labels) })
	})
	slices.SortFunc(sets, func(a, b *appsv1.StatefulSet) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(sets, func(a, b *appsv1.StatefulSet) bool { return a.Name == b.Name })
}

// The suffixes by which byTopology indexes a CSINode under each of its drivers.
const withTopology, withoutTopology = " with topology", " without topology"

func driverEntries(node *storagev1.CSINode) (entries []string) {
	for i := range node.Spec.Drivers {
		if driver := &node.Spec.Drivers[i]; len(driver.TopologyKeys) > 0 {
			entries = append(entries, driver.Name+withTopology)
		} else {
			entries = append(entries, driver.Name+withoutTopology)
		}
	}
	return entries
}

// LacksTopology reports whether the CSI driver has registered on some node, and on none with a topology key. Its
// volumes can then be used in every zone, as NFS shares can.
func (v *View) LacksTopology(driver string) bool {
	entries := v.CSINodes.indexer.ListIndexFuncValues(byTopology)
	return slices.Contains(entries, driver+withoutTopology) && !slices.Contains(entries, driver+withTopology)
}
