package rig

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Driver builds a CSIDriver.
func Driver(name string) Raw {
	return Raw{&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: name}}}
}

// ClassBuilder builds a StorageClass.
type ClassBuilder struct{ *storagev1.StorageClass }

// Class builds a class of the EBS driver that waits for its first consumer.
func Class(name string) *ClassBuilder {
	return &ClassBuilder{&storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{Name: name},
		Provisioner:          EBS,
		VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowVolumeExpansion: new(true),
	}}
}

// WithDriver sets the provisioner.
func (b *ClassBuilder) WithDriver(driver string) *ClassBuilder {
	b.Provisioner = driver
	return b
}

// InZones sets allowedTopologies.
func (b *ClassBuilder) InZones(zones ...string) *ClassBuilder {
	b.AllowedTopologies = []v1.TopologySelectorTerm{{MatchLabelExpressions: []v1.TopologySelectorLabelRequirement{{Key: ZoneKey, Values: zones}}}}
	return b
}

// WithParameters sets the driver's parameters.
func (b *ClassBuilder) WithParameters(parameters map[string]string) *ClassBuilder {
	b.Parameters = parameters
	return b
}

// WithNodeResources sets the annotation that says what each volume costs a node.
func (b *ClassBuilder) WithNodeResources(text string) *ClassBuilder {
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, v1alpha1.AnnotationNodeResources, text)
	return b
}

// Objects implements Fixture.
func (b *ClassBuilder) Objects() []client.Object { return Raw{b.StorageClass} }

// ClaimBuilder builds a claim, and the volume that is bound to it, if any.
type ClaimBuilder struct {
	*v1.PersistentVolumeClaim
	// Volume is nil for an unbound claim.
	Volume *v1.PersistentVolume
}

// Claim builds an unbound claim for 10Gi of the class gp3.
func Claim(name string) *ClaimBuilder {
	b := &ClaimBuilder{PersistentVolumeClaim: &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       v1.PersistentVolumeClaimSpec{AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}},
	}}
	return b.WithClass(DefaultClass).WithSize(DefaultSize)
}

// Disk builds such a claim, bound to an EBS volume named "pv-" + name that can attach in the given zones, or with none, anywhere.
func Disk(name string, zones ...string) *ClaimBuilder {
	b := Claim(name)
	b.Volume = &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pv-" + name},
		Spec: v1.PersistentVolumeSpec{
			AccessModes: b.Spec.AccessModes,
			ClaimRef:    &v1.ObjectReference{Namespace: b.Namespace, Name: name},
		},
		Status: v1.PersistentVolumeStatus{Phase: v1.VolumeBound},
	}
	b.Spec.VolumeName = b.Volume.Name
	b.Status.Phase = v1.ClaimBound
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, storagehelpers.AnnBindCompleted, "yes")
	if len(zones) > 0 {
		b.WithTerms(Term(ZoneKey, zones...))
	}
	return b.WithDriver(EBS).WithClass(DefaultClass).WithSize(DefaultSize)
}

const costlyClass = "costly"

// CostlyClass builds the class of CostlyDisk. Each of its volumes costs a node 1Mi of memory.
func CostlyClass() *ClassBuilder {
	return Class(costlyClass).WithNodeResources("[{name: memory, quantity: 1Mi}]")
}

// CostlyDisk builds a Disk of CostlyClass. No autoscaler counts that cost, so zonewise
// orders a node for a pod that waits with such a disk. It leaves a pod with a plain Disk to the autoscaler.
func CostlyDisk(name string, zones ...string) *ClaimBuilder {
	return Disk(name, zones...).WithClass(costlyClass)
}

// SharedClaim is the name of each namespace's SharedDisk.
const SharedClaim = "shared"

// SharedDisk builds a CostlyDisk that attaches in any zone, for many pods of the namespace to mount.
func SharedDisk(namespace string) *ClaimBuilder {
	b := CostlyDisk(SharedClaim + "-" + namespace).InNamespace(namespace)
	b.Name, b.Volume.Spec.ClaimRef.Name = SharedClaim, SharedClaim
	return b
}

// InNamespace moves the claim.
func (b *ClaimBuilder) InNamespace(namespace string) *ClaimBuilder {
	b.Namespace = namespace
	if b.Volume != nil {
		b.Volume.Spec.ClaimRef.Namespace = namespace
	}
	return b
}

// WithClass sets the class of the claim and its volume.
func (b *ClaimBuilder) WithClass(class string) *ClaimBuilder {
	b.Spec.StorageClassName = &class
	if b.Volume != nil {
		b.Volume.Spec.StorageClassName = class
	}
	return b
}

// WithSize sets the claim's request and its volume's capacity.
func (b *ClaimBuilder) WithSize(size string) *ClaimBuilder {
	b.Spec.Resources.Requests = v1.ResourceList{v1.ResourceStorage: resource.MustParse(size)}
	if b.Volume != nil {
		b.Volume.Spec.Capacity = b.Spec.Resources.Requests.DeepCopy()
		b.Status.Capacity = b.Spec.Resources.Requests.DeepCopy()
	}
	return b
}

// WithLabels sets the claim's labels.
func (b *ClaimBuilder) WithLabels(labels Labels) *ClaimBuilder {
	b.Labels = labels
	return b
}

// WithSelectedNode makes a claim whose disk is being provisioned for a node.
func (b *ClaimBuilder) WithSelectedNode(node string) *ClaimBuilder {
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, storagehelpers.AnnSelectedNode, node)
	return b
}

// WithDriver sets the driver of a Disk.
func (b *ClaimBuilder) WithDriver(driver string) *ClaimBuilder {
	return b.WithSource(v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: "vol-" + b.Name}})
}

// WithSource makes a Disk of another kind, such as an in-tree one.
func (b *ClaimBuilder) WithSource(source v1.PersistentVolumeSource) *ClaimBuilder {
	b.Volume.Spec.PersistentVolumeSource = source
	return b
}

// WithTerms sets the node affinity of a Disk.
func (b *ClaimBuilder) WithTerms(terms ...v1.NodeSelectorTerm) *ClaimBuilder {
	b.Volume.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: terms}}
	return b
}

// Objects puts the volume first, so that the claim is never seen without it.
func (b *ClaimBuilder) Objects() []client.Object {
	if b.Volume == nil {
		return Raw{b.PersistentVolumeClaim}
	}
	return Raw{b.Volume, b.PersistentVolumeClaim}
}

// Term requires a node's label to have one of the values.
func Term(key string, values ...string) v1.NodeSelectorTerm {
	return v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: values}}}
}

// AttachmentBuilder builds a VolumeAttachment.
type AttachmentBuilder struct{ *storagev1.VolumeAttachment }

// Attachment builds the attachment of a Disk to a node. Its name is "va-" + disk.
func Attachment(disk, node string) *AttachmentBuilder {
	return &AttachmentBuilder{&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "va-" + disk},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: EBS, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pv-" + disk)},
		},
	}}
}

// Objects implements Fixture.
func (b *AttachmentBuilder) Objects() []client.Object { return Raw{b.VolumeAttachment} }
