package scaleup

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/controllers/scaleup/times"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
)

// The prober activates a waiting pod that fits a node by zonewise's model, so that the scheduler tries it again. This
// covers the changes for which the scheduling queue has no event. If the scheduler keeps rejecting the pod, some rule
// that the model lacks must refuse it, and the planner stops counting on the existing nodes for that pod.
const (
	// probeTries is more than one, since an attempt may have begun before the change, or used a scheduler cache that is
	// behind the controller's view.
	probeTries = 3
	probeEvery = time.Second
)

// probe is the progress of probing one pod.
type probe struct {
	began, last time.Time
	// attempts is the pod's count of failed attempts when it was last activated. tries counts the activations.
	attempts, tries int
	// refusedBefore is set once all tries have failed. The nodes that were usable by that time are taken to refuse the
	// pod.
	refusedBefore time.Time
}

// prober activates the waiting pods that should fit, and remembers whether the scheduler rejected them again.
type prober struct {
	attempts *pending.Store
	activate func(...*v1.Pod)
	probes   map[types.UID]*probe
	// usableSince has when each node was first seen usable.
	usableSince map[types.UID]time.Time
	// nominated has when each nominated pod was first seen, or last activated.
	nominated map[types.UID]time.Time
}

func newProber(attempts *pending.Store, activate func(...*v1.Pod)) *prober {
	return &prober{attempts: attempts, activate: activate, usableSince: map[types.UID]time.Time{}}
}

// refuses returns the function for plan.Pod.Refuses, or nil if the pod has not failed a probe.
func (pb *prober) refuses(p *plan.Pod) func(*simulator.Node) bool {
	pr := pb.probes[p.UID]
	if pr == nil || pr.refusedBefore.IsZero() {
		return nil
	}
	return func(n *simulator.Node) bool {
		since, usable := pb.usableSince[n.UID]
		return usable && !since.After(pr.refusedBefore)
	}
}

func (pb *prober) probe(r *round) {
	now := r.model.Now
	probes := map[types.UID]*probe{}
	var wake []*v1.Pod
	for _, p := range r.pods {
		pr := pb.probes[p.UID]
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
		switch attempt := pb.attempts.Of(p.Pod.Pod); {
		case attempt.Erred || attempt.WaitsItsTurn:
			// Neither says anything against the nodes, and the pod is tried again without a probe.
			*pr = probe{refusedBefore: pr.refusedBefore}
		case pr.tries > 0 && attempt.Count == pr.attempts:
			// The scheduler has not tried the pod yet. Its failure or its binding will start the next round.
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
	if pb.probes = probes; len(probes) > 0 {
		pb.noteUsable(r)
	}
	pb.activate(append(wake, pb.overdueNominees(r)...)...)
}

// overdueNominees returns the nominated pods that have not been activated for a heartbeat.
//
// kube-scheduler holds a preemptor back while it deletes the victims, and relies on the last victim's deletion to wake
// it. If another preemptor has deleted that victim already, no event comes, and the pod would wait for five minutes.
func (pb *prober) overdueNominees(r *round) (overdue []*v1.Pod) {
	since := make(map[types.UID]time.Time, len(r.nominated))
	for _, p := range r.nominated {
		if since[p.UID] = times.Earlier(pb.nominated[p.UID], r.model.Now); r.model.Now.Sub(since[p.UID]) >= heartbeat {
			since[p.UID], overdue = r.model.Now, append(overdue, p.Pod.Pod)
		}
	}
	pb.nominated = since
	return overdue
}

// noteUsable records when each node was first seen usable. To save work it runs only while some pod is probed. A
// recorded time may therefore be later than the true one, but never later than the start of a probe that tried the
// node.
func (pb *prober) noteUsable(r *round) {
	known := maps.Clone(pb.usableSince)
	clear(pb.usableSince)
	for _, stale := range r.model.Layout.Nodes {
		node := r.model.View.Nodes.Get(stale.Name)
		if node == nil {
			continue
		}
		if r.model.Catalog.First(node).PhaseOf(node, r.model.Now) == groups.Usable {
			pb.usableSince[node.UID] = times.Earlier(known[node.UID], r.model.Now)
		}
	}
}
