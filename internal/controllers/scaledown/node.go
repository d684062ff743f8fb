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

// tenure is how surely a node stays, the surest first.
type tenure int

const (
	// certain is a node that somebody else has marked, or that keepZones keeps.
	certain tenure = iota
	// likely is a node that Cluster Autoscaler's defaults keep: it is at least half used, or has a pod that may not be evicted.
	likely
	removable
	// empty is a node with no pod to move. An autoscaler removes those first.
	empty
	// leaving is a node that takes no pods. Its own may soon need room elsewhere.
	leaving
)

// node is a node in a simulation.
type node struct {
	*simulator.Node
	tenure tenure
	// rank is its place among all nodes, the surest to stay first.
	rank int
	// load is the pods that would have to move if it went: its own, and those that it has received.
	load []*v1.Pod
	// stays is set if no autoscaler will remove it, and removed if the simulation has.
	stays, removed bool
}

func newNode(m *simulator.Model, n *simulator.Node, isKeeper bool) *node {
	// An autoscaler neither moves a pod below the priority cutoff, nor counts the room that it takes.
	if isExpendable := func(pod *v1.Pod) bool { return !m.Catalog.Admits(pod) }; slices.ContainsFunc(n.Pods, isExpendable) {
		n = m.Without(n, isExpendable)
	}
	load := slices.DeleteFunc(slices.Clone(n.Pods), func(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil || simulator.IsDaemon(pod) })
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

// surestFirst breaks ties by age, which never changes, so that marks do not wander as pods come and go.
// It must not look at zonewise's own marks: a result that fed on itself could alternate for ever.
func surestFirst(a, b *node) int {
	return cmp.Or(cmp.Compare(a.tenure, b.tenure), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// isCandidate reports whether the simulation tries to remove the node. It leaves alone one that it could not mark.
func (n *node) isCandidate() bool { return n.Group != nil && !n.stays }

// isDestination reports whether a pod may count on the node. One outside every NodeGroup gets
// no mark from zonewise, and may be removed like any other, so it must have somebody else's.
func (n *node) isDestination() bool {
	return !n.removed && n.tenure != leaving && (n.Group != nil || n.tenure == certain)
}
