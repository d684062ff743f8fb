package rig

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// What the builders use unless they are told otherwise. Their namespace is "default".
const (
	ZoneKey      = v1.LabelTopologyZone
	HostKey      = v1.LabelHostname
	EBS          = "ebs.csi.aws.com"
	DefaultClass = "gp3"
	DefaultSize  = "10Gi"
	DefaultSlots = 25
)

// Labels are an object's labels, or a selector that requires them.
type Labels = map[string]string

// A Fixture is some objects to create. Each builder is one, and embeds
// its object, so that a field for which it has no method can be set directly.
type Fixture interface {
	Objects() []client.Object
}

// Raw is a Fixture of objects that have no builder.
type Raw []client.Object

// Objects implements Fixture.
func (r Raw) Objects() []client.Object { return r }

// Namespace builds a namespace.
func Namespace(name string, labels Labels) Raw {
	return Raw{&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}}
}

// PriorityClass builds a class for PodBuilder.WithPriority.
func PriorityClass(name string, value int32) Raw {
	return Raw{&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}}
}

// NodeBuilder builds a node and its CSINode.
type NodeBuilder struct {
	*v1.Node
	// CSINode is nil when no driver has registered.
	CSINode *storagev1.CSINode
}

// Node builds a ready node with 8 CPUs, 32Gi of memory and 25 slots of the EBS driver.
func Node(name, zone string) *NodeBuilder {
	b := &NodeBuilder{Node: &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: Labels{HostKey: name, ZoneKey: zone, v1.LabelOSStable: "linux"}},
		Status: v1.NodeStatus{
			Capacity: v1.ResourceList{}, Allocatable: v1.ResourceList{},
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}},
		},
	}}
	return b.WithResource(v1.ResourceCPU, "8").WithResource(v1.ResourceMemory, "32Gi").WithResource(v1.ResourcePods, "110").WithSlots(DefaultSlots)
}

// WithResource sets the capacity and the allocatable amount of a resource.
func (b *NodeBuilder) WithResource(name v1.ResourceName, amount string) *NodeBuilder {
	b.Status.Capacity[name] = resource.MustParse(amount)
	b.Status.Allocatable[name] = resource.MustParse(amount)
	return b
}

// WithLabels adds labels.
func (b *NodeBuilder) WithLabels(labels Labels) *NodeBuilder {
	maps.Copy(b.Labels, labels)
	return b
}

// WithTaint adds a NoSchedule taint.
func (b *NodeBuilder) WithTaint(key, value string) *NodeBuilder {
	b.Spec.Taints = append(b.Spec.Taints, v1.Taint{Key: key, Value: value, Effect: v1.TaintEffectNoSchedule})
	return b
}

// WithSlots sets the EBS driver's count.
func (b *NodeBuilder) WithSlots(slots int32) *NodeBuilder { return b.WithDriver(EBS, slots) }

// WithDriver registers a driver in place of the EBS one.
func (b *NodeBuilder) WithDriver(driver string, slots int32) *NodeBuilder {
	b.CSINode = CSINode(b.Name, driver, slots)
	return b
}

// WithoutDriver leaves the CSINode out.
func (b *NodeBuilder) WithoutDriver() *NodeBuilder {
	b.CSINode = nil
	return b
}

// Booting makes a node that has registered and is not yet ready.
func (b *NodeBuilder) Booting() *NodeBuilder {
	b.Status.Conditions[0].Status = v1.ConditionFalse
	return b.WithTaint(v1.TaintNodeNotReady, "")
}

// Unreachable makes a node whose kubelet has stopped reporting.
func (b *NodeBuilder) Unreachable() *NodeBuilder {
	b.Status.Conditions[0].Status = v1.ConditionUnknown
	b.Spec.Taints = append(b.Spec.Taints, v1.Taint{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoExecute})
	return b.WithTaint(v1.TaintNodeUnreachable, "")
}

// Objects puts the CSINode first, so that the node is never seen without its limit.
func (b *NodeBuilder) Objects() []client.Object {
	if b.CSINode == nil {
		return Raw{b.Node}
	}
	return Raw{b.CSINode, b.Node}
}

// NoSlotLimit is the number of slots of a driver that publishes no count.
const NoSlotLimit = -1

