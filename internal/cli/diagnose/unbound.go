package diagnose

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/problem"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
)

// retryWithin is how long a scheduler may take to try a pod again, even if nothing wakes it.
const retryWithin = 5 * time.Minute

// CureWithGroups is the lasting cure for a zone that has no node, and a pod of another scheduler.
func CureWithGroups() string {
	return fmt.Sprintf("To have such nodes ordered for you, describe your node groups (kubectl zonewise init) and %s.", HandOver("the pod"))
}

func (d *Doctor) judgeUnbound(pod *v1.Pod) Diagnosis {
	p := d.Pod(pod, d.ProfileOf(pod))
	need := demand.Of(d.Model, p)
	if p.Problem != nil {
		return d.judgeProblem(p)
	}
	within := need.Zones
	if need.Obstacle != nil {
		within = p.Volumes.Zones()
	}
	answers := d.Answers(p, within)
	if len(answers) > 0 && answers[0].fits {
		return d.judgeFitting(pod, answers[0].Example)
	}
	if need.Obstacle != nil {
		return d.judgeObstructed(p, need.Obstacle, answers)
	}

	v := Diagnosis{State: Stuck, NeededZones: need.Needed}
	if len(need.Needed) > 0 {
		within = zones.Only(need.Needed...)
	}
	if need.Cause != "" {
		v.Why = fmt.Sprintf("It needs a node in %s: %s. ", within, need.Cause)
	}
	v.Why += describeAnswers(answers, need.Cause != "")
	if node := d.coming(p); node != nil {
		v.State, v.Why = Waiting, fmt.Sprintf("%s Node %s will take it once it has booted and its drivers have registered.", v.Why, node.Name)
		return v
	}
	v.Cure = cureByHand(within, answers)
	switch able := GroupsFor(p, within); {
	case d.IsOurs(pod) && len(d.Catalog.Groups) > 0, d.isAssisted(pod):
		d.consultPlan(p, &v)
	case len(need.Needed) == 0:
	case d.IsOurs(pod):
		v.Cure += " Or describe a node group that could deliver one (kubectl zonewise init)."
	case len(able) > 0:
		v.Cure += fmt.Sprintf(" Or %s, for which NodeGroup %s could deliver one.", HandOver("the pod"), able[0].Name)
	default:
		v.Cure += " " + CureWithGroups()
	}
	// Karpenter goes on nominating a node that it wrongly thinks will do, so a promise counts from its first telling.
	if promise, since := d.Promise(pod); v.State == Stuck && promise != nil && d.Now.Sub(since) < groups.DefaultTimeout {
		v.State, v.Cure = Waiting, ""
		v.Why += " " + screen.Sentence(fmt.Sprintf("its autoscaler took it on %s ago: %.500s", duration.HumanDuration(max(0, d.Now.Sub(since))), promise.Message))
	}
	return v
}

// judgeProblem is for a pod that can run nowhere. A young one may only be ahead of the controllers that make and bind its claims.
func (d *Doctor) judgeProblem(p *simulator.Pod) Diagnosis {
	lasting := slices.IndexFunc(p.Volumes, func(v volumes.Volume) bool { return v.Problem != nil && !isUnderWay(p.Pod, &v) })
	switch {
	case lasting >= 0:
		return obstructed(p.Volumes[lasting].Problem)
	case d.Now.Sub(p.CreationTimestamp.Time) < settleWithin && slices.ContainsFunc(p.Volumes, func(v volumes.Volume) bool { return v.Problem == p.Problem }):
		return Diagnosis{State: Waiting, Why: obstructed(p.Problem).Why}
	default:
		return obstructed(p.Problem)
	}
}

