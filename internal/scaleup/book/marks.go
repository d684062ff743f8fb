package book

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

const (
	// markLasts is how long a zone stays Unavailable after its last failure.
	markLasts = 30 * time.Minute
	// maxFailures bounds the failures of one zone.
	maxFailures = 64
)

// Mark is a failure that a zone has got.
type Mark struct {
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
func unreachableZones(m *fit.Model) sets.Set[string] {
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

// expireMarks ends the failures that are old. One for unreachable nodes instead begins and ends with its cause.
func (b *Book) expireMarks(unreachable sets.Set[string]) {
	for i := range b.Status.Zones {
		z := &b.Status.Zones[i]
		z.Failures = slices.DeleteFunc(z.Failures, func(f v1alpha1.Failure) bool {
			if f.Reason == v1alpha1.FailureNodesUnreachable {
				return !unreachable.Has(z.Name)
			}
			return b.passed(f.At.Add(markLasts))
		})
		if unreachable.Has(z.Name) && indexOf(z, groups.Profile{}) < 0 {
			b.mark(z.Name, groups.Profile{}, v1alpha1.FailureNodesUnreachable, fmt.Sprintf("all the nodes in zone %s are unreachable", z.Name))
		}
	}
}

func indexOf(z *v1alpha1.ZoneStatus, profile groups.Profile) int {
	return slices.IndexFunc(z.Failures, func(f v1alpha1.Failure) bool { return groups.ProfileOf(&f).Equal(profile) })
}

// mark makes the zone Unavailable for pods of at least the profile.
func (b *Book) mark(zone string, profile groups.Profile, reason v1alpha1.FailureReason, message string) {
	z := b.Status.Zone(zone)
	if z == nil {
		return
	}
	failure := v1alpha1.Failure{
		At: metav1.NewTime(b.now), Reason: reason, Message: message, Size: profile.Size.List(), Choices: profile.Choices, Namespace: profile.Namespace,
	}
	i := indexOf(z, profile)
	if i < 0 || z.Failures[i].Reason != reason {
		b.Marks = append(b.Marks, Mark{zone, failure})
	}
	if i >= 0 {
		z.Failures[i] = failure
		return
	}
	if len(z.Failures) == maxFailures {
		// One that another failure implies can go without any pod's noticing. Else it must be the oldest.
		implied := slices.IndexFunc(z.Failures, func(f v1alpha1.Failure) bool { return groups.ProfileOf(&f).AtLeast(profile) })
		z.Failures = slices.Delete(z.Failures, max(implied, 0), max(implied, 0)+1)
	}
	z.Failures = append(z.Failures, failure)
}

// keepMarked is mark for a cause that lasts, and so is found again at every round. It writes
// a failure that is new, and renews one once per timeout, and at most once a minute.
func (b *Book) keepMarked(zone string, profile groups.Profile, reason v1alpha1.FailureReason, message string) {
	z := b.Status.Zone(zone)
	if z == nil {
		return
	}
	if i := indexOf(z, profile); i >= 0 {
		switch f := &z.Failures[i]; {
		case rank(reason) > rank(f.Reason):
			b.mark(zone, profile, reason, message)
		case f.Reason == v1alpha1.FailureWalkGaveUp || f.Reason == v1alpha1.FailureNodesUnreachable:
			// A walk that gave up is tried again when its mark has run out.
		case reason == v1alpha1.FailureDeadlinePassed && f.Reason != reason:
			// A pod's deadline is no evidence against the zone.
		case b.passed(f.At.Add(min(max(b.Group.Timeout, time.Minute), markLasts/2))):
			f.At = metav1.NewTime(b.now)
		}
		return
	}
	full := len(z.Failures) == maxFailures
	if (full || reason == v1alpha1.FailureDeadlinePassed) && slices.ContainsFunc(z.Failures, func(f v1alpha1.Failure) bool { return profile.AtLeast(groups.ProfileOf(&f)) }) {
		return
	}
	// With no room for it, it waits its turn, or each round would push out another.
	if !full || b.passed(z.Failures[0].At.Add(time.Minute)) ||
		slices.ContainsFunc(z.Failures, func(f v1alpha1.Failure) bool { return groups.ProfileOf(&f).AtLeast(profile) }) {
		b.mark(zone, profile, reason, message)
	}
}
