package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
)

// settleWithin is how long we allow for routine work before calling a pod stuck:
// provisioning, attaching or detaching a disk, or evicting pods from an unreachable node.
const settleWithin = 5 * time.Minute

// IsLost reports whether the named node is deleted or unreachable.
func (d *Diagnoser) IsLost(name string) bool {
	node := d.View.Nodes.Get(name)
	return node == nil || groups.Readiness(node).Status == v1.ConditionUnknown
}

// IsDown reports whether each of the zones has nodes, and all of them are unreachable.
func (d *Diagnoser) IsDown(set zones.Set) bool {
	names, _ := set.Names()
	for _, zone := range names {
		down, known := d.downZones[zone]
		if !known {
			nodes := d.Layout.InZone[zone]
			down = len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node *v1.Node) bool { return !d.IsLost(node.Name) })
			d.downZones[zone] = down
		}
		if !down {
			return false
		}
	}
	return len(names) > 0
}

// CureOutage returns the first advice for a disk in zones for which IsDown holds. From inside the cluster, a zone that is
// down looks the same as one whose few nodes have failed.
func CureOutage(down zones.Set) string {
	return fmt.Sprintf("All the nodes in %s are unreachable. If that is an outage, wait and keep the claim: its data returns with the zone.", down)
}

// isStuckOnLostNode reports whether the pod has stayed on a deleted or unreachable node for too long, and
// blocks its replacement. It does so by holding a disk, or a StatefulSet pod name, that the replacement needs.
func (d *Diagnoser) isStuckOnLostNode(pod *v1.Pod) bool {
	if pod.Spec.NodeName == "" || !d.IsLost(pod.Spec.NodeName) || simulator.IsDaemon(pod) {
		return false
	}
	if owner := metav1.GetControllerOfNoCopy(pod); !volumes.Any(pod) && (owner == nil || owner.Kind != string(cluster.StatefulSet)) {
		return false
	}
	if pod.DeletionTimestamp != nil && d.Now.Sub(pod.DeletionTimestamp.Time) >= settleWithin {
		return true
	}
	node := d.View.Nodes.Get(pod.Spec.NodeName)
	return node != nil && d.Now.Sub(groups.Readiness(node).LastTransitionTime.Time) >= settleWithin
}

func (d *Diagnoser) diagnoseLostNode(pod *v1.Pod) Diagnosis {
	name, lead := pod.Spec.NodeName, "It is bound to"
	if pod.DeletionTimestamp != nil {
		lead = "It cannot finish terminating on"
	}
	const holds = "%s node %s, which %s, so no other pod can take its place."
	if d.View.Nodes.Get(name) == nil {
		return Diagnosis{
			State: Hung, Why: fmt.Sprintf(holds, lead, name, "does not exist"),
			Cure: fmt.Sprintf("Once you are sure that the machine is off: kubectl delete pod -n %s %s --force", pod.Namespace, pod.Name),
		}
	}
	result := heldByUnreachable(name, fmt.Sprintf(holds, lead, name, "is unreachable"))
	if within := volumes.Of(d.View, pod).Zones(); d.IsDown(within) {
		result.Cure = CureOutage(within) + " If it is not: " + result.Cure
	}
	return result
}

func heldByUnreachable(node, why string) Diagnosis {
	return Diagnosis{
		State: Hung, Why: why, Cure: "Bring the node back. Or, once you are sure that the machine is off, free its pods and disks with a taint.",
		Command: fmt.Sprintf("kubectl taint node %s %s=nodeshutdown:NoExecute", screen.Quote(node), v1.TaintNodeOutOfService),
	}
}

func (d *Diagnoser) diagnoseBound(pod *v1.Pod) Diagnosis {
	name := pod.Spec.NodeName
	starting := Diagnosis{
		State: Starting, Why: fmt.Sprintf("It is bound to node %s, and no zone or limit keeps its disks from that.", name),
		Cure: "If it does not start, the cause is on the node: see its events.",
	}
	node, p := d.Node(name), &simulator.Pod{Pod: pod, Volumes: volumes.Of(d.View, pod)}
	switch missing := slices.IndexFunc(p.Volumes, func(v volumes.Volume) bool { return v.Claim == nil }); {
	case node == nil:
		return Diagnosis{State: Hung, Why: fmt.Sprintf("It is bound to node %s, which does not exist.", name), Cure: "Delete the pod, so that it is scheduled again."}
	case missing >= 0:
		result := obstructed(p.Volumes[missing].Problem)
		result.State = Hung
		return result
	}
	unattached := d.unattachedDisks(pod)
	if len(unattached) == 0 {
		return starting
	}
	if !p.Reaches(d.Model, node) {
		return Diagnosis{
			State: Hung, Why: fmt.Sprintf("It is bound to node %s, which cannot reach its disks in %s.", name, p.Volumes.Zones()),
			Cure: "Make the pod again without a nodeName, so that a scheduler places it.",
		}
	}
	need := d.KnownLimits.Need(d.View, pod)
	for _, limit := range d.Usages(node) {
		if limit.Used > limit.Most && (limit.Kind == limits.Resources && !need.Requests.Covers(need.Size()) || d.KnownLimits.Counts(&limit, need)) {
			return Diagnosis{
				State: Hung, Why: fmt.Sprintf("It is bound to node %s, which is past a limit: it has %s.", name, limit.Reading()),
				Cure: d.CureOverload(node, &limit, d.IsOurs(pod)),
			}
		}
	}
	result, since := d.diagnoseAttaching(p, unattached), pod.CreationTimestamp.Time
	if scheduled := scheduledCondition(pod); scheduled != nil && scheduled.LastTransitionTime.After(since) {
		since = scheduled.LastTransitionTime.Time
	}
	switch waited := d.Now.Sub(since); {
	case result.State != Hung:
		return starting
	case waited < settleWithin:
		result.State, result.Cure = Starting, "That may pass by itself. If it does not: "+result.Cure
	default:
		result.Why += fmt.Sprintf(" It has waited %s.", duration.HumanDuration(waited))
	}
	return result
}

