package groupstatus

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

const (
	// failureLasts is how long a zone stays Unavailable after its last failure.
	failureLasts = 30 * time.Minute
	// maxFailures bounds the failures of one zone.
	maxFailures = 64
)

// ZoneFailure is a failure that a zone has got.
type ZoneFailure struct {
	Zone string
	v1alpha1.Failure
}

// rank orders the reasons by how much they tell. A failure keeps the most telling one that it has had.
func rank(reason v1alpha1.FailureReason) int {
	return slices.Index([]v1alpha1.FailureReason{
		v1alpha1.FailureDeadlinePassed, v1alpha1.FailureTimeout, v1alpha1.FailureDeclined, v1alpha1.FailureCloudRefused,
		v1alpha1.FailureNodesUnreachable, v1alpha1.FailureWalkGaveUp,
	}, reason)
}

// unreachableZones returns the zones that have nodes, of any group or none, and only unreachable ones.
func unreachableZones(m *simulator.Model) sets.Set[string] {
	unreachable := sets.New[string]()
	for _, zone := range m.Layout.Zones {
		if !slices.ContainsFunc(m.Layout.InZone[zone], func(listed *v1.Node) bool {
			node := m.View.Nodes.Get(listed.Name)
			return node == nil || groups.Readiness(node).Status != v1.ConditionUnknown
		}) {
			unreachable.Insert(zone)
		}
	}
	return unreachable
}

// expireFailures ends the failures that are old. One for unreachable nodes instead begins and ends with its cause.
func (d *Draft) expireFailures(unreachable sets.Set[string]) {
	for i := range d.Status.Zones {
		z := &d.Status.Zones[i]
		z.Failures = slices.DeleteFunc(z.Failures, func(f v1alpha1.Failure) bool {
			if f.Reason == v1alpha1.FailureNodesUnreachable {
				return !unreachable.Has(z.Name)
			}
			return d.passed(f.At.Add(failureLasts))
		})
		if unreachable.Has(z.Name) && indexOf(z, groups.FailureScope{}) < 0 {
			d.setFailure(z.Name, groups.FailureScope{}, v1alpha1.FailureNodesUnreachable, fmt.Sprintf("all the nodes in zone %s are unreachable", z.Name))
		}
	}
}

func indexOf(z *v1alpha1.ZoneStatus, scope groups.FailureScope) int {
	return slices.IndexFunc(z.Failures, func(f v1alpha1.Failure) bool { return groups.ScopeOf(&f).Equal(scope) })
}

// setFailure makes the zone Unavailable for pods of at least the scope.
func (d *Draft) setFailure(zone string, scope groups.FailureScope, reason v1alpha1.FailureReason, message string) {
	z := d.Status.Zone(zone)
	if z == nil {
		return
	}
	failure := v1alpha1.Failure{
		At: metav1.NewTime(d.now), Reason: reason, Message: message, Size: scope.Size.List(), Choices: scope.Choices, Namespace: scope.Namespace,
	}
	i := indexOf(z, scope)
	if i < 0 || z.Failures[i].Reason != reason {
		d.NewFailures = append(d.NewFailures, ZoneFailure{zone, failure})
	}
	if i >= 0 {
		z.Failures[i] = failure
		return
	}
	if len(z.Failures) == maxFailures {
		// One that another failure implies can go without any pod's noticing. Else it must be the oldest.
		implied := slices.IndexFunc(z.Failures, func(f v1alpha1.Failure) bool { return groups.ScopeOf(&f).AtLeast(scope) })
		z.Failures = slices.Delete(z.Failures, max(implied, 0), max(implied, 0)+1)
	}
	z.Failures = append(z.Failures, failure)
}

// keepFailure is setFailure for a cause that lasts, and so is found again at every round. It writes
// a failure that is new, and renews one once per timeout, and at most once a minute.
func (d *Draft) keepFailure(zone string, scope groups.FailureScope, reason v1alpha1.FailureReason, message string) {
	z := d.Status.Zone(zone)
	if z == nil {
		return
	}
	if i := indexOf(z, scope); i >= 0 {
		switch f := &z.Failures[i]; {
		case rank(reason) > rank(f.Reason):
			d.setFailure(zone, scope, reason, message)
		case f.Reason == v1alpha1.FailureWalkGaveUp || f.Reason == v1alpha1.FailureNodesUnreachable:
			// A walk that gave up is tried again when its mark has run out.
		case reason == v1alpha1.FailureDeadlinePassed && f.Reason != reason:
			// A pod's deadline is no evidence against the zone.
		case d.passed(f.At.Add(min(max(d.Group.Timeout, time.Minute), failureLasts/2))):
			f.At = metav1.NewTime(d.now)
		}
		return
	}
	full := len(z.Failures) == maxFailures
	if (full || reason == v1alpha1.FailureDeadlinePassed) && slices.ContainsFunc(z.Failures, func(f v1alpha1.Failure) bool { return scope.AtLeast(groups.ScopeOf(&f)) }) {
		return
	}
	// With no room for it, it waits its turn, or each round would push out another.
	if !full || d.passed(z.Failures[0].At.Add(time.Minute)) ||
		slices.ContainsFunc(z.Failures, func(f v1alpha1.Failure) bool { return groups.ScopeOf(&f).AtLeast(scope) }) {
		d.setFailure(zone, scope, reason, message)
	}
}
