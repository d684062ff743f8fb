// Package diagnose decides whether a pod is stuck, why, and what would cure it.
// It asks the rules of the pod's own scheduler, stock or zonewise, and only words
// their answers. It imports the rules, the parts of scaleup that do no I/O, screen, snapshot and workloads.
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

// State is how a pod stands.
type State string

// The states. Only Stuck and Hung need somebody to act.
const (
	Running State = "Running"
	// Ended is finished, or being deleted.
	Ended State = "Ended"
	// Starting is bound, with nothing about its disks in the way.
	Starting State = "Starting"
	// Waiting is not bound, and what it waits for is on its way.
	Waiting State = "Waiting"
	// Stuck is not bound, and nothing that is under way will change that.
	Stuck State = "Stuck"
	// Hung is bound to a node that cannot attach its disks, or that is lost.
	Hung State = "Hung"
)

// NeedsCure reports whether somebody has to act.
func (s State) NeedsCure() bool { return s == Stuck || s == Hung }

// Diagnosis is how a pod stands, in sentences.
type Diagnosis struct {
	State State  `json:"state"`
	Why   string `json:"why"`
	// Cure is what to do next, or "" if nothing.
	Cure string `json:"cure,omitempty"`
	// NeededZones are those in which a new node would let it run, if only some would.
	NeededZones []string `json:"neededZones,omitempty"`
}

// Doctor judges the pods of one snapshot. It is not safe for concurrent use.
type Doctor struct {
	*snapshot.Snapshot
	plan        *plan.Plan
	surveys     map[surveyKey]*survey
	prospects   map[prospectKey]string
	attachments map[volumes.DiskID][]*storagev1.VolumeAttachment
}

// New returns a Doctor.
func New(s *snapshot.Snapshot) *Doctor {
	return &Doctor{Snapshot: s, surveys: map[surveyKey]*survey{}, prospects: map[prospectKey]string{}}
}

// ProfileOf returns the rules of the pod's scheduler. Stock has no VolumeTopology,
// but its own plugins hold a pod to the same zones, and that one can name them.
func (d *Doctor) ProfileOf(pod *v1.Pod) simulator.Profile { return profile(d.IsOurs(pod)) }

func profile(ours bool) simulator.Profile {
	if ours {
		return simulator.FullProfile()
	}
	return simulator.Profile{VolumeTopology: true}
}

// Judge says how the pod stands.
func (d *Doctor) Judge(pod *v1.Pod) Diagnosis {
	switch {
	case pod.Status.Phase == v1.PodSucceeded, pod.Status.Phase == v1.PodFailed:
		return Diagnosis{State: Ended, Why: fmt.Sprintf("Its phase is %s, so it needs no node.", pod.Status.Phase)}
	case d.isMarooned(pod):
		return d.judgeMarooned(pod)
	case pod.DeletionTimestamp != nil:
		return Diagnosis{State: Ended, Why: "It is being deleted."}
	case pod.Status.Phase == v1.PodRunning:
		return Diagnosis{State: Running, Why: fmt.Sprintf("It runs on node %s.", pod.Spec.NodeName)}
	case pod.Spec.NodeName != "":
		return d.judgeBound(pod)
	case len(pod.Spec.SchedulingGates) > 0:
		return Diagnosis{State: Waiting, Why: fmt.Sprintf("No scheduler will look at it until its gate %s is removed.", pod.Spec.SchedulingGates[0].Name)}
	case pod.Status.NominatedNodeName != "" && d.View.Nodes.Get(pod.Status.NominatedNodeName) != nil:
		return Diagnosis{State: Waiting, Why: fmt.Sprintf("Node %s is set aside for it, once pods and disks have left that.", pod.Status.NominatedNodeName)}
	default:
		return d.judgeUnbound(pod)
	}
}

// HandOver is the clause that tells how to give pods to zonewise.
func HandOver(pods string) string {
	return fmt.Sprintf("give %s to zonewise (set schedulerName: %s in the pod template, and delete any pod that is Pending)", pods, v1alpha1.SchedulerName)
}

// CureOverload says what to do about a node that is past a limit, whose pods zonewise did or did not all place.
func (d *Doctor) CureOverload(node *simulator.Node, limit *limits.LimitUsage, ours bool) string {
	const now = "Cordon the node, and delete its pods that cannot start so that they are placed again."
	if prevention := d.Prevention(node, limit, ours); prevention != "" {
		return now + " " + prevention
	}
	return now
}

// Prevention says how to make the scheduler keep to a limit, or is "" if it does already.
func (d *Doctor) Prevention(node *simulator.Node, limit *limits.LimitUsage, ours bool) string {
	handOver := HandOver("the node's pods")
	switch {
	case d.IsSupplied(limit) && ours:
		return fmt.Sprintf("The cluster lacks VolumeLimit %s: apply it, so that zonewise keeps to it.", limit.Limit)
	case d.IsSupplied(limit):
		return fmt.Sprintf("The default scheduler does not know this limit: apply VolumeLimit %s, and %s.", limit.Limit, handOver)
	case ours, isPlainCount(node, limit):
		return ""
	case limit.Limit != "":
		return fmt.Sprintf("The default scheduler does not read VolumeLimits: %s.", handOver)
	default:
		return fmt.Sprintf("The default scheduler does not know what these volumes cost a node: %s.", handOver)
	}
}

// isPlainCount reports whether the limit is one that stock keeps too: a driver's slots, one to a disk.
func isPlainCount(node *simulator.Node, limit *limits.LimitUsage) bool {
	disks := slices.DeleteFunc(node.Limits().Usage.Disks(), func(disk volumes.Disk) bool { return disk.Driver != limit.Driver })
	return limit.Kind == limits.Slots && limit.Limit == "" && limit.Used == int64(len(disks))
}

// scheduling returns the pod's PodScheduled condition, or nil.
func scheduling(pod *v1.Pod) *v1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodScheduled }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}
