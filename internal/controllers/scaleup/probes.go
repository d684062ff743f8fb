package scaleup

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
)

// A pod that fits by our rules is sent to the scheduler. That wakes it for the changes that the queue has no event for.
// If it keeps coming back, then a rule that the model lacks refuses it, and those nodes are no longer counted on.
const (
	// probeTries is more than one, since an attempt may have begun before the change, or on a cache that lags the view.
	probeTries = 3
	probeEvery = time.Second
)

type probe struct {
	began, last time.Time
	// attempts is the pod's count of failures when it was last sent.
	attempts, tries int
	// refusedBefore is set once all tries have failed. It stands for the nodes that were usable by then.
	refusedBefore time.Time
}

// prober sends such pods to the scheduler, and remembers how that went.
type prober struct {
	attempts *pending.Store
	activate func(...*v1.Pod)
	probes   map[types.UID]*probe
	// usableSince has when each node was first seen usable.
	usableSince map[types.UID]time.Time
}

func newProber(attempts *pending.Store, activate func(...*v1.Pod)) *prober {
	return &prober{attempts: attempts, activate: activate, usableSince: map[types.UID]time.Time{}}
}

// refuses returns the test of whether the scheduler has been found to reject the pod on a node, or nil.
func (o *prober) refuses(p *plan.Pod) func(*simulator.Node) bool {
	pr := o.probes[p.UID]
	if pr == nil || pr.refusedBefore.IsZero() {
		return nil
	}
	return func(n *simulator.Node) bool {
		since, usable := o.usableSince[n.UID]
		return usable && !since.After(pr.refusedBefore)
	}
}

func (o *prober) probe(r *round) {
	now := r.model.Now
	probes := map[types.UID]*probe{}
	var wake []*v1.Pod
	for _, p := range r.pods {
		pr := o.probes[p.UID]
		if p.Assisted || !p.Demand.FitsNow {
			continue
		}
		if r.plan.Outcomes[p.UID].Kind != plan.Fits {
			if pr != nil && !pr.refusedBefore.IsZero() {
				probes[p.UID] = &probe{refusedBefore: pr.refusedBefore}
			}
			continue
		}
		if pr == nil {
			pr = &probe{}
		}
		probes[p.UID] = pr
		switch attempt := o.attempts.Of(p.Pod.Pod); {
		case attempt.Erred:
			// An error says nothing against the nodes, and the queue tries again after its own backoff.
			*pr = probe{refusedBefore: pr.refusedBefore}
		case pr.tries > 0 && attempt.Count == pr.attempts:
			// It has not been tried yet. Its failure or its binding starts the next round.
		case pr.tries == probeTries:
			*pr = probe{refusedBefore: pr.began}
			r.dueAt(now)
		case now.Before(pr.last.Add(probeEvery)):
			r.dueAt(pr.last.Add(probeEvery))
		default:
			if pr.tries == 0 {
				pr.began = now
			}
			pr.last, pr.attempts, pr.tries = now, attempt.Count, pr.tries+1
			wake = append(wake, p.Pod.Pod)
		}
	}
	if o.probes = probes; len(probes) > 0 {
		o.noteUsable(r)
	}
	o.activate(wake...)
}

// noteUsable is called only while pods are probed, and so before any probe begins. A time is thus never too early.
func (o *prober) noteUsable(r *round) {
	known := maps.Clone(o.usableSince)
	clear(o.usableSince)
	for _, stale := range r.model.Layout.Nodes {
		node := r.model.View.Nodes.Get(stale.Name)
		if node == nil {
			continue
		}
		if r.model.Catalog.First(node).PhaseOf(node, r.model.Now) == groups.Usable {
			o.usableSince[node.UID] = earlier(known[node.UID], r.model.Now)
		}
	}
}