// attachmentsOf returns the disk's attachments on all nodes, sorted by node.
func (d *Diagnoser) attachmentsOf(disk volumes.DiskID) []*storagev1.VolumeAttachment {
	if d.attachments == nil {
		d.attachments = map[volumes.DiskID][]*storagev1.VolumeAttachment{}
		all := d.View.Attachments.List()
		slices.SortFunc(all, func(a, b *storagev1.VolumeAttachment) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
		for _, attachment := range all {
			attached, _ := volumes.DiskOfAttachment(d.View, attachment)
			d.attachments[attached.DiskID] = append(d.attachments[attached.DiskID], attachment)
		}
	}
	return d.attachments[disk]
}

// unattachedDisks returns the pod's disks that are not attached to its node yet.
func (d *Diagnoser) unattachedDisks(pod *v1.Pod) (disks []volumes.DiskID) {
	for disk := range limits.DisksOf(d.View, pod) {
		if !slices.ContainsFunc(d.attachmentsOf(disk.DiskID), func(a *storagev1.VolumeAttachment) bool {
			return a.Spec.NodeName == pod.Spec.NodeName && a.Status.Attached
		}) {
			disks = append(disks, disk.DiskID)
		}
	}
	return disks
}

// diagnoseAttaching looks in the disks' VolumeAttachments for the reason that they are not attached. It ignores
// how long that has been so, which the caller weighs. It returns the zero Diagnosis if they show no reason.
func (d *Diagnoser) diagnoseAttaching(p *simulator.Pod, unattached []volumes.DiskID) (fallback Diagnosis) {
	for _, disk := range unattached {
		subject, claim := "disk "+disk.Handle, (*v1.PersistentVolumeClaim)(nil)
		if i := slices.IndexFunc(p.Volumes, func(v volumes.Volume) bool { return volumes.DiskOfClaim(d.View, v.Claim).DiskID == disk }); i >= 0 {
			subject, claim = "the disk of claim "+p.Volumes[i].ClaimName, p.Volumes[i].Claim
		}
		lead := fmt.Sprintf("It is bound to node %s, but %s", p.Spec.NodeName, subject)
		for _, attachment := range d.attachmentsOf(disk) {
			switch failure := attachment.Status.AttachError; {
			case attachment.Spec.NodeName != p.Spec.NodeName:
				if attachment.Status.Attached && claim != nil && !d.isShared(claim) {
					return d.diagnoseMultiAttach(lead, claim, attachment)
				}
			case failure != nil:
				return Diagnosis{
					State: Hung, Why: screen.Sentence(fmt.Sprintf("%s does not attach. Its driver says: %.500s", lead, failure.Message)),
					Cure: "Go by the driver's message. If it speaks of a limit, delete the pod, and state that limit in a VolumeLimit. " + seeAttachment(attachment),
				}
			default:
				fallback = Diagnosis{
					State: Hung, Why: lead + " is not attached yet.",
					Cure: fmt.Sprintf("Check that the controller of driver %s runs. %s", attachment.Spec.Attacher, seeAttachment(attachment)),
				}
			}
		}
	}
	return fallback
}

// isShared reports whether several nodes may attach the claim's disk.
func (d *Diagnoser) isShared(claim *v1.PersistentVolumeClaim) bool {
	pv := d.View.Volumes.Get(claim.Spec.VolumeName)
	return pv == nil || slices.Contains(pv.Spec.AccessModes, v1.ReadWriteMany) || slices.Contains(pv.Spec.AccessModes, v1.ReadOnlyMany)
}

// diagnoseMultiAttach handles a disk that is still attached to another node, which Kubernetes reports as a Multi-Attach error.
func (d *Diagnoser) diagnoseMultiAttach(lead string, claim *v1.PersistentVolumeClaim, attachment *storagev1.VolumeAttachment) Diagnosis {
	other := attachment.Spec.NodeName
	why := fmt.Sprintf("%s is still attached to node %s", lead, other)
	cure := fmt.Sprintf("No pod uses it there: check that the controller of driver %s runs. %s", attachment.Spec.Attacher, seeAttachment(attachment))
	pods := d.View.PodsOn(other)
	user := slices.IndexFunc(pods, func(pod *v1.Pod) bool {
		return pod.Namespace == claim.Namespace && slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return volumes.ClaimName(pod, &v) == claim.Name })
	})
	switch failure := attachment.Status.DetachError; {
	case failure != nil:
		why, cure = fmt.Sprintf("%s, and does not detach. Its driver says: %.500s", why, failure.Message), "Go by the driver's message. "+seeAttachment(attachment)
	case d.View.Nodes.Get(other) == nil:
		why += ", which does not exist"
	case d.IsLost(other):
		return heldByUnreachable(other, why+", which is unreachable.")
	case user >= 0:
		why += fmt.Sprintf(", where pod %s uses it", pods[user].Name)
		cure = "One node at a time can have it: stop that pod, or give each its own claim. A Deployment with such a disk needs the strategy Recreate."
	}
	return Diagnosis{State: Hung, Why: screen.Sentence(why), Cure: cure}
}

func seeAttachment(attachment *storagev1.VolumeAttachment) string {
	return "See: kubectl describe volumeattachment " + attachment.Name
}
