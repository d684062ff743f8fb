package diagnose

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/groupstatus"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// isAssisted reports whether zonewise may order a node for another scheduler's pod.
func (d *Doctor) isAssisted(pod *v1.Pod) bool {
	return !d.IsOurs(pod) && len(d.Catalog.Groups) > 0 && plan.MayAssist(d.View, pod)
}

// Outcome returns what the scale-up planner makes of the pod, among all that wait.
func (d *Doctor) Outcome(pod *v1.Pod) plan.Outcome {
	if d.plan != nil {
		return d.plan.Outcomes[pod.UID]
	}
	// The planner seats pods, which must not show in other answers.
	m := d.Fresh()
	var waiting []*plan.Pod
	for _, other := range d.View.UnboundPods() {
		if !d.isAssisted(other) && !d.IsOurs(other) || !cluster.IsSchedulable(other) || d.View.Nodes.Get(other.Status.NominatedNodeName) != nil {
			continue
		}
		waiting = append(waiting, newWaiting(m, other, d.IsOurs(other)))
	}
	// This is the first round of a new leader, which also knows only what the API shows.
	states := map[string]*plan.GroupState{}
	for name, b := range groupstatus.OpenAll(m, func(*groups.Group) groupstatus.Memory { return groupstatus.Memory{} }, groupstatus.News{}) {
		b.JudgeDeliveries(waiting)
		states[name] = b.State()
	}
	d.plan = plan.Make(plan.Input{Model: m, Pods: waiting, Groups: states, Caps: plan.DefaultCaps()})
	return d.plan.Outcomes[pod.UID]
}

// newWaiting prepares a pod for the planner. One that is not ours is taken to be assisted.
func newWaiting(m *simulator.Model, pod *v1.Pod, ours bool) *plan.Pod {
	rules := profile(ours)
	rules.ZoneDemand = true
	p := plan.NewPod(m, pod, rules)
	p.Assisted, p.Declined, p.Covered = !ours, !ours, cluster.Says(pod, v1alpha1.PodReasonWaitingForNode)
	return p
}

// RequestOf returns the recorded request that the order continues, or nil.
func RequestOf(order *plan.Order) *v1alpha1.Request {
	requests := order.Group.Status.Requests
	if i := slices.IndexFunc(requests, func(r v1alpha1.Request) bool { return r.ID == order.ID }); i >= 0 {
		return &requests[i]
	}
	return nil
}

// consultPlan completes the verdict on a pod that no node takes with what zonewise does about that.
func (d *Doctor) consultPlan(p *simulator.Pod, v *Diagnosis) {
	switch outcome := d.Outcome(p.Pod); outcome.Kind {
	case plan.Ordered:
		d.judgeOrder(p, outcome, v)
	case plan.Follows:
		v.State, v.Cure = Waiting, ""
		v.Why += " It can follow once the other waiting replicas have their nodes."
	case plan.Booting:
		v.State, v.Cure = Waiting, ""
		v.Why += fmt.Sprintf(" Node %s is booting for it.", outcome.Node.Name)
	case plan.NotOrdered:
		v.Cure += " " + screen.Sentence("none is on order, because "+outcome.Why)
	case plan.Left, plan.Fits:
		switch g := outcome.Group; {
		case g == nil:
			v.Cure += " It needs no particular zone, so zonewise leaves that to your autoscaler."
		case d.Now.Sub(p.CreationTimestamp.Time) < g.Timeout:
			v.State, v.Cure = Waiting, ""
			v.Why += fmt.Sprintf(" The autoscaler of NodeGroup %s sees that itself, so zonewise orders no node.", g.Name)
		default:
			v.Cure += fmt.Sprintf(" The autoscaler of NodeGroup %s sees the need itself, and has added no node: see its events on the pod.", g.Name)
		}
	}
}

func notReady(g *groups.Group) (message string, broken bool) {
	if ready := meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Status == metav1.ConditionFalse {
		return ready.Message, true
	}
	return "", false
}

func (d *Doctor) judgeOrder(p *simulator.Pod, outcome plan.Outcome, v *Diagnosis) {
	order := outcome.Order
	g, request := order.Group, RequestOf(order)
	trouble, broken := notReady(g)
	refused := slices.IndexFunc(g.Status.Refusals, func(r v1alpha1.Refusal) bool { return r.Pod == p.UID || slices.Contains(order.Needs(), r.Need) })
	look := "kubectl describe nodegroup " + g.Name
	switch {
	case broken:
		v.Why += " " + screen.Sentence(fmt.Sprintf("NodeGroup %s could deliver one, but is not Ready: %s", g.Name, trouble))
		v.Cure = "Correct that, and check with: " + look
	case outcome.Why != "":
		v.Why += " " + screen.Sentence(fmt.Sprintf("NodeGroup %s is asked for one, but %s", g.Name, outcome.Why))
		v.Cure = "The request is tried again by itself. To hurry it, restore capacity in that zone, or add a NodeGroup of another machine type there."
	case request != nil:
		v.State, v.Cure = Waiting, ""
		v.Why += fmt.Sprintf(" A node in zone %s was ordered from NodeGroup %s %s ago.", order.Zone, g.Name, duration.HumanDuration(d.Now.Sub(request.OrderedAt.Time)))
	case refused >= 0:
		refusal := g.Status.Refusals[refused]
		v.Why += " " + screen.Sentence(fmt.Sprintf("NodeGroup %s has delivered %s that did not take it: %s", g.Name, screen.Count(int(refusal.Nodes), "node"), refusal.Last))
		v.Cure = "Make the NodeGroup's spec match its nodes. An edit of the spec lets the pod order again."
	case d.isAssisted(p.Pod):
		v.Cure += fmt.Sprintf(" Its namespace is assisted, so NodeGroup %s is asked once Cluster Autoscaler has declined the pod.", g.Name)
	default:
		v.Why += fmt.Sprintf(" NodeGroup %s could deliver one in zone %s, but has no request for it.", g.Name, order.Zone)
		v.Cure = "If this lasts, check that zonewise is running (kubectl zonewise preflight), and see: " + look
	}
}
