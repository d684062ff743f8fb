package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// mostReasons is how many groups an explanation speaks of.
const mostReasons = 3

// explain says why a pod that found no seat has no node on order.
func (p *planner) explain(pod *Pod) {
	if !pod.StepsIn() || len(p.Model.Catalog.Groups) == 0 {
		return
	}
	why := p.gaveUp[pod.UID]
	if !p.Caps.Admits(pod.Pod.Pod) {
		why = fmt.Sprintf("its priority %d is below the autoscaler's cutoff of %d: give it a higher PriorityClass", corev1.PodPriority(pod.Pod.Pod), p.Caps.PriorityCutoff)
	}
	if why == "" {
		menu := p.menuFor(pod, pod.Demand.Zones)
		if menu.why == "" {
			menu.why = p.whyNot(pod, menu)
		}
		why = menu.why
	}
	p.plan.Outcomes[pod.UID] = Outcome{Kind: NotOrdered, Why: why}
}

func (p *planner) whyNot(pod *Pod, menu *menu) string {
	var reasons []string
	add := func(reason string) bool {
		if !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
		return len(reasons) < mostReasons
	}
	for _, o := range menu.options {
		if !add(p.whyNotBy(o, pod.Namespace)) {
			break
		}
	}
	if len(reasons) > 0 {
		return strings.Join(reasons, "; ")
	}
	for _, g := range p.Model.Catalog.Groups {
		in, why := g.Explain(pod.Pod.Pod, pod.Need)
		switch {
		case why != "":
		case len(pod.Demand.Zones.Among(in)) == 0:
			why = "it has no zone that the pod can use"
		case pod.Assisted:
			why = "only the methods Walk and AWSLaunch assist other schedulers' pods"
		default:
			why = "its spec.labels do not meet the node affinity of the pod's volumes"
		}
		if !add(fmt.Sprintf("%s: %s", g.Name, why)) {
			break
		}
	}
	return fmt.Sprintf("no NodeGroup is eligible (%s): add or correct one", strings.Join(reasons, "; "))
}

func (p *planner) whyNotBy(o *option, namespace string) string {
	g := o.offer.Group
	switch {
	case o.disabled:
		return fmt.Sprintf("zone %s is in the disabledZones of NodeGroup %s", o.zone, g.Name)
	case !o.permitted:
		return fmt.Sprintf("the namespaceSelector of NodeGroup %s does not select this namespace", g.Name)
	case o.halted != "":
		return o.halted
	case o.left && o.mark != nil:
		return o.amiss()
	case o.left && g.Method == v1alpha1.MethodNone:
		return fmt.Sprintf("NodeGroup %s has the method None, which leaves it to your own automation", g.Name)
	case o.left:
		return fmt.Sprintf("the autoscaler of NodeGroup %s sees the need itself", g.Name)
	}
	if why := p.budget.refusal(o, namespace); why != nil {
		return why()
	}
	return "other waiting pods take what its spread, its affinity or its storage pool allows"
}

// Sentence says the outcome as an event's message, if there is anything to say.
func (o *Outcome) Sentence() (demand.Sentence, bool) {
	waiting := func(format string, args ...any) (demand.Sentence, bool) {
		return demand.Sentence{Reason: v1alpha1.EventWaitingForNode, Message: fmt.Sprintf(format, args...)}, true
	}
	switch {
	case o.Kind == NotOrdered || o.Kind == Ordered && !o.Covered:
		return demand.Sentence{Reason: v1alpha1.EventNodeNotOrdered, Message: "No node is on order for the pod: " + o.Why + "."}, true
	case o.Kind == Ordered && o.Why != "":
		return waiting("A node stays on order from NodeGroup %s, though %s.", o.Order.Group.Name, o.Why)
	case o.Kind == Ordered:
		return waiting("A node is on order from NodeGroup %s in zone %s, by the method %s.", o.Order.Group.Name, o.Order.Zone, o.Order.Method)
	case o.Kind == Booting:
		return waiting("Node %s is booting in zone %s.", o.Node.Name, o.Node.Zone)
	case o.Kind == Follows && o.Covered:
		return waiting("The pod can run once other replicas have their nodes, which are on order.")
	default:
		return demand.Sentence{}, false
	}
}
