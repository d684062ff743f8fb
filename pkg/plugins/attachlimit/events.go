package attachlimit

import (
	"cmp"
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/pkg/plugins/internal/hints"
)

// EventsToRegister lists what can free a pod. The queue has no events for
// VolumeLimits, nor for a hold that expires: WakeOnChange and the controller wake pods for those.
func (pl *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		// A pod that leaves, shrinks or is unreserved frees slots, bytes, resources or a pool.
		hints.Always(fwk.AssignedPod, fwk.Delete|fwk.UpdatePodScaleDown),
		hints.Always(fwk.TargetPod, fwk.UpdatePodScaleDown),
		// A node can be new, grow, or leave a VolumeLimit's selector.
		hints.Always(fwk.Node, fwk.Add|fwk.UpdateNodeAllocatable|fwk.UpdateNodeLabel),
		// A driver can register, or raise its count.
		hints.Always(fwk.CSINode, fwk.Add|fwk.Update),
		// Without its CSIDriver object, a driver is not waited for and has no pools.
		hints.Always(fwk.CSIDriver, fwk.Update|fwk.Delete),
		// A disk has detached.
		hints.Always(fwk.VolumeAttachment, fwk.Delete),
		// A class's costs can fall, or be corrected.
		hints.Always(fwk.StorageClass, fwk.Add|fwk.Update|fwk.Delete),
		// A pool is new, or republished, which also ends holds.
		hints.Always(fwk.CSIStorageCapacity, fwk.Add|fwk.Update),
		// The pod's own claim can change in any way. Another can go, take back an expansion, or give back its hold.
		hints.When(fwk.PersistentVolumeClaim, fwk.Add|fwk.Update|fwk.Delete, func(pod *v1.Pod, before, after *v1.PersistentVolumeClaim) bool {
			if claim := cmp.Or(after, before); after == nil || hints.Mounts(pod, claim.Namespace, claim.Name) {
				return true
			}
			return before != nil && (after.Spec.Resources.Requests.Storage().Cmp(*before.Spec.Resources.Requests.Storage()) < 0 ||
				before.Annotations[volume.AnnSelectedNode] != "" && after.Annotations[volume.AnnSelectedNode] == "")
		}),
		// A PV can go or shrink, and an available one spares a claim the pool.
		hints.When(fwk.PersistentVolume, fwk.Add|fwk.Update|fwk.Delete, func(_ *v1.Pod, before, after *v1.PersistentVolume) bool {
			return after == nil || after.Spec.ClaimRef == nil || before != nil && after.Spec.Capacity.Storage().Cmp(*before.Spec.Capacity.Storage()) < 0
		}),
	}, pl.shared.ProfileBuilt(pl.handle.ProfileName())
}
