package scaledown

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// safeToEvict is Cluster Autoscaler's annotation on a pod.
const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// tenure ranks how sure a node is to stay. Lower is surer.
type tenure int

const (
	// certain is a node that someone else has marked, or one of the keepers (see keepersOf).
	certain tenure = iota
	// likely is a node that Cluster Autoscaler's defaults keep: it is at least half used, or has a pod that may not be evicted.
	likely
	// removable is a node that has pods to move, and nothing to keep it.
	removable
	// empty is a node with no pod to move. An autoscaler removes those first.
	empty
	// leaving is a node that takes no new pods. The pods that it has may soon need room elsewhere.
	leaving
)

// node is a node in a simulation.
type node struct {
	*simulator.Node
	tenure tenure
	// rank is its place among all nodes, the surest to stay first.
	rank int
	// load is the pods that would have to move if the node were removed: its own, and those that the simulation has
	// moved to it.
	load []*v1.Pod
	// stays is set if no autoscaler will remove the node. removed is set if the simulation has removed it.
	stays, removed bool
}

func newNode(m *simulator.Model, n *simulator.Node, isKeeper bool) *node {
	// An autoscaler neither moves a pod below the priority cutoff, nor counts the room that it takes.
	if isExpendable := func(pod *v1.Pod) bool { return !m.Catalog.Admits(pod) }; slices.ContainsFunc(n.Pods, isExpendable) {
		n = m.Without(n, isExpendable)
	}
	load := slices.DeleteFunc(slices.Clone(n.Pods), func(pod *v1.Pod) bool { return !mustMove(pod) })
	tenure := removable
	switch {
	case n.Phase != groups.Usable:
		tenure = leaving
	case isKeeper || isMarkedByAnother(n):
		tenure = certain
	case len(load) == 0:
		tenure = empty
	case slices.ContainsFunc(load, blocksEviction) || n.Utilization() >= 0.5:
		tenure = likely
	}
	return &node{Node: n, tenure: tenure, load: load}
}

// mustMove reports whether the pod needs another node if its own is removed.
func mustMove(pod *v1.Pod) bool { return pod.DeletionTimestamp == nil && !simulator.IsDaemon(pod) }

func isMarkedByAnother(n *simulator.Node) bool {
	has := func(key string) bool {
		return n.Annotations[key] == "true" && n.Annotations[v1alpha1.AnnotationScaleDownMark] != key
	}
	if n.Group != nil {
		return has(markOf(n.Group))
	}
	return has(clusterAutoscalerMark) || has(karpenterMark)
}

func blocksEviction(pod *v1.Pod) bool {
	safe := pod.Annotations[safeToEvict]
	return safe == "false" || pod.Annotations[karpenterMark] == "true" || safe != "true" && metav1.GetControllerOfNoCopy(pod) == nil
}

// surestFirst sorts nodes by tenure, and then by age. Age never changes the order, so marks do not move between nodes
// as pods come and go. It must not look at zonewise's own marks, or each result could overturn the last for ever.
func surestFirst(a, b *node) int {
	return cmp.Or(cmp.Compare(a.tenure, b.tenure), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// isCandidate reports whether the simulation tries to remove the node. A node outside every NodeGroup is skipped, since
// zonewise could not mark it.
func (n *node) isCandidate() bool { return n.Group != nil && !n.stays }

// isDestination reports whether the simulation may move pods to the node. zonewise cannot mark a node outside every
// NodeGroup, so such a node qualifies only if someone else has marked it.
func (n *node) isDestination() bool {
	return !n.removed && n.tenure != leaving && (n.Group != nil || n.tenure == certain)
}