// CSINode builds the registration of one zonal driver on a node.
func CSINode(node, driver string, slots int32) *storagev1.CSINode {
	entry := storagev1.CSINodeDriver{Name: driver, NodeID: node, TopologyKeys: []string{ZoneKey}}
	if slots != NoSlotLimit {
		entry.Allocatable = &storagev1.VolumeNodeResources{Count: &slots}
	}
	return &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{entry}},
	}
}

// GroupBuilder builds a NodeGroup.
type GroupBuilder struct{ *v1alpha1.NodeGroup }

// Group builds a NodeGroup that states only its zones.
func Group(name string, zones ...string) *GroupBuilder {
	return &GroupBuilder{&v1alpha1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodeGroupSpec{Zones: zones}}}
}

// WithLabels sets the labels of the group's nodes.
func (b *GroupBuilder) WithLabels(labels Labels) *GroupBuilder {
	b.Spec.Labels = labelValues(labels)
	return b
}

// WithTaint adds a NoSchedule taint to the group's nodes.
func (b *GroupBuilder) WithTaint(key, value string) *GroupBuilder {
	b.Spec.Taints = append(b.Spec.Taints, v1alpha1.Taint{Key: key, Value: v1alpha1.LabelValue(value), Effect: v1.TaintEffectNoSchedule})
	return b
}

// WithResource states how much of a resource a node has.
func (b *GroupBuilder) WithResource(name v1.ResourceName, amount string) *GroupBuilder {
	if b.Spec.Allocatable == nil {
		b.Spec.Allocatable = map[v1.ResourceName]v1alpha1.Quantity{}
	}
	b.Spec.Allocatable[name] = *quantity(amount)
	return b
}

// WithMethod says how the group is asked for a node.
func (b *GroupBuilder) WithMethod(method v1alpha1.Method) *GroupBuilder {
	b.Spec.ScaleUp.Method = method
	return b
}

// WithTimeout sets how soon a zone turns Unavailable.
func (b *GroupBuilder) WithTimeout(timeout time.Duration) *GroupBuilder {
	b.Spec.ScaleUp.Timeout = &metav1.Duration{Duration: timeout}
	return b
}

// With makes any other change to the spec.
func (b *GroupBuilder) With(edit func(*v1alpha1.NodeGroupSpec)) *GroupBuilder {
	edit(&b.Spec)
	return b
}

// Objects implements Fixture.
func (b *GroupBuilder) Objects() []client.Object { return Raw{b.NodeGroup} }

// LimitBuilder builds a VolumeLimit.
type LimitBuilder struct{ *v1alpha1.VolumeLimit }

// Limit builds a VolumeLimit for the EBS driver on every node. It is valid once it limits something.
func Limit(name string) *LimitBuilder {
	return &LimitBuilder{&v1alpha1.VolumeLimit{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.VolumeLimitSpec{Driver: EBS}}}
}

// WithMaxVolumes caps the slots.
func (b *LimitBuilder) WithMaxVolumes(slots int32) *LimitBuilder {
	b.Spec.MaxVolumes = &slots
	return b
}

// WithMaxBytes caps the total size.
func (b *LimitBuilder) WithMaxBytes(size string) *LimitBuilder {
	b.Spec.MaxBytes = quantity(size)
	return b
}

// OnNodes narrows the limit to nodes with the labels.
func (b *LimitBuilder) OnNodes(labels Labels) *LimitBuilder {
	b.Spec.NodeSelector = &v1alpha1.Selector{MatchLabels: labelValues(labels)}
	return b
}

// With makes any other change to the spec.
func (b *LimitBuilder) With(edit func(*v1alpha1.VolumeLimitSpec)) *LimitBuilder {
	edit(&b.Spec)
	return b
}

// Objects implements Fixture.
func (b *LimitBuilder) Objects() []client.Object { return Raw{b.VolumeLimit} }

func quantity(amount string) *v1alpha1.Quantity {
	return &v1alpha1.Quantity{Quantity: resource.MustParse(amount)}
}

func labelValues(labels Labels) map[string]v1alpha1.LabelValue {
	values := map[string]v1alpha1.LabelValue{}
	for key, value := range labels {
		values[key] = v1alpha1.LabelValue(value)
	}
	return values
}
