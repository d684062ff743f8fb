package spread

import (
	"maps"
	"math"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// replicaID identifies a replica, so that it counts once whether it is found as a pod, a StatefulSet ordinal or a
// claim. It is the pod's name. If replicas.ClaimsFor picks one of its claims, it is "/" and that claim's
// name.
type replicaID string

type replica struct {
	// domain is where it counts, if counted is set.
	domain  string
	counted bool
	// away is set if the replica has no pod on a node, and counts in the zone of its disk.
	away bool
	// labels is nil for a claim that stands for a replica.
	labels labels.Set
}

// tally counts the replicas of one scope, per domain.
type tally struct {
	*scope
	// withNodes are the domains that have an included node. Others share it while sharesDomains is set.
	withNodes     sets.Set[string]
	sharesDomains bool
	// counts has no entry for an empty domain. Clones share it while sharesCounts is set.
	counts       map[string]int
	sharesCounts bool
	// levels says, for each count above zero, how many of withNodes have it.
	levels map[int]int
	// revisions are the same counts, by revision. They are kept only for zones.
	revisions map[revisionIn]int
	// unplaced are the pods with volumes and no node, by name. Clones share it.
	unplaced map[string]*v1.Pod
	// away is how many of each domain's counted replicas are away. It has no entry for zero.
	away map[string]int
	// A clone shares base with its original, and keeps its own changes in replicas. An entry in replicas overrides one
	// in base.
	replicas, base map[replicaID]replica
	// picked are the names of the claims that stand for replicas.
	picked sets.Set[string]
	// shares count the replicas of each workload that was passed to track, for FairShare.
	shares map[types.UID]*share
	// lowest is a lower bound on the priorities of the counted pods that are on a node.
	lowest int32
	// askers are the names of the pods that were evaluated against this tally.
	askers sets.Set[string]
}

type share struct {
	selector labels.Selector
	count    int
}

// has reports whether the replica belongs to the workload. A replica that is only a claim always does, since the
// workload's own annotation selected it.
func (s *share) has(r replica) bool { return r.labels == nil || s.selector.Matches(r.labels) }

func (c *Counter) count(s *scope, id string) *tally {
	var t *tally
	if c.cache != nil && s.claims == nil {
		t = c.cache.onNodes(c, s, id)
	} else {
		t = c.countOnNodes(s)
	}
	for _, pod := range t.unplaced {
		t.move(c.view, pod, nil)
	}
	if s.zonal && s.claims == nil && !s.selector.Empty() {
		c.countAbsent(t)
	}
	for use := range c.planned {
		t.addDomain(use.node)
	}
	return t
}

// countOnNodes counts the pods that have a node, and lists the unplaced ones.
func (c *Counter) countOnNodes(s *scope) *tally {
	t := &tally{
		scope: s, askers: sets.New[string](), lowest: math.MaxInt32, sharesDomains: true,
		counts: map[string]int{}, levels: map[int]int{}, away: map[string]int{}, revisions: map[revisionIn]int{},
		replicas: map[replicaID]replica{}, unplaced: map[string]*v1.Pod{},
	}
	if !s.scoresNodes {
		t.withNodes = c.layout.DomainsWith(s.key, s.nodesID(), s.includes)
	}
	if s.claims != nil {
		c.countClaims(t)
	}
	if s.selector.Empty() {
		return t
	}
	for _, pod := range c.view.PodsMatching(s.namespace, s.selector) {
		t.enter(c.view, pod, c.nodeOf(pod))
	}
	return t
}

func (t *tally) enter(view *cluster.View, pod *v1.Pod, node *v1.Node) {
	switch {
	case pod.DeletionTimestamp != nil:
	case node != nil:
		t.move(view, pod, node)
	case t.zonal && volumes.Any(pod):
		t.unplaced[pod.Name] = pod
	}
}

// update brings the result of countOnNodes up to date for one name. The pod is nil if it is gone.
func (t *tally) update(view *cluster.View, name string, pod *v1.Pod, node *v1.Node) {
	t.add(t.replicas[replicaID(name)], -1)
	delete(t.replicas, replicaID(name))
	delete(t.unplaced, name)
	if pod != nil && t.matches(pod.Labels) {
		t.enter(view, pod, node)
	}
}

func (t *tally) addDomain(node *v1.Node) {
	if node == nil || node.UID != Planned || !labels.Set(node.Labels).Has(t.key) {
		return
	}
	if t.sharesDomains {
		t.withNodes, t.sharesDomains = t.withNodes.Clone(), false
	}
	if domain := node.Labels[t.key]; !t.withNodes.Has(domain) {
		t.withNodes.Insert(domain)
		t.addLevel(domain, +1)
	}
}

// addLevel enters the domain in levels at its present count, or takes it out if n is -1.
func (t *tally) addLevel(domain string, n int) {
	if count := t.counts[domain]; count > 0 && t.withNodes.Has(domain) {
		addCount(t.levels, count, n)
	}
}

// addCount adds n to the key's count, and keeps no entry for zero.
func addCount[K comparable](counts map[K]int, key K, n int) {
	if counts[key] += n; counts[key] == 0 {
		delete(counts, key)
	}
}

// move counts the pod on the node. If node is nil, the pod counts in the zone of its disks, or nowhere if they fix no
// zone.
func (t *tally) move(view *cluster.View, pod *v1.Pod, node *v1.Node) {
	t.addDomain(node)
	id, byClaim := t.idOf(pod)
	// Where claims stand for the replicas, a pod with no claim is none of them, whatever its labels.
	if !byClaim && (!t.matches(pod.Labels) || t.byClaimsOnly && !cluster.HasClaims(pod)) || byClaim && t.get(id).away {
		return
	}
	r := replica{labels: pod.Labels}
	switch {
	case node != nil:
		r.domain, r.counted = t.domainOf(node)
		r.counted = r.counted && t.includes(node)
		t.lowest = min(t.lowest, corev1.PodPriority(pod))
	case t.zonal:
		r.domain, r.counted = replicas.Place(view, pod, t.key)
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
	if t.sharesCounts {
		t.counts, t.sharesCounts = maps.Clone(t.counts), false
	}
	t.addLevel(r.domain, -1)
	addCount(t.counts, r.domain, n)
	t.addLevel(r.domain, +1)
	if in := (revisionIn{revisionOf(r.labels), r.domain}); t.zonal && in.revision != "" {
		addCount(t.revisions, in, n)
	}
	if r.away {
		addCount(t.away, r.domain, n)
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

// clone does not copy the replicas, the domains or their counts, so the original must not change after it.
func (t *tally) clone() *tally {
	c := *t
	c.sharesDomains, c.sharesCounts, c.askers, c.revisions = true, true, sets.New[string](), maps.Clone(t.revisions)
	c.levels, c.away, c.shares = maps.Clone(t.levels), maps.Clone(t.away), map[types.UID]*share{}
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
