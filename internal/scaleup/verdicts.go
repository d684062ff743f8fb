package scaleup

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/report"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// mostFailedWrites is how often a group's status may fail to be written before the pods of requests that are yet to be made are told, and shown to autoscalers again.
const mostFailedWrites = 8

// publish hands each waiting pod's verdict to the writer. Shown are the placeholders that autoscalers see.
func (r *round) publish(shown []*v1.Pod) {
	maps.DeleteFunc(r.covered, func(pod types.UID, _ bool) bool { return !r.unbound.Has(pod) })
	orphans := r.orphansAmong(shown)
	for _, p := range slices.Concat(r.pods, r.nominated) {
		if !p.Profile.ZoneDemand {
			continue
		}
		outcome := r.plan.Outcomes[p.UID]
		if order := outcome.Order; order != nil && r.recordOf(order.Group).failedWrites >= mostFailedWrites && !r.books[order.Group.Name].IsMade(order.ID) {
			outcome = plan.Outcome{Kind: plan.NotOrdered, Why: fmt.Sprintf("the status of NodeGroup %s cannot be written: %v", order.Group.Name, r.unwritten[order.Group.Name])}
		}
		verdict := &report.Verdict{Needed: p.Demand.Needed, Reason: p.Demand.Reason, Covered: outcome.Covered, Sentences: p.Demand.Sentences(), EventsOnly: p.Assisted}
		if i := slices.IndexFunc(orphans, func(placeholder *v1.Pod) bool { return standsFor(placeholder, p) }); i >= 0 && p.Covered && !outcome.Covered {
			verdict.Covered = true
			verdict.Sentences = append(verdict.Sentences, demand.Sentence{Reason: v1alpha1.EventWaitingForNode, Message: "The pod stays hidden from autoscalers until " +
				"a placeholder that is no longer wanted has been deleted, or they would add a node for both. If this lasts, see the scheduler's log."})
		} else {
			verdict.Sentences = append(verdict.Sentences, outcome.Sentences()...)
		}
		r.tell(p.Pod.Pod, verdict)
	}
	r.Writer.Confirm()
	metrics.LastRound.Set(float64(r.Clock.Now().Unix()))
}

func (r *round) tell(pod *v1.Pod, verdict *report.Verdict) {
	r.covered[pod.UID] = verdict.Covered
	r.Writer.Publish(pod, verdict)
}

// orphansAmong returns the placeholders that no order wants, and that could not be deleted yet.
// It leaves out those that have been so for the default timeout, so that no pod is hidden for ever.
func (r *round) orphansAmong(shown []*v1.Pod) (orphans []*v1.Pod) {
	since := map[types.UID]time.Time{}
	for _, placeholder := range shown {
		if slices.ContainsFunc(r.plan.Orders, func(o *plan.Order) bool { return o.ID == placeholder.Labels[v1alpha1.LabelPlaceholder] }) {
			continue
		}
		if since[placeholder.UID] = earlier(r.orphans[placeholder.UID], r.model.Now); r.model.Now.Sub(since[placeholder.UID]) < groups.DefaultTimeout {
			orphans = append(orphans, placeholder)
		}
	}
	r.orphans = since
	return orphans
}

// standsFor reports whether the placeholder asks for a zone that the pod can use. A walk's asks for any.
func standsFor(placeholder *v1.Pod, pod *plan.Pod) bool {
	zone, named := placeholder.Spec.NodeSelector[v1.LabelTopologyZone]
	return !named || pod.Demand.Zones.Has(zone)
}
