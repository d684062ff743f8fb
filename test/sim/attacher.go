package sim

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// A place is a volume on a node.
type place struct{ volume, node string }

func placeOf(attachment *storagev1.VolumeAttachment) place {
	return place{volume: ptr.Deref(attachment.Spec.Source.PersistentVolumeName, ""), node: attachment.Spec.NodeName}
}

// placesOf returns where the pod needs its CSI volumes, and whether all its claims are bound.
func (r *round) placesOf(pod *v1.Pod) (places []place, bound bool) {
	bound = true
	for i, source := range pod.Spec.Volumes {
		var name string
		switch {
		case source.PersistentVolumeClaim != nil:
			name = source.PersistentVolumeClaim.ClaimName
		case source.Ephemeral != nil:
			name = ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i])
		default:
			continue
		}
		if claim := r.claims[pod.Namespace+"/"+name]; claim == nil || r.volumes[claim.Spec.VolumeName] == nil {
			bound = false
		} else if r.volumes[claim.Spec.VolumeName].Spec.CSI != nil {
			places = append(places, place{volume: claim.Spec.VolumeName, node: pod.Spec.NodeName})
		}
	}
	return places, bound
}

// attach plays the attach-detach controller and the CSI attacher.
func (r *round) attach(ctx context.Context) {
	needed := sets.New[place]()
	for _, pod := range r.pods {
		if r.nodes[pod.Spec.NodeName] != nil && !finished(pod) {
			places, _ := r.placesOf(pod)
			needed.Insert(places...)
		}
	}

	api := r.kube.StorageV1().VolumeAttachments()
	present, inUse := sets.New[place](), sets.New[string]()
	attached, perNode := sets.New[types.UID](), map[string][]place{}
	var waiting []*storagev1.VolumeAttachment
	for _, attachment := range r.attachments {
		at := placeOf(attachment)
		present.Insert(at)
		inUse.Insert(at.volume)
		if attachment.Status.Attached || r.attached.Has(attachment.UID) {
			attached.Insert(attachment.UID)
			perNode[at.node] = append(perNode[at.node], at)
		}
		if !needed.Has(at) && !r.faults.StuckDetach {
			r.check(api.Delete(ctx, attachment.Name, atOnce(attachment)))
		} else if needed.Has(at) && !attachment.Status.Attached {
			waiting = append(waiting, attachment)
		}
	}
	r.attached = attached

	for at := range needed.Difference(present) {
		volume := r.volumes[at.volume]
		if inUse.Has(at.volume) && !slices.Contains(volume.Spec.AccessModes, v1.ReadWriteMany) {
			continue // It must first leave its last node.
		}
		inUse.Insert(at.volume)
		r.wrote(api.Create(ctx, &storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("csi-%x", sha256.Sum224([]byte(at.volume+"/"+at.node)))},
			Spec: storagev1.VolumeAttachmentSpec{
				Attacher: volume.Spec.CSI.Driver, NodeName: at.node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &at.volume},
			},
		}, metav1.CreateOptions{}))
	}

	slices.SortFunc(waiting, func(a, b *storagev1.VolumeAttachment) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, attachment := range waiting {
		at, status := placeOf(attachment), storagev1.VolumeAttachmentStatus{Attached: true}
		if !attached.Has(attachment.UID) {
			if err := r.admit(at, perNode[at.node]); err != nil {
				status = storagev1.VolumeAttachmentStatus{AttachError: &storagev1.VolumeError{Time: metav1.Now(), Message: err.Error()}}
			} else {
				attached.Insert(attachment.UID)
				perNode[at.node] = append(perNode[at.node], at)
			}
		}
		if old := attachment.Status.AttachError; status.Attached || old == nil || old.Message != status.AttachError.Message {
			attachment = attachment.DeepCopy()
			attachment.Status = status
			r.wrote(api.UpdateStatus(ctx, attachment, metav1.UpdateOptions{}))
		}
	}
}

// admit says why a machine cannot take one more disk, if it cannot.
func (r *round) admit(at place, attached []place) error {
	node, volume := r.nodes[at.node], r.volumes[at.volume]
	if err := storagehelpers.CheckNodeAffinity(volume, node.Labels); err != nil {
		return fmt.Errorf("the disk cannot reach this machine: %w", err)
	}
	driver := r.registration(at.node, volume.Spec.CSI.Driver)
	if driver == nil {
		return fmt.Errorf("the driver %s has not registered on the node", volume.Spec.CSI.Driver)
	}

	slots, bytes := r.slotsOf(volume), volume.Spec.Capacity.Storage().DeepCopy()
	for _, other := range attached {
		if disk := r.volumes[other.volume]; disk != nil && disk.Spec.CSI != nil && disk.Spec.CSI.Driver == driver.Name {
			slots += r.slotsOf(disk)
			bytes.Add(*disk.Spec.Capacity.Storage())
		}
	}
	if limit := driver.Allocatable; limit != nil && limit.Count != nil && slots > int(*limit.Count) {
		return fmt.Errorf("the disk would exceed the machine's %d slots", *limit.Count)
	}
	if limit, err := resource.ParseQuantity(node.Annotations[AnnotationMaxBytes]); err == nil && bytes.Cmp(limit) > 0 {
		return fmt.Errorf("the disk would exceed the machine's cap of %s", &limit)
	}
	return nil
}

func (r *round) registration(node, driver string) *storagev1.CSINodeDriver {
	if csiNode := r.csiNodes[node]; csiNode != nil {
		for i := range csiNode.Spec.Drivers {
			if csiNode.Spec.Drivers[i].Name == driver {
				return &csiNode.Spec.Drivers[i]
			}
		}
	}
	return nil
}

func (r *round) slotsOf(volume *v1.PersistentVolume) int {
	if class := r.classes[volume.Spec.StorageClassName]; class != nil {
		if slots, err := strconv.Atoi(class.Parameters[ParameterSlots]); err == nil {
			return slots
		}
	}
	return 1
}
