package scheduling_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

const (
	lvm      = "lvm.csi.example.com"
	lvmClass = "lvm"
	ebsSlots = "attachable-volumes-aws-ebs"
	twoSlots = "[{name: " + ebsSlots + ", quantity: 2}]"
)

// node is in the zone that is the first letter of its name.
func node(name string) *fx.NodeBuilder { return fx.Node(name, name[:1]) }

// closed is a node that makes its zone a domain of a spread, and takes no pod.
func closed(name string) *fx.NodeBuilder { return node(name).WithTaint("closed", "") }

func pool(name string) fx.Labels { return fx.Labels{"pool": name} }

func inZone(zone string) fx.Labels { return fx.Labels{fx.ZoneKey: zone} }

// manual is a group that is never asked for a node.
func manual(name string, zones ...string) *fx.GroupBuilder {
	return fx.Group(name, zones...).WithMethod(v1alpha1.MethodNone)
}

// sized is a group that states the size of the rig's nodes.
func sized(name string, zones ...string) *fx.GroupBuilder {
	return fx.Group(name, zones...).WithResource(v1.ResourceCPU, "8").WithResource(v1.ResourceMemory, "32Gi").WithResource(ebsSlots, "25")
}

func disable(zones ...string) func(*v1alpha1.NodeGroupSpec) {
	return func(spec *v1alpha1.NodeGroupSpec) { spec.DisabledZones = zones }
}

// mounting is a claim, and a pod of the same name that mounts it.
func mounting(claim *fx.ClaimBuilder, edits ...func(*fx.PodBuilder)) fx.Objects {
	pod := fx.Pod(claim.Name, claim.Name).InNamespace(claim.Namespace)
	for _, edit := range edits {
		edit(pod)
	}
	return fx.Objects{claim, pod}
}

func on(node string) func(*fx.PodBuilder) { return func(p *fx.PodBuilder) { p.OnNode(node) } }

func selecting(labels fx.Labels) func(*fx.PodBuilder) {
	return func(p *fx.PodBuilder) { p.WithNodeSelector(labels) }
}

func withCPU(amount string) func(*fx.PodBuilder) {
	return func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, amount) }
}

// halfNode is a little more than half of a node, so that each pod needs its own.
var halfNode = withCPU("5")

// attached is a pod that runs on the node, with its disk and the disk's attachment.
func attached(disk *fx.ClaimBuilder, node string) fx.Objects {
	return fx.Objects{mounting(disk, on(node)), fx.Attachment(disk.Name, node)}
}

// fullByBytes is the node a1, which a VolumeLimit keeps from taking another disk. By stock rules it has room, so an autoscaler
// adds no node for a pod that waits in its zone. That pod's placeholder therefore stays when the zone turns Unavailable.
func fullByBytes() fx.Objects {
	return fx.Objects{node("a1"), fx.Limit("bytes").WithMaxBytes("15Gi"), attached(fx.Disk("resident", "a"), "a1")}
}

// member is a pod of an app with a hard zone spread.
func member(app, name string, claims ...string) *fx.PodBuilder {
	return fx.Pod(name, claims...).WithSpread(fx.HardSpread(app))
}

func statefulSet(name string, replicas int32) *fx.SetBuilder {
	return fx.StatefulSet(member(name, name), replicas)
}

// several creates what build returns for prefix-0, prefix-1 and so on, and returns those names.
func (c *scene) several(prefix string, count int, build func(name string) fx.Fixture) (names []string) {
	c.Helper()
	for i := range count {
		names = append(names, fmt.Sprintf("%s-%d", prefix, i))
		c.Create(build(names[i]))
	}
	return names
}

// members creates pods of an app that have no volume and no owner.
func (c *scene) members(app string, count int, edits ...func(*fx.PodBuilder)) []string {
	c.Helper()
	return c.several(app, count, func(name string) fx.Fixture {
		pod := member(app, name)
		for _, edit := range edits {
			edit(pod)
		}
		return pod
	})
}

// replicas creates the set, and then all its pods with new claims.
func (c *scene) replicas(set *fx.SetBuilder) (names []string) {
	c.Helper()
	c.Create(set)
	for i := range int(*set.Spec.Replicas) {
		c.Create(set.ReplicaClaim(i))
	}
	c.catchUp()
	for i := range int(*set.Spec.Replicas) {
		c.Create(set.Replica(i))
		names = append(names, set.Replica(i).Name)
	}
	return names
}

// ephemeral creates a pod with a generic ephemeral volume, and then its claim, as the controller would.
func (c *scene) ephemeral(pod *fx.PodBuilder, claim func(name string) *fx.ClaimBuilder) {
	c.Helper()
	built := claim(pod.Name + "-v0")
	template := built.Spec.DeepCopy()
	template.VolumeName = ""
	c.Create(pod.WithVolume(v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{Spec: *template}}}))
	built.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod.Pod, v1.SchemeGroupVersion.WithKind("Pod"))}
	c.Create(built)
}

// localStorage is a driver that publishes its pools, and its class.
func localStorage() fx.Objects {
	driver := &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: lvm},
		Spec:       storagev1.CSIDriverSpec{AttachRequired: new(false), StorageCapacity: new(true)},
	}
	return fx.Objects{fx.Raw{driver}, fx.Class(lvmClass).WithDriver(lvm)}
}

func localNode(name string) *fx.NodeBuilder { return node(name).WithDriver(lvm, fx.NoSlotLimit) }

func localClaim(name, size string) *fx.ClaimBuilder {
	return fx.Claim(name).WithClass(lvmClass).WithSize(size)
}

// capacity is a pool of the local class that the nodes with the labels share.
func capacity(name, free string, nodes fx.Labels) fx.Raw {
	return fx.Raw{&storagev1.CSIStorageCapacity{
		ObjectMeta:       metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		StorageClassName: lvmClass, Capacity: new(resource.MustParse(free)), NodeTopology: &metav1.LabelSelector{MatchLabels: nodes},
	}}
}

// withPool is a node with a pool of its own, which has the node's name.
func withPool(name, free string) fx.Objects {
	return fx.Objects{localNode(name), capacity(name, free, fx.Labels{fx.HostKey: name})}
}

func (c *scene) republish(pool, free string) {
	c.Helper()
	rig.Edit(c.Case, pool, func(p *storagev1.CSIStorageCapacity) { p.Capacity = new(resource.MustParse(free)) })
}

func (c *scene) setNodeResources(class, text string) {
	c.Helper()
	rig.Edit(c.Case, class, func(sc *storagev1.StorageClass) { sc.Annotations[v1alpha1.AnnotationNodeResources] = text })
}

// atMaximum is why Cluster Autoscaler declines a pod whose groups cannot grow.
const atMaximum = "1 max node group size reached"

// decline reports on a pod as Cluster Autoscaler does when no group would serve it.
func (c *scene) decline(pod *v1.Pod, why string) {
	c.Helper()
	now := metav1.Now()
	c.Create(fx.Raw{&v1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + ".", Namespace: pod.Namespace},
		InvolvedObject: v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           v1.EventTypeNormal, Reason: "NotTriggerScaleUp", Message: "pod didn't trigger scale-up: " + why,
		Source: v1.EventSource{Component: "cluster-autoscaler"}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}})
}
