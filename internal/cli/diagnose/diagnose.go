// Package diagnose decides whether a pod is stuck, why, and what the user can do. It evaluates
// the rules of the pod's own scheduler, which is kube-scheduler or zonewise, and puts the
// results into sentences. The audit, why and zones commands all use it, so they agree.
package diagnose

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// State says whether a pod runs and, if not, whether it will without help.
type State string

// The states. Only Stuck and Hung need somebody to act.
const (
	Running State = "Running"
	// Ended means that the pod has finished or is being deleted.
	Ended State = "Ended"
	// Starting means that the pod is bound to a node, and that no lasting problem with its disks keeps it from starting.
	Starting State = "Starting"
	// Waiting means that the pod is not bound, and that what it needs, such as a new node, is on its way.
	Waiting State = "Waiting"
	// Stuck means that the pod is not bound, and that nothing under way will change that.
	Stuck State = "Stuck"
	// Hung means that the pod is bound to a node that cannot attach its disks, or that is gone or unreachable.
	Hung State = "Hung"
)

// NeedsCure reports whether somebody has to act.
func (s State) NeedsCure() bool { return s == Stuck || s == Hung }

// Diagnosis is a pod's State, with sentences that explain it to the user.
type Diagnosis struct {
	State State  `json:"state"`
	Why   string `json:"why"`
	// Cure is what the user should do next. It is empty if there is nothing to do.
	Cure string `json:"cure,omitempty"`
	// Command, if set, is the command that the cure ends with.
	Command string `json:"command,omitempty"`
	// NeededZones lists the zones in which a new node would let the pod run. It is empty if the
	// zone does not matter, or if no new node would help.
	NeededZones []string `json:"neededZones,omitempty"`
}

// Diagnoser diagnoses the pods of one snapshot. It caches results between pods, so it is not safe for concurrent use.
type Diagnoser struct {
	*snapshot.Snapshot
	plan        *plan.Plan
	zoneResults map[zoneResultKey]*zoneResult
	dryRuns     map[dryRunKey]string
	attachments map[volumes.DiskID][]*storagev1.VolumeAttachment
	downZones   map[string]bool
}

// New returns a Diagnoser for the snapshot.
func New(s *snapshot.Snapshot) *Diagnoser {
	return &Diagnoser{Snapshot: s, zoneResults: map[zoneResultKey]*zoneResult{}, dryRuns: map[dryRunKey]string{}, downZones: map[string]bool{}}
}

// ProfileOf returns the zonewise plugins to simulate for the pod. Other schedulers' pods get VolumeTopology, although
// kube-scheduler has no such plugin: its VolumeBinding and VolumeZone confine a pod to the same zones, but cannot name them.
func (d *Diagnoser) ProfileOf(pod *v1.Pod) simulator.Profile { return d.profile(pod, d.IsOurs(pod)) }

func (d *Diagnoser) profile(pod *v1.Pod, ours bool) simulator.Profile {
	if ours {
		return d.ProfileFor(pod)
	}
	return simulator.Profile{VolumeTopology: true}
}

// Diagnose returns the pod's state, the reason for it and, if the user has to act, the cure.
func (d *Diagnoser) Diagnose(pod *v1.Pod) Diagnosis {
	switch {
	case pod.Status.Phase == v1.PodSucceeded, pod.Status.Phase == v1.PodFailed:
		return Diagnosis{State: Ended, Why: fmt.Sprintf("Its phase is %s, so it needs no node.", pod.Status.Phase)}
	case d.isStuckOnLostNode(pod):
		return d.diagnoseLostNode(pod)
	case pod.DeletionTimestamp != nil:
		return Diagnosis{State: Ended, Why: "It is being deleted."}
	case pod.Status.Phase == v1.PodRunning:
		return Diagnosis{State: Running, Why: fmt.Sprintf("It runs on node %s.", pod.Spec.NodeName)}
	case pod.Spec.NodeName != "":
		return d.diagnoseBound(pod)
	case len(pod.Spec.SchedulingGates) > 0:
		return Diagnosis{State: Waiting, Why: fmt.Sprintf("No scheduler will look at it until its gate %s is removed.", pod.Spec.SchedulingGates[0].Name)}
	case pod.Status.NominatedNodeName != "" && d.View.Nodes.Get(pod.Status.NominatedNodeName) != nil:
		return Diagnosis{State: Waiting, Why: fmt.Sprintf("Node %s is set aside for it, once pods and disks have left that.", pod.Status.NominatedNodeName)}
	default:
		return d.diagnoseUnbound(pod)
	}
}

// SwitchSchedulerAdvice returns a clause that tells the user how to have zonewise schedule
// some pods. The argument names them, as in "the pod".
func SwitchSchedulerAdvice(pods string) string {
	return fmt.Sprintf("give %s to zonewise (set schedulerName: %s in the pod template, and delete any pod that is Pending)", pods, v1alpha1.SchedulerName)
}

// CureOverload says what to do about a node that is past a limit. ours is whether zonewise scheduled the pods in question.
func (d *Diagnoser) CureOverload(node *simulator.Node, limit *limits.LimitUsage, ours bool) string {
	const now = "Cordon the node, and delete its pods that cannot start so that they are placed again."
	if prevention := d.Prevention(node, limit, ours); prevention != "" {
		return now + " " + prevention
	}
	return now
}

// Prevention says how to make the scheduler respect a limit from now on. It returns "" if the scheduler already does.
func (d *Diagnoser) Prevention(node *simulator.Node, limit *limits.LimitUsage, ours bool) string {
	advice := SwitchSchedulerAdvice("the node's pods")
	switch {
	case d.IsSupplied(limit) && ours:
		return fmt.Sprintf("The cluster lacks VolumeLimit %s: apply it, so that zonewise keeps to it.", limit.Limit)
	case d.IsSupplied(limit):
		return fmt.Sprintf("The default scheduler does not know this limit: apply VolumeLimit %s, and %s.", limit.Limit, advice)
	case ours, isPlainCount(node, limit):
		return ""
	case limit.Limit != "":
		return fmt.Sprintf("The default scheduler does not read VolumeLimits: %s.", advice)
	default:
		return fmt.Sprintf("The default scheduler does not know what these volumes cost a node: %s.", advice)
	}
}

// isPlainCount reports whether kube-scheduler enforces the limit too. It does if the limit
// is the CSINode's volume count, and each disk takes one slot.
func isPlainCount(node *simulator.Node, limit *limits.LimitUsage) bool {
	disks := slices.DeleteFunc(node.Limits().Usage.Disks(), func(disk volumes.Disk) bool { return disk.Driver != limit.Driver })
	return limit.Kind == limits.Slots && limit.Limit == "" && limit.Used == int64(len(disks))
}

// scheduledCondition returns the pod's PodScheduled condition, or nil.
func scheduledCondition(pod *v1.Pod) *v1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodScheduled }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}