// isUnderWay reports whether a controller is to make or bind the claim, without waiting for a scheduler.
func isUnderWay(pod *v1.Pod, v *volumes.Volume) bool {
	switch {
	case v.Claim == nil:
		return workloads.IsEphemeral(pod, v)
	case v.Claim.DeletionTimestamp != nil:
		return false
	case v.PV != nil:
		return !metav1.HasAnnotation(v.Claim.ObjectMeta, volume.AnnBindCompleted)
	default:
		return v.Provisions() && ptr.Deref(v.Class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer
	}
}

// obstructed returns the diagnosis of a pod that no new node would help.
func obstructed(obstacle *problem.Problem) Diagnosis {
	v := Diagnosis{State: Stuck, Why: screen.Sentence(obstacle.Cause), Cure: "No new node would help. Change the pod or its claims."}
	if obstacle.Cure != "" {
		v.Cure = screen.Sentence(obstacle.Cure)
	}
	return v
}

func (d *Doctor) judgeObstructed(p *simulator.Pod, obstacle *problem.Problem, answers []Tally) Diagnosis {
	v := obstructed(obstacle)
	if obstacle.Cure == "" && len(answers) > 0 {
		v.Why += " " + describeAnswers(answers, true)
		v.Cure = "No new node would help. Make room on the node that it is tied to, or replace the claim."
	}
	if ours := d.Pod(p.Pod, simulator.FullProfile()); !d.IsOurs(p.Pod) && demand.Of(d.Model, ours).Obstacle == nil {
		v.Cure += fmt.Sprintf(" Or %s, whose spread lets a pod return to its disk.", HandOver("the pod"))
	}
	return v
}

// judgeFitting is for a pod that a node takes by the rules. Time tells whether its scheduler agrees.
func (d *Doctor) judgeFitting(pod *v1.Pod, node string) Diagnosis {
	age, refusal := d.Now.Sub(pod.CreationTimestamp.Time), cluster.Refusal(pod)
	fits := fmt.Sprintf("By zones, spread, limits and requests, node %s takes it", node)
	switch young := d.Now.Sub(d.View.Nodes.Get(node).CreationTimestamp.Time) < retryWithin; {
	case age < retryWithin, young && refusal != nil:
		return Diagnosis{State: Waiting, Why: fits + ". Its scheduler has yet to place it."}
	case refusal == nil:
		return Diagnosis{
			State: Stuck, Why: fmt.Sprintf("%s, but no scheduler has tried it in %s.", fits, duration.HumanDuration(age)),
			Cure: fmt.Sprintf("Check that a scheduler named %q is running, or make the pod again with another schedulerName.", pod.Spec.SchedulerName),
		}
	default:
		return Diagnosis{
			State: Stuck, Why: screen.Sentence(fmt.Sprintf("%s, but its scheduler last said: %.500s", fits, refusal.Message)),
			Cure: "If that is out of date, it is tried again within five minutes. If not, the cause is outside zonewise's rules: go by that message.",
		}
	}
}

// coming returns a young node that will take the pod, or nil.
func (d *Doctor) coming(p *simulator.Pod) *simulator.Node {
	allowed := d.TopologyFilter(p)
	for survey := range d.Surveys(p, d.Zones(p)) {
		if i := slices.IndexFunc(survey.Coming, allowed); i >= 0 {
			return survey.Coming[i]
		}
	}
	return nil
}

func describeAnswers(answers []Tally, inZones bool) string {
	there := ""
	if inZones {
		there = " there"
	}
	if len(answers) == 0 {
		return fmt.Sprintf("There is no node%s.", there)
	}
	nodes := 0
	for _, t := range answers {
		nodes += t.Nodes
	}
	if nodes == 1 {
		return fmt.Sprintf("On %s, the only node%s, it %s.", answers[0].Example, there, answers[0].Answer)
	}
	return fmt.Sprintf("None of the %d nodes%s takes it. On %s, it %s.", nodes, there, answers[0].Example, answers[0].Answer)
}

func cureByHand(within zones.Set, answers []Tally) string {
	add := "Add a node that it can use"
	if !within.IsAny() {
		add += " in " + within.String()
	}
	if len(answers) > 0 && !answers[0].barred && !answers[0].byTopology {
		add += ", or make room on one"
	}
	return add + "."
}
