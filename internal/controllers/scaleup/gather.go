package scaleup

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// settleFor is how long a new leader waits, at most, for the scheduler to try the pods that it found untried.
const settleFor = 10 * time.Second

// gatherer finds the waiting pods that a round must plan.
type gatherer struct {
	profiles  map[string]*simulator.Profile
	attempts  *pending.Store
	publisher *publisher
	refuses   func(*plan.Pod) func(*simulator.Node) bool
	// settled is set once a new leader has stopped waiting for the scheduler.
	settled bool
}

// gather finds the waiting pods and their demand. It returns false if it is too early to plan.
func (g *gatherer) gather(r *round) bool {
	m := r.model
	r.unbound = sets.New[types.UID]()
	untried := false
	var nominees []string
	for _, pod := range m.LimitShapes() {
		profile := g.profiles[pod.Spec.SchedulerName]
		if profile == nil {
			gatherAssisted(r, pod)
			continue
		}
		if r.unbound.Insert(pod.UID); !cluster.IsSchedulable(pod) {
			continue
		}
		attempt := g.attempts.Of(pod)
		if m.IsAssumed(pod) {
			// The scheduler has chosen its node, though volume provisioning may keep it unbound for minutes.
			r.assumed = append(r.assumed, pod)
			continue
		}
		// A pod that has only waited its turn is as good as untried, unless an earlier plan counts on it.
		if (attempt.Count == 0 || attempt.WaitsItsTurn && !g.publisher.hasJudged(pod)) && !cluster.IsUnscheduledFor(pod, v1.PodReasonUnschedulable, v1alpha1.PodReasonWaitingForNode) {
			untried = untried || pod.CreationTimestamp.Time.Before(r.leadingSince)
			continue
		}
		p := plan.NewPod(m, pod, *profile)
		if p == nil {
			if profile.ZoneDemand {
				r.skipped = append(r.skipped, pod)
			}
			continue
		}
		if node := cmp.Or(attempt.Nominated, pod.Status.NominatedNodeName); m.View.Nodes.Get(node) != nil {
			r.nominated, nominees = append(r.nominated, p), append(nominees, node)
			continue
		}
		p.Covered = g.publisher.wasCovered(pod)
		// A placeholder does not copy a pod's special constraints. If the pod has any, they may be why the autoscaler
		// declined it, and a placeholder's node would not help.
		_, declined := r.declines(pod)
		p.Declined = declined && len(groups.SpecialConstraints(m.View.Keys, pod)) == 0
		p.SetRefuses(m, g.refuses(p))
		r.pods = append(r.pods, p)
	}
	for i, p := range r.nominated {
		if node := m.Node(nominees[i]); node != nil {
			m.Assume(p.Pod, node)
		}
	}

	// The last leader may have made a request for a pod, and died before the pod got its condition. Wait for the
	// scheduler to try such pods, or the plan would withdraw their requests.
	if deadline := r.leadingSince.Add(settleFor); !g.settled && untried && m.Now.Before(deadline) && slices.ContainsFunc(m.Catalog.Groups, hasRequests) {
		r.dueAt(m.Now.Add(retryAfter))
		return false
	}
	g.settled = true
	return true
}

func hasRequests(g *groups.Group) bool {
	return slices.ContainsFunc(g.Status.Requests, func(r v1alpha1.Request) bool { return r.Outstanding() })
}

// gatherAssisted takes another scheduler's pod if it waits for its disk's zone, and Cluster Autoscaler has declined it.
func gatherAssisted(r *round, pod *v1.Pod) {
	if pod.DeletionTimestamp != nil || pod.Status.NominatedNodeName != "" || !cluster.IsUnscheduledFor(pod, v1.PodReasonUnschedulable) || !plan.MayAssist(r.model.View, pod) {
		return
	}
	r.unbound.Insert(pod.UID)
	if _, declined := r.declines(pod); !declined {
		return
	}
	if p := plan.NewPod(r.model, pod, simulator.Profile{VolumeTopology: true, ZoneDemand: true}); p != nil {
		p.Assisted, p.Declined = true, true
		r.pods = append(r.pods, p)
	}
}
