package book

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

const (
	// markLasts is how long a zone stays Unavailable after its last failure.
	markLasts = 30 * time.Minute
	// maxFailures bounds the failures of one zone.
	maxFailures = 16
)

// clockKey gives pods of each profile their own clock, so that an old, oversized pod's wait does not count for a new, small one.
type clockKey struct{ zone, profile string }

func (b *Book) expireMarks() {
	for i := range b.Status.Zones {
		z := &b.Status.Zones[i]
		z.Failures = slices.DeleteFunc(z.Failures, func(f v1alpha1.Failure) bool { return b.passed(f.At.Add(markLasts)) })
	}
}

// mark makes the zone Unavailable for pods of at least the profile.
func (b *Book) mark(zone string, profile groups.Profile, reason v1alpha1.FailureReason, message string) {
	z := b.Status.Zone(zone)
	if z == nil {
		return
	}
	failure := v1alpha1.Failure{At: metav1.NewTime(b.now), Reason: reason, Message: message, Size: profile.Size.List(), Choices: profile.Choices}
	if i := slices.IndexFunc(z.Failures, func(f v1alpha1.Failure) bool { return groups.ProfileOf(&f).Equal(profile) }); i >= 0 {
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

// awaited returns the Ready members that have not joined, because they lack what a pod waits for.
// One stays so past its boot deadline, or it would clear the very mark that it has earned.
func (b *Book) awaited(p *plan.Plan) map[types.UID]awaiting {
	view, awaited := b.model.View, map[types.UID]awaiting{}
	for uid, a := range b.Memory.awaited {
		outcome, waits := p.Outcomes[a.pod]
		node := view.Nodes.Get(a.node.Name)
		if waits && outcome.Kind != plan.Fits && node != nil && cluster.SamePlace(node, a.node) && view.CSINodes.Get(node.Name) == a.drivers {
			awaited[uid] = a
		}
	}
	for pod, outcome := range p.Outcomes {
		if outcome.Kind != plan.Booting || outcome.Node.Group != b.Group || b.Memory.usable.Has(outcome.Node.UID) {
			continue
		}
		if n := b.model.Node(outcome.Node.Name); n.Phase == groups.Usable {
			awaited[n.UID] = awaiting{pod, n.Node, view.CSINodes.Get(n.Name)}
		}
	}
	return awaited
}

// takeJoins clears the marks and clocks of the zones where a node has become usable.
func (b *Book) takeJoins(p *plan.Plan) (joined sets.Set[string]) {
	awaited := b.awaited(p)
	joined = sets.New[string]()
	usable, counts := make(sets.Set[types.UID], len(b.members)), map[string]int32{}
	for _, node := range b.members {
		phase := b.Group.PhaseOf(node, b.now)
		if _, waitedOn := awaited[node.UID]; phase == groups.Booting || waitedOn {
			b.passed(b.Group.BootDeadline(node))
			continue
		}
		z := b.Status.Zone(b.zoneOf(node))
		if phase != groups.Usable || z == nil {
			continue
		}
		usable.Insert(node.UID)
		counts[z.Name]++
		// A new leader cannot tell which nodes are new, but by their times and their number.
		if !b.first && !b.Memory.usable.Has(node.UID) || b.first && (counts[z.Name] > z.UsableNodes ||
			slices.ContainsFunc(z.Failures, func(f v1alpha1.Failure) bool { return node.CreationTimestamp.After(f.At.Time) })) {
			joined.Insert(z.Name)
		}
	}
	for i := range b.Status.Zones {
		z := &b.Status.Zones[i]
		if z.UsableNodes = counts[z.Name]; joined.Has(z.Name) {
			z.Failures, z.WaitingSince, b.Memory.Unsized = nil, nil, false
		}
	}
	b.Memory.usable, b.Memory.awaited = usable, awaited
	return joined
}

// runClocks marks the zones in which pods have waited for the timeout.
func (b *Book) runClocks(waits []plan.Wait, joined sets.Set[string]) {
	clocks, oldest := map[clockKey]time.Time{}, map[string]time.Time{}
	faulty, sound, driverless := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, r := range b.Status.Requests {
		if b.Memory.errands[r.ID].faulty {
			faulty[r.Zone] = true
		} else if r.Outstanding() {
			sound[r.Zone] = true
		}
	}
	for _, a := range b.Memory.awaited {
		driverless[b.zoneOf(a.node)] = true
	}
	for _, wait := range waits {
		if faulty[wait.Zone] && !sound[wait.Zone] {
			continue
		}
		z := b.Status.Zone(wait.Zone)
		key := clockKey{wait.Zone, fmt.Sprint(wait.Profile)}
		since, running := b.Memory.clocks[key]
		switch {
		case b.first && z.WaitingSince != nil:
			// The status has the oldest clock only, rounded down.
			if since = z.WaitingSince.Add(time.Second); wait.Since.After(since) {
				since = wait.Since
			}
		case !running || joined.Has(wait.Zone):
			since = b.now
		}
		clocks[key] = since
		if first, known := oldest[wait.Zone]; !known || since.Before(first) {
			oldest[wait.Zone] = since
		}
		if driverless[wait.Zone] {
			// The zone has delivered. It fails only the pods that need the same drivers.
			wait.Profile = wait.Profile.WithDrivers()
		}
		if b.passed(since.Add(b.Group.Timeout)) && b.isStale(z, wait.Profile) {
			b.mark(wait.Zone, wait.Profile, v1alpha1.FailureTimeout,
				fmt.Sprintf("pods have waited %s for a usable node in zone %s", b.Group.Timeout, wait.Zone))
		}
	}
	b.Memory.clocks = clocks
	for i := range b.Status.Zones {
		z := &b.Status.Zones[i]
		if since, running := oldest[z.Name]; !running {
			z.WaitingSince = nil
		} else if z.WaitingSince == nil || since.Sub(z.WaitingSince.Time).Abs() > time.Second {
			z.WaitingSince = new(metav1.NewTime(since))
		}
	}
}

// isStale reports whether a wait that is past its timeout has to be written. Pods that go on waiting
// go on failing, but not at every round: the mark is renewed once per timeout, and at most once a minute.
func (b *Book) isStale(z *v1alpha1.ZoneStatus, profile groups.Profile) bool {
	for i := range z.Failures {
		f := &z.Failures[i]
		switch marked := groups.ProfileOf(f); {
		case marked.Equal(profile):
			// A walk that gave up is not tried again until its mark has run out.
			return f.Reason != v1alpha1.FailureWalkGaveUp && b.passed(f.At.Add(min(max(b.Group.Timeout, time.Minute), markLasts/2)))
		case len(z.Failures) == maxFailures && profile.AtLeast(marked):
			return false
		}
	}
	// With no room for it, it waits its turn, or each round would push out another.
	return len(z.Failures) < maxFailures || b.passed(z.Failures[0].At.Add(time.Minute)) ||
		slices.ContainsFunc(z.Failures, func(f v1alpha1.Failure) bool { return groups.ProfileOf(&f).AtLeast(profile) })
}
