package spread

import (
	"cmp"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// diskTally counts one workload's replicas by the zone of their disks.
type diskTally struct {
	name   string
	counts map[string]int

	byName, byClaim map[string]*sibling
	byIndex         map[int]*sibling
	// askers are the replicas that were evaluated against this tally.
	askers sets.Set[string]
}

type sibling struct {
	replicas.Replica
	// zone is where it counts, or "".
	zone string
	// follows is set while its disk's zone is not known, so that it counts in the zone of its pod's node.
	follows bool
}

func (c *Counter) diskTally(namespace string, w *replicas.Workload) *diskTally {
	if t := c.disks[namespace][w.Name]; t != nil {
		return t
	}
	all := w.Replicas()
	t := &diskTally{
		name: w.Name, counts: map[string]int{}, askers: sets.New[string](),
		byName: make(map[string]*sibling, len(all)), byClaim: make(map[string]*sibling, len(all)), byIndex: make(map[int]*sibling, len(all)),
	}
	for _, r := range all {
		s := &sibling{Replica: r}
		t.byName[r.Name], t.byIndex[r.Index] = s, s
		within := r.Confined(c.view, v1.LabelTopologyZone)
		zone, fixed := within.Single()
		t.put(s, zone)
		for _, claim := range r.Claims {
			if t.byClaim[claim.Name] = s; fixed || !mayBeZonal(c.view, claim, within) {
				continue
			}
			s.follows = true
			for _, pod := range c.view.PodsMounting(namespace, claim.Name) {
				// A sibling that has evicted pods to make room is as good as placed.
				if node := cmp.Or(c.nodeOf(pod), c.view.Nodes.Get(pod.Status.NominatedNodeName)); node != nil && pod.DeletionTimestamp == nil {
					t.put(s, c.view.Keys.Of(node))
				}
			}
		}
	}
	if c.disks[namespace] == nil {
		c.disks[namespace] = map[string]*diskTally{}
	}
	c.disks[namespace][w.Name] = t
	c.follow(namespace, maps.Keys(t.byClaim), t)
	return t
}

// mayBeZonal reports whether a claim that fixes no zone may do so all the same. Its PV may not be made or seen yet, or
// may name its zone by a key that zonewise does not know.
func mayBeZonal(view *cluster.View, claim *v1.PersistentVolumeClaim, within zones.Set) bool {
	pv := view.Volumes.Get(claim.Spec.VolumeName)
	return pv == nil || within.IsAny() && pv.Spec.NodeAffinity != nil
}

// of returns the replica whose claim the pod mounts, or nil.
func (t *diskTally) of(pod *v1.Pod) *sibling {
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil && t.byClaim[claim.ClaimName] != nil {
			return t.byClaim[claim.ClaimName]
		}
	}
	return nil
}

func (t *diskTally) put(s *sibling, zone string) {
	if s.zone != "" {
		t.counts[s.zone]--
	}
	if s.zone = zone; zone != "" {
		t.counts[zone]++
	}
}

func (t *diskTally) move(view *cluster.View, pod *v1.Pod, node *v1.Node) {
	switch s := t.of(pod); {
	case s == nil || !s.follows:
	case node == nil:
		t.put(s, "")
	default:
		t.put(s, view.Keys.Of(node))
	}
}
