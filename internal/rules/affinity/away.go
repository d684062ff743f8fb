package affinity

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/problem"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// Away is what the replicas that are away mean for one pod's required affinity. Each counts where its disk is, so that
// the pod does not take the only place where that replica can run. InterPodAffinity does not see them.
//
// Only the pod's own namespace counts, since a pending pod costs another tenant nothing. A term does not apply if the
// pod's own disks fix its place under that key. Two replicas with disks in one zone would otherwise wait for each other.
type Away struct{ rules []awayRule }

type awayRule struct {
	key string
	// at has one replica for each value of the key.
	at map[string]*v1.Pod
	// running is set if the replicas attract the pod, and counts the pods on nodes that do. Once there is one,
	// InterPodAffinity decides.
	running *tally
}

func (r *awayRule) applies() bool { return r.running == nil || len(r.running.counts) == 0 }

type placeKey struct {
	pod *v1.Pod
	key string
}

// AwayFor finds the replicas that are away and bear on the pod. It returns nil if there is none.
func (c *Census) AwayFor(pod *v1.Pod) *Away {
	var a Away
	add := func(key string, running *tally, replica *v1.Pod) {
		// A pod of higher priority could preempt the replica if that were running. A stand-in's priority may be unknown.
		if replica.Name == pod.Name || running == nil && replica.Spec.Priority != nil && *replica.Spec.Priority < corev1.PodPriority(pod) {
			return
		}
		value := c.placeOf(replica, key)
		i := slices.IndexFunc(a.rules, func(r awayRule) bool { return r.key == key && r.running == running })
		if i < 0 {
			i, a.rules = len(a.rules), append(a.rules, awayRule{key, map[string]*v1.Pod{}, running})
		}
		if other := a.rules[i].at[value]; other == nil || replica.Name < other.Name {
			a.rules[i].at[value] = replica
		}
	}
	for _, term := range cluster.AntiAffinityOf(pod) {
		for _, replica := range c.awayMatching(pod, term.TopologyKey, term) {
			add(term.TopologyKey, nil, replica)
		}
	}
	attracting := affinityOf(pod)
	for _, term := range attracting {
		for _, replica := range c.awayMatching(pod, term.TopologyKey, attracting...) {
			add(term.TopologyKey, c.matching(term.TopologyKey, pod, attracting...), replica)
		}
	}
	for _, replica := range c.awayRepelling(pod) {
		for _, term := range cluster.AntiAffinityOf(replica) {
			key := term.TopologyKey
			if cluster.MayMatch(term.LabelSelector, pod.Labels) && c.placeOf(replica, key) != "" && c.placeOf(pod, key) == "" && c.newTally(key, replica, term).matches(pod) {
				add(key, nil, replica)
			}
		}
	}
	if len(a.rules) == 0 {
		return nil
	}
	return &a
}

// awayMatching returns the replicas that are away, match all the pod's terms, and have a place under the key. It returns
// none if the pod has a place of its own.
func (c *Census) awayMatching(pod *v1.Pod, key string, terms ...v1.PodAffinityTerm) []*v1.Pod {
	if c.placeOf(pod, key) != "" {
		return nil
	}
	id, t := idOf(key, pod, terms...), c.newTally(key, pod, terms...)
	isOut := func(replica *v1.Pod) bool { return !t.matches(replica) || c.placeOf(replica, key) == "" }
	found, known := c.awayByTerms[id]
	if !known {
		found = slices.DeleteFunc(replicas.Away(c.view, pod.Namespace, t.terms[0].selector), isOut)
		c.awayByTerms[id] = found
	}
	return slices.Concat(found, slices.DeleteFunc(replicas.Unmounted(c.view, pod), isOut))
}

// awayRepelling returns the replicas that are away and have anti-affinity which may match the pod.
func (c *Census) awayRepelling(pod *v1.Pod) []*v1.Pod {
	id, sets := pod.Namespace, c.view.StatefulSetsRepelling(pod)
	for _, set := range sets {
		id += "/" + set.Name
	}
	found, known := c.awayByWorkloads[id]
	if !known {
		found = replicas.AbsentOrdinals(c.view, sets)
		c.awayByWorkloads[id] = found
	}
	for l := range cluster.PodLabelsOf(pod) {
		others, known := c.awayByLabel[l]
		if !known {
			others = replicas.AwayRepelling(c.view, l)
			c.awayByLabel[l] = others
		}
		found = append(slices.Clip(found), others...)
	}
	return found
}

// placeOf is replicas.Place, cached. It returns "" for a pod that has none.
func (c *Census) placeOf(pod *v1.Pod, key string) string {
	value, known := c.places[placeKey{pod, key}]
	if !known {
		value, _ = replicas.Place(c.view, pod, key)
		c.places[placeKey{pod, key}] = value
	}
	return value
}

// Refuses returns a replica for whose sake the pod may not run on a node with these labels, or nil. Away may be nil.
func (a *Away) Refuses(node labels.Set) *v1.Pod {
	if a == nil {
		return nil
	}
	for i := range a.rules {
		r := &a.rules[i]
		switch there := r.at[node[r.key]]; {
		case r.running == nil && there != nil:
			return there
		case r.running != nil && there == nil && r.applies():
			return r.first()
		}
	}
	return nil
}

func (r *awayRule) first() *v1.Pod { return r.at[slices.Min(slices.Collect(maps.Keys(r.at)))] }

// Zones returns the zones that the replicas leave to the pod, and a clause that says why. Away may be nil.
func (a *Away) Zones(keys zones.Keys) (set zones.Set, why string) {
	for i := 0; a != nil && i < len(a.rules); i++ {
		r := &a.rules[i]
		if !keys.Has(r.key) || !r.applies() {
			continue
		}
		values := slices.Sorted(maps.Keys(r.at))
		if r.running == nil {
			set = set.Intersect(zones.AllBut(values...))
			why = fmt.Sprintf("required pod anti-affinity keeps it from %s, which is away and has its disk in zone %s", r.first().Name, values[0])
		} else {
			set = set.Intersect(zones.Only(values...))
			why = fmt.Sprintf("its required pod affinity matches %s, which is away and has its disk in zone %s", r.first().Name, values[0])
		}
	}
	return set, why
}

// Obstacle says why the replicas rule out every new node. It returns nil if they do not. Away may be nil.
func (a *Away) Obstacle() *problem.Problem {
	for i := 0; a != nil && i < len(a.rules); i++ {
		if r := &a.rules[i]; r.running != nil && r.key == v1.LabelHostname && r.applies() {
			return problem.New("its required pod affinity ties it to the node that has the local disk of %s", r.first().Name).WithCure("make room there")
		}
	}
	return nil
}

// KeepsOffNode reports whether required anti-affinity keeps the two pods from sharing a node.
func (c *Census) KeepsOffNode(a, b *v1.Pod) bool {
	repels := func(owner, other *v1.Pod) bool {
		return slices.ContainsFunc(cluster.AntiAffinityOf(owner), func(term v1.PodAffinityTerm) bool {
			return term.TopologyKey == v1.LabelHostname && cluster.MayMatch(term.LabelSelector, other.Labels) && c.newTally(term.TopologyKey, owner, term).matches(other)
		})
	}
	return repels(a, b) || repels(b, a)
}
