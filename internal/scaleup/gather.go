package scaleup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/report"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// settleFor is how long a new leader waits, at most, for the scheduler to try the pods that it found untried.
const settleFor = 10 * time.Second

var tooManyShapes = &report.Verdict{Sentences: []demand.Sentence{{
	Reason: v1alpha1.EventNodeNotOrdered,
	Message: fmt.Sprintf("No node is on order for the pod: older pods of %d other shapes wait in this namespace, which is the most that are planned at once. "+
		"It is still scheduled if a node fits. Delete the waiting pods that can never run.", fit.MaxShapes),
}}}

// gather finds the waiting pods and their demand. It returns false if it is too early to plan.
func (r *round) gather() bool {
	m := r.model
	r.unbound = sets.New[types.UID]()
	untried := false
	var nominees []string
	m.ShapeLimit = fit.MaxShapes
	// Oldest first, so that the same pods are within the limit from round to round.
	pods := m.View.UnboundPods()
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	for _, pod := range pods {
		profile := r.Host.Profiles[pod.Spec.SchedulerName]
		if profile == nil {
			r.gatherAssisted(pod)
			continue
		}
		if r.unbound.Insert(pod.UID); !cluster.IsSchedulable(pod) {
			continue
		}
		attempt := r.Attempts.Of(pod)
		covered, judged := r.covered[pod.UID]
		if m.IsAssumed(pod) {
			// It has its node, though provisioning may keep it unbound for minutes.
			if judged {
				r.Writer.Publish(pod, &report.Verdict{Covered: covered})
			}
			continue
		}
		if attempt.Count == 0 && !cluster.Says(pod, v1.PodReasonUnschedulable, v1alpha1.PodReasonWaitingForNode) {
			untried = untried || pod.CreationTimestamp.Time.Before(r.started)
			continue
		}
		p := plan.NewPod(m, pod, *profile)
		if p == nil {
			if profile.ZoneDemand {
				r.tell(pod, tooManyShapes)
			}
			continue
		}
		if node := cmp.Or(attempt.Nominated, pod.Status.NominatedNodeName); m.View.Nodes.Get(node) != nil {
			r.nominated, nominees = append(r.nominated, p), append(nominees, node)
			continue
		}
		p.Covered = covered || !judged && cluster.Says(pod, v1alpha1.PodReasonWaitingForNode)
		// A placeholder has none of a pod's unusual demands. If the autoscaler has declined those, its node would not help.
		_, declined := r.declines(pod)
		p.Declined = declined && len(groups.Quirks(m.View.Keys, pod)) == 0
		p.Refuses = r.refusesOf(p)
		r.pods = append(r.pods, p)
	}
	for i, p := range r.nominated {
		if node := m.Node(nominees[i]); node != nil {
			m.Seat(p.Pod, node)
		}
	}

	// The leader before may have made a request for a pod, and died before the pod got its condition.
	if deadline := r.started.Add(settleFor); !r.settled && untried && m.Now.Before(deadline) && slices.ContainsFunc(m.Catalog.Groups, hasRequests) {
		r.dueAt(m.Now.Add(retryAfter))
		return false
	}
	r.settled = true
	return true
}

func hasRequests(g *groups.Group) bool {
	return slices.ContainsFunc(g.Status.Requests, func(r v1alpha1.Request) bool { return r.Outstanding() })
}

// gatherAssisted takes another scheduler's pod if it waits for its disk's zone, and Cluster Autoscaler has declined it.
func (r *round) gatherAssisted(pod *v1.Pod) {
	if pod.DeletionTimestamp != nil || pod.Status.NominatedNodeName != "" || !cluster.Says(pod, v1.PodReasonUnschedulable) || !plan.MayAssist(r.model.View, pod) {
		return
	}
	r.unbound.Insert(pod.UID)
	if _, declined := r.declines(pod); !declined {
		return
	}
	if p := plan.NewPod(r.model, pod, fit.Profile{VolumeTopology: true, ZoneDemand: true}); p != nil {
		p.Assisted, p.Declined = true, true
		r.pods = append(r.pods, p)
	}
}
