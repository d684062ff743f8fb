package sim

import (
	"context"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	fx "zonewise.dev/zonewise/test/fixture"
)

// provision plays the CSI provisioner and resizer, and the controller that binds claims.
func (r *round) provision(ctx context.Context) {
	promised := map[string]*v1.PersistentVolume{}
	for _, volume := range r.volumes {
		if ref := volume.Spec.ClaimRef; ref != nil {
			key := ref.Namespace + "/" + ref.Name
			if claim := r.claims[key]; claim != nil && (ref.UID == "" || ref.UID == claim.UID) {
				promised[key] = volume
			} else {
				r.reclaim(ctx, volume)
			}
		}
	}
	for key, claim := range r.claims {
		if volume := promised[key]; volume != nil {
			r.bind(ctx, claim.DeepCopy(), volume.DeepCopy())
		} else if claim.Spec.VolumeName == "" {
			r.createDisk(ctx, claim.DeepCopy())
		}
	}
}

func (r *round) createDisk(ctx context.Context, claim *v1.PersistentVolumeClaim) {
	class := r.classes[storagehelpers.GetPersistentVolumeClaimClass(claim)]
	if class == nil || class.Provisioner == storagehelpers.NotSupportedProvisioner {
		return
	}
	selected, zone := claim.Annotations[storagehelpers.AnnSelectedNode], ""
	switch node := r.nodes[selected]; {
	case *class.VolumeBindingMode == storagev1.VolumeBindingImmediate:
		if zone = r.firstZone(class); zone == "" || r.faults.FailProvisioning {
			return
		}
	case selected == "":
		return
	case r.faults.FailProvisioning, node == nil && r.gone(r.kube.CoreV1().Nodes().Get(ctx, selected, metav1.GetOptions{})):
		r.warn(ctx, "PersistentVolumeClaim", claim, "ProvisioningFailed", "could not create a disk for node "+selected)
		delete(claim.Annotations, storagehelpers.AnnSelectedNode)
		r.wrote(r.kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{}))
		return
	case node == nil:
		return
	default:
		zone = node.Labels[fx.ZoneKey]
	}

	volume := fx.Disk(string(claim.UID), zone).WithDriver(class.Provisioner).WithClass(class.Name).Volume
	volume.Annotations = map[string]string{storagehelpers.AnnDynamicallyProvisioned: class.Provisioner}
	volume.Spec.Capacity = claim.Spec.Resources.Requests
	volume.Spec.AccessModes, volume.Spec.VolumeMode = claim.Spec.AccessModes, claim.Spec.VolumeMode
	volume.Spec.PersistentVolumeReclaimPolicy = *class.ReclaimPolicy
	volume.Spec.ClaimRef = &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	r.wrote(r.kube.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{}))
}

// firstZone is where a disk goes that waits for no pod: the class's first allowed zone, or else the first that has a node.
func (r *round) firstZone(class *storagev1.StorageClass) (first string) {
	for _, term := range class.AllowedTopologies {
		for _, requirement := range term.MatchLabelExpressions {
			if requirement.Key == fx.ZoneKey {
				return requirement.Values[0]
			}
		}
	}
	for _, node := range r.nodes {
		if zone := node.Labels[fx.ZoneKey]; zone != "" && (first == "" || zone < first) {
			first = zone
		}
	}
	return first
}

// bind takes the next step towards a bound claim whose volume is as large as it asks.
func (r *round) bind(ctx context.Context, claim *v1.PersistentVolumeClaim, volume *v1.PersistentVolume) {
	claims, volumes := r.kube.CoreV1().PersistentVolumeClaims(claim.Namespace), r.kube.CoreV1().PersistentVolumes()
	switch {
	case claim.Spec.VolumeName == "":
		claim.Spec.VolumeName = volume.Name
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnBindCompleted, "yes")
		r.wrote(claims.Update(ctx, claim, metav1.UpdateOptions{}))
	case volume.Status.Phase != v1.VolumeBound:
		volume.Status.Phase = v1.VolumeBound
		r.wrote(volumes.UpdateStatus(ctx, volume, metav1.UpdateOptions{}))
	case claim.Spec.Resources.Requests.Storage().Cmp(*volume.Spec.Capacity.Storage()) > 0:
		volume.Spec.Capacity = claim.Spec.Resources.Requests
		r.wrote(volumes.Update(ctx, volume, metav1.UpdateOptions{}))
	case claim.Status.Phase != v1.ClaimBound || !claim.Status.Capacity.Storage().Equal(*volume.Spec.Capacity.Storage()):
		claim.Status.Phase, claim.Status.Capacity, claim.Status.AccessModes = v1.ClaimBound, volume.Spec.Capacity, volume.Spec.AccessModes
		r.wrote(claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{}))
	}
}

// reclaim deletes a detached disk whose claim has gone, if its policy says so.
func (r *round) reclaim(ctx context.Context, volume *v1.PersistentVolume) {
	if volume.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimDelete {
		return
	}
	for _, attachment := range r.attachments {
		if placeOf(attachment).volume == volume.Name {
			return
		}
	}
	ref := volume.Spec.ClaimRef
	claim, err := r.kube.CoreV1().PersistentVolumeClaims(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if r.gone(claim, err) || err == nil && ref.UID != "" && claim.UID != ref.UID {
		r.check(r.kube.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, atOnce(volume)))
	}
}
