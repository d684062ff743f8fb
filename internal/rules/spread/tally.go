package spread

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// replicaID names a replica once, whether it is seen as a pod, an ordinal or a
// claim. It is the pod's name, or a slash and the name of the claim that stands for it.
type replicaID string

type replica struct {
	// domain is where it counts, if counted is set.
	domain  string
	counted bool
	// away is set when it counts by its disk, not by a pod on a node.
	away bool
	// labels is nil for a claim that stands for a replica.
	labels labels.Set
}

// tally is the replicas of one scope.
type tally struct {
	*scope
	// withNodes are the domains that have an included node.
	withNodes sets.Set[string]
	counts    map[string]int
	// away is how many of those count by their disks.
	away int
	// replicas shadows base, which a clone shares with its original.
	replicas, base map[replicaID]replica
	// picked are the claims that stand for replicas.
	picked sets.Set[string]
	// shares are how many of the replicas belong to each workload that was asked about.
	shares map[types.UID]*share
	// lowest is at most the priority of any pod that counts on a node.
	lowest int32
	// askers counts the pods that were evaluated against this tally.
	askers int
}

type share struct {
	selector labels.Selector
	count    int
}

// has takes a claim for the workload's, since it is the workload's own annotation that picks it.
func (s *share) has(r replica) bool { return r.labels == nil || s.selector.Matches(r.labels) }

func (c *Counter) count(s *scope) *tally {
	t := &tally{scope: s, withNodes: sets.New[string](), counts: map[string]int{}, replicas: map[replicaID]replica{}, lowest: math.MaxInt32}
	for domain, nodes := range c.layout.Domains(s.key) {
		if slices.ContainsFunc(nodes, s.includes) {
			t.withNodes.Insert(domain)
		}
	}
	if s.claims != nil {
		c.countClaims(t)
	}
	if s.selector.Empty() {
		return t
	}
	for _, pod := range c.view.PodsMatching(s.namespace, s.selector) {
		if pod.DeletionTimestamp == nil {
			t.move(c.view, pod, c.nodeOf(pod))
		}
	}
	if s.zonal && s.claims == nil {
		c.countOrdinals(t)
	}
	for _, node := range c.moved {
		t.addDomain(node)
	}
	return t
}

func (t *tally) addDomain(node *v1.Node) {
	if node != nil && node.UID == Planned && labels.Set(node.Labels).Has(t.key) {
		t.withNodes.Insert(node.Labels[t.key])
	}
}

// move counts the pod on the node. With no node, it counts where its disk will bring it back to, if anywhere.
func (t *tally) move(view *cluster.View, pod *v1.Pod, node *v1.Node) {
	t.addDomain(node)
	id, byClaim := t.idOf(pod)
	if !byClaim && !t.matches(pod.Labels) || byClaim && t.get(id).away {
		return
	}
	r := replica{labels: pod.Labels}
	switch {
	case node != nil:
		r.domain, r.counted = node.Labels[t.key]
		r.counted = r.counted && t.includes(node)
		t.lowest = min(t.lowest, corev1.PodPriority(pod))
	case t.zonal && volumes.Any(pod):
		r.domain, r.counted = volumes.Of(view, pod).Confined(view, t.key).Single()
		r.away = true
	}
	t.set(id, r)
}

func (t *tally) idOf(pod *v1.Pod) (id replicaID, byClaim bool) {
	for i := 0; len(t.picked) > 0 && i < len(pod.Spec.Volumes); i++ {
		if claim := volumes.ClaimName(pod, &pod.Spec.Volumes[i]); t.picked.Has(claim) {
			return replicaID("/" + claim), true
		}
	}
	return replicaID(pod.Name), false
}

func (t *tally) get(id replicaID) replica {
	if r, ok := t.replicas[id]; ok {
		return r
	}
	return t.base[id]
}

func (t *tally) set(id replicaID, r replica) {
	r.away = r.away && r.counted
	t.add(t.get(id), -1)
	t.add(r, +1)
	t.replicas[id] = r
}

func (t *tally) add(r replica, n int) {
	if !r.counted {
		return
	}
	t.counts[r.domain] += n
	if r.away {
		t.away += n
	}
	for _, s := range t.shares {
		if s.has(r) {
			s.count += n
		}
	}
}

func (t *tally) each(visit func(replicaID, replica)) {
	for id, r := range t.replicas {
		visit(id, r)
	}
	for id, r := range t.base {
		if _, shadowed := t.replicas[id]; !shadowed {
			visit(id, r)
		}
	}
}

// track keeps count of the workload's replicas from now on.
func (t *tally) track(w *workload) {
	if t.shares[w.uid] != nil {
		return
	}
	s := &share{selector: w.selector}
	t.each(func(_ replicaID, r replica) {
		if r.counted && s.has(r) {
			s.count++
		}
	})
	if t.shares == nil {
		t.shares = map[types.UID]*share{}
	}
	t.shares[w.uid] = s
}

// clone does not copy the replicas, so the original must not change after it.
func (t *tally) clone() *tally {
	c := *t
	c.counts, c.shares = maps.Clone(t.counts), map[types.UID]*share{}
	for uid, s := range t.shares {
		c.shares[uid] = new(*s)
	}
	if t.base == nil {
		c.base, c.replicas = t.replicas, map[replicaID]replica{}
	} else {
		c.replicas = maps.Clone(t.replicas)
	}
	return &c
}
