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

// clockKey gives pods of each need their own clock, so that an old, oversized pod's wait does not count for a new, small one.
type clockKey struct {
	zone   string
	need   v1alpha1.Need
	reason v1alpha1.FailureReason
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

// takeJoins clears the marks of the zones where a node has become usable.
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
			z.Failures, b.Memory.Unsized = nil, false
		}
	}
	b.Memory.usable, b.Memory.awaited = usable, awaited
	return joined
}

// runClocks marks the zones in which pods have waited for the timeout. A node that joins sets back the zone's own clocks, and no pod's deadline.
func (b *Book) runClocks(waits []plan.Wait, joined sets.Set[string]) {
	clocks, oldest := map[clockKey]time.Time{}, map[string]time.Time{}
	faulty, driverless := b.faultyZones(), map[string]bool{}
	for _, a := range b.Memory.awaited {
		driverless[b.zoneOf(a.node)] = true
	}
	// The zone's clocks go first, since a mark of theirs makes one for a deadline needless.
	slices.SortStableFunc(waits, func(x, y plan.Wait) int { return rank(y.Reason) - rank(x.Reason) })
	for _, wait := range waits {
		isDeadline := wait.Reason == v1alpha1.FailureDeadlinePassed
		if faulty[wait.Zone] && !isDeadline {
			continue
		}
		key := clockKey{wait.Zone, wait.Need, wait.Reason}
		since, running := b.Memory.clocks[key]
		switch z := b.Status.Zone(wait.Zone); {
		case joined.Has(wait.Zone) && !isDeadline:
			since = b.now
		case b.first && z.WaitingSince != nil:
			// The status has the oldest clock only, rounded down.
			if since = latest(z.WaitingSince.Add(time.Second), wait.Since); !isDeadline {
				since = latest(since, b.lastJoin(wait.Zone))
			}
		case !running:
			since = b.now
		}
		if clocks[key] = since; isDeadline {
			// Pods that come and go keep the clock running, but none of them has waited for longer than it has existed.
			since = latest(since, wait.Since)
		}
		if first, known := oldest[wait.Zone]; !known || since.Before(first) {
			oldest[wait.Zone] = since
		}
		if driverless[wait.Zone] {
			// The zone has delivered. It fails only the pods that need the same drivers.
			wait.Profile = wait.Profile.WithDrivers()
		}
		if wait.IsOver || b.passed(since.Add(b.Group.Timeout)) {
			b.keepMarked(wait.Zone, wait.Profile, wait.Reason, b.describe(wait))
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

func (b *Book) describe(wait plan.Wait) string {
	if wait.IsOver {
		return fmt.Sprintf("the group is at its maxNodes or maxNodesPerHour, and a request to another group in zone %s was turned down", wait.Zone)
	}
	if wait.Reason == v1alpha1.FailureDeadlinePassed {
		return fmt.Sprintf("pods of one namespace have needed zone %s for %s, and have got no node there", wait.Zone, b.Group.Timeout)
	}
	return fmt.Sprintf("pods have waited %s for a usable node in zone %s", b.Group.Timeout, wait.Zone)
}

// faultyZones returns the zones whose requests all fail by no fault of the zone.
func (b *Book) faultyZones() map[string]bool {
	faulty := map[string]bool{}
	for _, r := range b.Status.Requests {
		if allFail, known := faulty[r.Zone]; r.Outstanding() {
			faulty[r.Zone] = b.Memory.errands[r.ID].faulty && (allFail || !known)
		}
	}
	return faulty
}

// lastJoin returns when the zone's newest usable member registered.
func (b *Book) lastJoin(zone string) (last time.Time) {
	for _, node := range b.members {
		if b.zoneOf(node) == zone && b.Memory.usable.Has(node.UID) {
			last = latest(last, node.CreationTimestamp.Time)
		}
	}
	return last
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
