package v1alpha1

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeGroup describes a group of nodes that an autoscaler can grow, so that zonewise knows of it even while it has no
// nodes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ng,categories=zonewise
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Method",type=string,JSONPath=`.spec.scaleUp.method`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.spec.maxNodes`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waitingPods`
// +kubebuilder:printcolumn:name="Unavailable",type=string,JSONPath=`.status.unavailableZones`
// +kubebuilder:printcolumn:name="Ready",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Zones",type=string,priority=1,JSONPath=`.spec.zones`
type NodeGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeGroupSpec `json:"spec"`
	// +optional
	Status NodeGroupStatus `json:"status,omitzero"`
}

// NodeGroupList is a list of NodeGroups.
//
// +kubebuilder:object:root=true
type NodeGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeGroup `json:"items"`
}

// NodeGroupSpec says what a new node of the group would look like, and how to get one.
//
// +kubebuilder:validation:XValidation:rule="!has(self.keepZones) || self.keepZones.all(z, z in self.zones)",message="names a zone that is not in spec.zones: add it there, or remove it here",fieldPath=".keepZones"
// +kubebuilder:validation:XValidation:rule="!has(self.disabledZones) || self.disabledZones.all(z, z in self.zones)",message="names a zone that is not in spec.zones: add it there, or remove it here",fieldPath=".disabledZones"
type NodeGroupSpec struct {
	// Zones are the values of topology.kubernetes.io/zone in which the group can have nodes.
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="list at least one zone, such as [us-east-1a]"
	// +kubebuilder:validation:XValidation:rule="self.all(z, z.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'))",message="each entry must be one zone as the nodes' label spells it, such as us-east-1a"
	Zones []string `json:"zones"`

	// Labels are on every node of the group, and are how its nodes are recognised.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="!('topology.kubernetes.io/zone' in self) && !('kubernetes.io/hostname' in self)",message="the zone and the hostname differ between nodes: remove that label, and list zones in spec.zones"
	Labels map[string]LabelValue `json:"labels,omitempty"`

	// Requirements bound the labels whose values the autoscaler chooses for each node, as a Karpenter NodePool's do. A
	// pod may select any value that they allow.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Requirements []v1.NodeSelectorRequirement `json:"requirements,omitempty"`

	// Taints are on every node of the group.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Taints []Taint `json:"taints,omitempty"`

	// StartupTaints are keys of taints that a node loses once it has booted, beside the well-known ones.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=317
	StartupTaints []string `json:"startupTaints,omitempty"`

	// Allocatable is the size of a node. A pod is taken to fit any resource that is not listed. The exception is an
	// extended resource, such as a GPU: if other resources are listed, the node has none of it. An
	// attachable-volumes-* entry states how many volumes a node can attach.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	Allocatable map[v1.ResourceName]Quantity `json:"allocatable,omitempty"`

	// MaxNodes is the size at which zonewise stops asking the group for nodes. It does not limit the autoscaler
	// itself.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxNodes *int32 `json:"maxNodes,omitempty"`

	// LimitedBy names the autoscaler's own limit that MaxNodes stands for, if it does. No node can come while the group
	// is that large, so pods do not wait for one.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	LimitedBy string `json:"limitedBy,omitempty"`

	// KeepZones are zones in which the autoscaler may not remove the group's last node.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=63
	KeepZones []string `json:"keepZones,omitempty"`

	// DisabledZones are Unavailable at once, and are never asked for a node.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=63
	DisabledZones []string `json:"disabledZones,omitempty"`

	// ScaleUp says how the group is asked for a node.
	// +optional
	// +kubebuilder:default={}
	ScaleUp ScaleUp `json:"scaleUp,omitzero"`
}

// LabelValue is the value of a node's label.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string

// Quantity is an amount that is not negative, such as 8, 500m or 32Gi. Its
// exponent is bounded, because parsing 1e999999999 would stall every reader.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$`
// +kubebuilder:validation:XValidation:rule="type(self) == string || self >= 0",message="must not be negative"
type Quantity struct {
	resource.Quantity `json:",inline"`
}

// Taint is a node's taint.
type Taint struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	Key string `json:"key"`
	// +optional
	Value LabelValue `json:"value,omitempty"`
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect v1.TaintEffect `json:"effect"`
}

// Method is a way of getting a node.
//
// +kubebuilder:validation:Enum=Pinned;Walk;AWSLaunch;Karpenter;None
type Method string

// The methods.
const (
	// MethodPinned is for Cluster Autoscaler with one cloud group per zone.
	MethodPinned Method = "Pinned"
	// MethodWalk is for Cluster Autoscaler with one cloud group across zones.
	MethodWalk Method = "Walk"
	// MethodAWSLaunch is for one Auto Scaling group across zones.
	MethodAWSLaunch Method = "AWSLaunch"
	// MethodKarpenter is for a Karpenter NodePool.
	MethodKarpenter Method = "Karpenter"
	// MethodNone orders no node. Use it if your own automation acts on the needed-zones annotation.
	MethodNone Method = "None"
)

// ScaleUp says how a group is asked for a node.
//
// +kubebuilder:validation:XValidation:rule="!has(self.method) || self.method != 'AWSLaunch' || has(self.autoScalingGroup)",message="the method AWSLaunch needs the name of the Auto Scaling group",fieldPath=".autoScalingGroup"
type ScaleUp struct {
	// +optional
	// +kubebuilder:default=Pinned
	Method Method `json:"method,omitempty"`

	// Timeout is how long pods wait for a zone, whatever the obstacle, before it turns Unavailable for them.
	// +optional
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h, with its unit, such as 15m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// MaxNodesPerHour caps the nodes that zonewise orders from the group in any hour.
	// +optional
	// +kubebuilder:default=20
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	MaxNodesPerHour *int32 `json:"maxNodesPerHour,omitempty"`

	// NamespaceSelector picks the namespaces whose pods may order nodes, and count the group's empty zones in their spread. Unset means all.
	// +optional
	NamespaceSelector *Selector `json:"namespaceSelector,omitempty"`

	// AutoScalingGroup is the name of the group that AWSLaunch launches into.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	AutoScalingGroup string `json:"autoScalingGroup,omitempty"`

	// ReservationsFirst says that the cloud fills its capacity reservations before it balances the zones, as Auto
	// Scaling does under reservations-then-balanced. A walk then goes on after a node that lands out of balance.
	// +optional
	ReservationsFirst bool `json:"reservationsFirst,omitempty"`
}
