package spread

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// The scheduling queue hands out a workload's waiting pods in no useful order. This file says when a replica lets a
// sibling go first. The sibling asks the same of a node, so it can run wherever the replica can, and the wait is short.

// neighbours counts the replicas in the zone that are in the same block of ordinals as s. With three zones the blocks
// are 0-2, 3-5 and so on. If each block is spread, so is what a scale-down leaves.
func (d *Disks) neighbours(s *sibling, zone string) (count int) {
	if s.Index == replicas.Unnumbered || len(d.Zones) == 0 {
		return 0
	}
	first := s.Index - s.Index%len(d.Zones)
	for index := first; index < first+len(d.Zones); index++ {
		if other := d.tally.byIndex[index]; other != nil && other != s && other.zone == zone {
			count++
		}
	}
	return count
}

// Turns finds the waiting sibling that has a better right to a node than the pod has. It is not safe for concurrent use.
type Turns struct {
	view  *cluster.View
	disks *Disks
	pod   *v1.Pod
	// waiting are the siblings that have a pending pod, lowest ordinal first.
	waiting []*waitingSibling
	// byZone caches the siblings that go first in each zone.
	byZone map[string][]*waitingSibling
}

type waitingSibling struct {
	*sibling
	pod *v1.Pod
	// volumes and isAlike are read when first needed.
	volumes volumes.List
	isAlike bool
}

// Turns returns the order of the pod and its waiting siblings.
func (d *Disks) Turns(view *cluster.View, pod *v1.Pod) *Turns {
	t := &Turns{view: view, disks: d, pod: pod, byZone: map[string][]*waitingSibling{}}
	// A backup can mount a sibling's claim too, but has another controller.
	for _, other := range view.UnboundWithClaimsOf(pod.Namespace, cluster.ControllerOf(pod)) {
		if s := d.tally.of(other); s != nil && s != d.self && (s.zone == "" || !s.follows) {
			t.waiting = append(t.waiting, &waitingSibling{sibling: s, pod: other})
		}
	}
	slices.SortFunc(t.waiting, func(a, b *waitingSibling) int { return a.Index - b.Index })
	return t
}

// First returns the sibling that should be tried on the node before the pod, or nil. That is one whose disk is there
// already, as when the node was ordered for it. Or it is one whose block of ordinals has fewer replicas in the zone.
func (t *Turns) First(node *v1.Node) *v1.Pod {
	d, zone := t.disks, t.view.Keys.Of(node)
	candidates, known := t.byZone[zone]
	if !known {
		own := d.neighbours(d.self, zone)
		candidates = slices.DeleteFunc(slices.Clone(t.waiting), func(w *waitingSibling) bool {
			if w.follows {
				return own == 0 || d.neighbours(w.sibling, zone) >= own
			}
			return zone == "" || w.zone != zone
		})
		t.byZone[zone] = candidates
	}
	for _, w := range candidates {
		if t.canRun(w, node) {
			return w.pod
		}
	}
	return nil
}

func (t *Turns) canRun(w *waitingSibling, node *v1.Node) bool {
	if w.volumes == nil {
		w.volumes = volumes.Of(t.view, w.pod)
		w.isAlike = cluster.IsSchedulable(w.pod) && w.pod.Status.NominatedNodeName == "" && t.view.NodeNameOf(w.pod) == "" && asksTheSame(w.pod, t.pod)
	}
	return w.isAlike && !slices.ContainsFunc(w.volumes, func(v volumes.Volume) bool { return v.Problem != nil || !zones.MatchesAny(v.Terms, node) })
}

func asksTheSame(a, b *v1.Pod) bool {
	asks := func(pod *v1.Pod) *v1.PodSpec {
		return &v1.PodSpec{
			SchedulerName: pod.Spec.SchedulerName, Priority: new(corev1.PodPriority(pod)), Overhead: resources.OfPod(pod).List(),
			NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations,
			TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
		}
	}
	return equality.Semantic.DeepEqual(asks(a), asks(b))
}
