package spread

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Question is the input to Counter.Evaluate: a pod, and everything else that its topology spread depends on.
type Question struct {
	Pod *v1.Pod
	// Constraints are all the pod's own, or the defaults that apply to it.
	Constraints []v1.TopologySpreadConstraint
	// Action selects the constraints to evaluate, by their whenUnsatisfiable.
	Action v1.UnsatisfiableConstraintAction
	// Stock counts as stock PodTopologySpread does: only zones that have a node, and only pods that are on a node.
	Stock bool
	// OptionalKeys counts a node for each constraint whose key it has. Otherwise it must have the keys of all.
	OptionalKeys bool

	Volumes volumes.List
	// Offered are the zones that have a NodeGroup which is eligible for the pod. Unavailable are those of them that
	// are Unavailable for it.
	Offered, Unavailable []string
}

// Spread is one pod's constraints with their counts. Reading it is safe for concurrent use.
type Spread struct {
	Constraints []*Constraint
	view        *cluster.View
}

// IsExempt reports whether a pod with these volumes is exempt from constraints on the key. It is if its
// existing or committed disks confine it to one zone under that key, since to refuse it there would spread nothing.
func IsExempt(view *cluster.View, list volumes.List, key string) bool {
	if !view.Keys.Has(key) {
		return false
	}
	_, confined := list.Confined(view, key).Single()
	return confined
}

// Evaluate counts the replicas for each of the pod's constraints, except those that it is exempt from. An error means
// that the pod has an invalid selector or annotation, and is worded for the pod's owner.
func (c *Counter) Evaluate(q Question) (*Spread, error) {
	var keys []string
	for i := range q.Constraints {
		if stated := &q.Constraints[i]; stated.WhenUnsatisfiable == q.Action && !q.OptionalKeys {
			keys = append(keys, stated.TopologyKey)
		}
	}
	s := &Spread{view: c.view}
	for i := range q.Constraints {
		stated := &q.Constraints[i]
		zonal := c.view.Keys.Has(stated.TopologyKey) && !q.Stock
		if stated.WhenUnsatisfiable != q.Action || IsExempt(c.view, q.Volumes, stated.TopologyKey) {
			continue
		}
		scope, err := newScope(q.Pod, stated, keys)
		if err != nil {
			return nil, err
		}
		constraint := &Constraint{
			Key: stated.TopologyKey, MaxSkew: int(stated.MaxSkew), MinDomains: int(ptr.Deref(stated.MinDomains, 1)),
			policy: v1alpha1.Wait,
		}
		if scope.zonal = zonal; zonal {
			if err := constraint.readPod(q, scope); err != nil && q.Action == v1.DoNotSchedule {
				return nil, err
			}
		}
		constraint.tally = c.tally(scope)
		constraint.tally.askers.Insert(q.Pod.Name)
		if zonal {
			constraint.readVolumes(c.view, q.Volumes)
		}
		var byClaim bool
		if constraint.self, byClaim = constraint.tally.idOf(q.Pod); byClaim || scope.selector.Matches(labels.Set(q.Pod.Labels)) {
			constraint.weight = 1
		}
		if constraint.policy == v1alpha1.FairShare && len(q.Unavailable) > 0 {
			if constraint.workload = workloadOf(c.view, q.Pod); constraint.workload != nil {
				constraint.tally.track(constraint.workload)
			}
		}
		s.Constraints = append(s.Constraints, constraint)
	}
	return s, nil
}

func (c *Constraint) readPod(q Question, scope *scope) error {
	c.offered, c.unavailable, c.diskless = q.Offered, q.Unavailable, !q.Volumes.CreatesPermanentDisk()
	claims, podLabels, err := replicas.ClaimsFor(q.Pod)
	if err != nil {
		return err
	}
	// Without the annotation, the claims count only for a constraint that is about the operator's replicas.
	if claims != nil && (q.Pod.Annotations[v1alpha1.AnnotationReplicaClaims] != "" || scope.matches(podLabels)) {
		scope.claims = claims
		scope.byClaimsOnly = slices.ContainsFunc(q.Volumes, func(v volumes.Volume) bool { return v.Claim != nil && claims.Matches(labels.Set(v.Claim.Labels)) })
	}
	c.policy, err = policyOf(q.Pod)
	return err
}

// readVolumes finds the zones that the pod's volumes leave as domains.
func (c *Constraint) readVolumes(view *cluster.View, list volumes.List) {
	c.within, c.orderable = list.Confined(view, c.Key), list.Zones()
	// allowedTopologies may narrow the domains, but not to a single zone. With one domain the skew is always zero, so
	// a pod would escape its constraint before it even has a disk.
	if byClass := list.Provisionable(view, c.Key); !byClass.IsAny() && len(c.within.Intersect(byClass).Among(c.KnownDomains())) > 1 {
		c.within = c.within.Intersect(byClass)
	}
}

// Zones returns the zones in which a node would pass all constraints on zones.
func (s *Spread) Zones() zones.Set {
	set := zones.Any()
	for _, c := range s.Constraints {
		set = set.Intersect(c.Zones())
	}
	return set
}

// HasKeys reports whether the node has the key of each of the pod's constraints, also of one that the pod is exempt from.
// The pods on any other node are not counted, so such a node must not take the pod.
func (s *Spread) HasKeys(node *v1.Node) bool {
	return len(s.Constraints) == 0 || s.Constraints[0].tally.hasKeys(node)
}

// OnZones reports whether a constraint on zones applies.
func (s *Spread) OnZones() bool {
	return slices.ContainsFunc(s.Constraints, func(c *Constraint) bool { return c.tally.zonal })
}

// NeedsSeveralZones reports whether the pods evaluated so far cannot all go to one zone, because more than maxSkew of them share
// one of this pod's constraints on zones.
func (s *Spread) NeedsSeveralZones() bool {
	return slices.ContainsFunc(s.Constraints, func(c *Constraint) bool {
		return c.tally.zonal && c.weight > 0 && len(c.tally.askers) > c.MaxSkew && len(c.KnownDomains()) > 1
	})
}

// Clone returns a Spread that Add and Evict can change. The original must not change after it.
func (s *Spread) Clone() *Spread {
	clone := &Spread{view: s.view}
	for _, c := range s.Constraints {
		c := *c
		c.tally = c.tally.clone()
		clone.Constraints = append(clone.Constraints, &c)
	}
	return clone
}

// Add counts a pod on a node, as for a nominated pod or a reprieved victim. It reports whether a count may have changed.
func (s *Spread) Add(pod *v1.Pod, node *v1.Node) bool {
	return s.change(pod, func(t *tally) { t.move(s.view, pod, node) })
}

// Evict stops counting a preemption victim, and reports whether a count may have changed. A replica still counts if its
// disk will bring it back to the same zone.
func (s *Spread) Evict(pod *v1.Pod) bool {
	return s.change(pod, func(t *tally) {
		if id, byClaim := t.idOf(pod); byClaim || t.claims == nil && replicas.IsRecreated(s.view, pod) {
			t.move(s.view, pod, nil)
		} else {
			t.set(id, replica{})
		}
	})
}

// change applies a change of the pod to each tally of its namespace. It reports whether the pod counts in one, or did.
func (s *Spread) change(pod *v1.Pod, apply func(*tally)) (counted bool) {
	for _, c := range s.Constraints {
		if t := c.tally; pod.Namespace == t.namespace && pod.DeletionTimestamp == nil {
			id, _ := t.idOf(pod)
			before := t.get(id)
			apply(t)
			counted = counted || before.counted || t.get(id).counted
		}
	}
	return counted
}
