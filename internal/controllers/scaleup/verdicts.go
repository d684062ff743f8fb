package scaleup

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/podstatus"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/controllers/scaleup/times"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

var tooManyShapes = &podstatus.Verdict{Sentences: []demand.Sentence{{
	Reason: v1alpha1.EventNodeNotOrdered,
	Message: fmt.Sprintf("No node is on order for the pod: older pods of %d other shapes wait in this namespace, which is the most that are planned at once. "+
		"It is still scheduled if a node fits. Delete the waiting pods that can never run.", simulator.MaxShapes),
}}}

// publisher turns a plan into a verdict on each waiting pod.
type publisher struct {
	writer *podstatus.Writer
	// covered has, for each pod that has had a verdict, whether the last one hid it from autoscalers.
	covered map[types.UID]bool
	// orphans has, for each placeholder that has outlived its request, when that was first seen.
	orphans map[types.UID]time.Time
}

func newPublisher(writer *podstatus.Writer) *publisher {
	return &publisher{writer: writer, covered: map[types.UID]bool{}}
}

// hasJudged reports whether the pod has had a verdict from this process.
func (pub *publisher) hasJudged(pod *v1.Pod) bool {
	_, judged := pub.covered[pod.UID]
	return judged
}

// wasCovered reports whether the pod is hidden from autoscalers. It goes by the pod's last verdict, or after a failover
// by the pod's condition.
func (pub *publisher) wasCovered(pod *v1.Pod) bool {
	covered, judged := pub.covered[pod.UID]
	return covered || !judged && cluster.IsUnscheduledFor(pod, v1alpha1.PodReasonWaitingForNode)
}

// publish hands each waiting pod's verdict to the writer. The argument shown has the placeholders that autoscalers see.
func (pub *publisher) publish(r *round, shown []*v1.Pod) {
	maps.DeleteFunc(pub.covered, func(pod types.UID, _ bool) bool { return !r.unbound.Has(pod) })
	for _, pod := range r.assumed {
		if covered, judged := pub.covered[pod.UID]; judged {
			pub.tell(pod, &podstatus.Verdict{Covered: covered})
		}
	}
	for _, pod := range r.skipped {
		pub.tell(pod, tooManyShapes)
	}
	orphans := pub.orphansAmong(r, shown)
	for _, p := range slices.Concat(r.pods, r.nominated) {
		if !p.Profile.ZoneDemand {
			continue
		}
		outcome := r.plan.Outcomes[p.UID]
		if order := outcome.Order; order != nil && r.unwritable.Has(order.Group.Name) && !r.drafts[order.Group.Name].IsMade(order.ID) {
			outcome = plan.Outcome{Kind: plan.NotOrdered, Why: fmt.Sprintf("the status of NodeGroup %s cannot be written: %v", order.Group.Name, r.unwritten[order.Group.Name])}
		}
		verdict := &podstatus.Verdict{Needed: p.Demand.Needed, Reason: p.Demand.Reason, Covered: outcome.Covered, Sentences: p.Demand.Sentences(), EventsOnly: p.Assisted}
		verdict.WaitsForVolume = p.Demand.WaitsForVolume
		if i := slices.IndexFunc(orphans, func(placeholder *v1.Pod) bool { return standsFor(placeholder, p) }); i >= 0 && p.Covered && !outcome.Covered {
			verdict.Covered = true
			verdict.Sentences = append(verdict.Sentences, demand.Sentence{Reason: v1alpha1.EventWaitingForNode, Message: "The pod stays hidden from autoscalers until " +
				"a placeholder that is no longer wanted has been deleted, or they would add a node for both. If this lasts, see the scheduler's log."})
		} else {
			verdict.Sentences = append(verdict.Sentences, outcome.Sentences()...)
		}
		pub.tell(p.Pod.Pod, verdict)
	}
	pub.writer.Confirm()
}

func (pub *publisher) tell(pod *v1.Pod, verdict *podstatus.Verdict) {
	pub.covered[pod.UID] = verdict.Covered
	pub.writer.Publish(pod, verdict)
}

// orphansAmong returns the placeholders that no order wants, but that could not be deleted yet. Their pods stay hidden.
// A placeholder stops counting after groups.DefaultTimeout, so that no pod is hidden for ever.
func (pub *publisher) orphansAmong(r *round, shown []*v1.Pod) (orphans []*v1.Pod) {
	since := map[types.UID]time.Time{}
	for _, placeholder := range shown {
		if slices.ContainsFunc(r.plan.Orders, func(o *plan.Order) bool { return o.ID == placeholder.Labels[v1alpha1.LabelPlaceholder] }) {
			continue
		}
		if since[placeholder.UID] = times.Earlier(pub.orphans[placeholder.UID], r.model.Now); r.model.Now.Sub(since[placeholder.UID]) < groups.DefaultTimeout {
			orphans = append(orphans, placeholder)
		}
	}
	pub.orphans = since
	return orphans
}

// standsFor reports whether the placeholder asks for a zone that the pod can use. A walk's placeholder asks for any
// zone.
func standsFor(placeholder *v1.Pod, pod *plan.Pod) bool {
	zone, named := placeholder.Spec.NodeSelector[v1.LabelTopologyZone]
	return !named || pod.Demand.Zones.Has(zone)
}
