package v1alpha1

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeGroupStatus is what zonewise knows of a group. It is also the controller's memory across restarts.
type NodeGroupStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Nodes counts the group's members.
	// +optional
	Nodes int32 `json:"nodes"`
	// WaitingPods counts the pods that wait for a node of the group.
	// +optional
	WaitingPods int32 `json:"waitingPods"`
	// UnavailableZones names the Unavailable zones, with commas between them.
	// +optional
	UnavailableZones string `json:"unavailableZones,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=name
	Zones []ZoneStatus `json:"zones,omitempty"`
	// Rebalanced is set for the method AWSLaunch if, at the last request, AZRebalance could terminate the group's instances.
	// Scale-down marks then keep the zones within one node of each other.
	// +optional
	Rebalanced bool `json:"rebalanced,omitempty"`
	// Drift says where the group's members differ from its spec.
	// +optional
	// +listType=atomic
	Drift []string `json:"drift,omitempty"`
	// Requests are the outstanding requests, and the others of the last hour.
	// +optional
	// +listType=atomic
	Requests []Request `json:"requests,omitempty"`
	// Refusals count the delivered nodes that did not help. They last an hour, or until a NodeGroup with their zone is edited.
	// +optional
	// +listType=atomic
	Refusals []Refusal `json:"refusals,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ConditionReady is False while the group's spec cannot be used, or its requests cannot be made.
const ConditionReady = "Ready"

// The reasons of ConditionReady.
const (
	ReasonReady       = "Ready"
	ReasonInvalidSpec = "InvalidSpec"
	ReasonCannotAsk   = "CannotAsk"
)

// ConditionFullSpeed, for the method AWSLaunch, is False while launches must be paced or replaced
// by a walk, so that nothing terminates an instance because of them. It is as of the last request.
const ConditionFullSpeed = "FullSpeed"

// The reasons of ConditionFullSpeed.
const (
	ReasonProtectedFromScaleIn = "ProtectedFromScaleIn"
	ReasonLaunchesPaced        = "LaunchesPaced"
	ReasonWalking              = "Walking"
)

// ZoneState says whether a group can be expected to deliver a node in a zone.
type ZoneState string

// The states of a zone.
const (
	ZoneAvailable   ZoneState = "Available"
	ZoneUnavailable ZoneState = "Unavailable"
)

// ZoneStatus is a group in one zone.
type ZoneStatus struct {
	Name  string    `json:"name"`
	State ZoneState `json:"state"`
	// Nodes counts the members in the zone.
	Nodes int32 `json:"nodes"`
	// UsableNodes counts those that can take pods.
	UsableNodes int32 `json:"usableNodes"`
	WaitingPods int32 `json:"waitingPods"`
	// WaitingSince is when the zone's oldest running clock started.
	// +optional
	WaitingSince *metav1.Time `json:"waitingSince,omitempty"`
	// Failures are why the zone is Unavailable, and for which pods.
	// +optional
	// +listType=atomic
	Failures []Failure `json:"failures,omitempty"`
	// Walk is the walk towards this zone, while there is one.
	// +optional
	Walk *Walk `json:"walk,omitempty"`
}

// FailureReason says how a zone failed to deliver.
type FailureReason string

// The reasons of a Failure.
const (
	// FailureTimeout is a zone that was asked for a node, and has delivered none within the timeout.
	FailureTimeout FailureReason = "Timeout"
	// FailureDeadlinePassed is a zone that one namespace's pods have needed for the timeout, whatever the obstacle was.
	// Their spread stops waiting for it. It says nothing against the zone, so a request there is still counted on.
	FailureDeadlinePassed FailureReason = "DeadlinePassed"
	// FailureDeclined is a request that Cluster Autoscaler has answered with NotTriggerScaleUp.
	FailureDeclined FailureReason = "Declined"
	// FailureNodesUnreachable is a zone that has nodes, all of them unreachable. It lasts as long as that does.
	FailureNodesUnreachable FailureReason = "NodesUnreachable"
	// FailureCloudRefused is a launch that the cloud has turned down.
	FailureCloudRefused FailureReason = "CloudRefused"
	// FailureWalkGaveUp is a walk that the cloud's balancing did not bring to its zone.
	FailureWalkGaveUp FailureReason = "WalkGaveUp"
)

// Failure marks a zone Unavailable for pods at least as large and as narrow as the one that failed.
// With no size, choices or namespace, it holds for all pods.
type Failure struct {
	At     metav1.Time   `json:"at"`
	Reason FailureReason `json:"reason"`
	// +optional
	Message string `json:"message,omitempty"`
	// Size is what the pod requested, with its volumes' costs.
	// +optional
	Size v1.ResourceList `json:"size,omitempty"`
	// Choices are what the pod required of a node beyond what the group states.
	// +optional
	// +listType=atomic
	Choices []string `json:"choices,omitempty"`
	// Namespace limits the failure to the pods of one namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// Walk is the progress of the Walk method towards one zone.
type Walk struct {
	StartedAt metav1.Time `json:"startedAt"`
	// From is the group's nodes per zone at the start.
	// +optional
	From map[string]int32 `json:"from,omitempty"`
	// Steps counts the nodes that have landed in other zones since.
	Steps int32 `json:"steps"`
}

// RequestState is how far a request has come.
type RequestState string

// The states of a Request. Only Open and Launched are outstanding.
const (
	// RequestOpen is a request that is being made.
	RequestOpen RequestState = "Open"
	// RequestLaunched is one that the cloud has accepted, and that cannot be taken back.
	RequestLaunched RequestState = "Launched"
	// RequestDelivered is one that a node has answered.
	RequestDelivered RequestState = "Delivered"
	// RequestWithdrawn is one that no pod needs any more.
	RequestWithdrawn RequestState = "Withdrawn"
	// RequestAbandoned is one that was withdrawn from a zone that had failed. It counts against the caps only if its node still comes.
	RequestAbandoned RequestState = "Abandoned"
	// RequestLost is a launched one whose machine was terminated, or never joined.
	RequestLost RequestState = "Lost"
)

// Request is the order of one node. It is written here before it is made, so that a crash cannot repeat it.
type Request struct {
	// ID is the label of the placeholder, or the cloud's idempotency token.
	ID    string       `json:"id"`
	Zone  string       `json:"zone"`
	State RequestState `json:"state"`
	// Namespace is the one whose caps the request counts against.
	Namespace string `json:"namespace"`
	// OrderedAt is when the request was made, launched or abandoned, or when its node came if that took over 15 minutes.
	OrderedAt metav1.Time `json:"orderedAt"`
	// Alternatives are the other NodeGroups that the placeholder admits. While it is outstanding, the request counts against their caps too.
	// +optional
	// +listType=atomic
	Alternatives []string `json:"alternatives,omitempty"`
	// NodeGroup is the alternative that answered. The request then counts against that group's caps only.
	// +optional
	NodeGroup string `json:"nodeGroup,omitempty"`
	// Needs are those that the node is for. Each is removed once it is known whether the node helped.
	// +optional
	// +listType=atomic
	Needs []Need `json:"needs,omitempty"`
	// Walks is set if the method is AWSLaunch, and a launch was not safe. The request is then made as the method Walk makes it.
	// +optional
	Walks bool `json:"walks,omitempty"`
	// Instance is the cloud's name for what it launched.
	// +optional
	Instance string `json:"instance,omitempty"`
	// Node is the node that answered.
	// +optional
	Node string `json:"node,omitempty"`
	// +optional
	NodeUID types.UID `json:"nodeUID,omitempty"`
}

// Outstanding reports whether a node is still expected.
func (r *Request) Outstanding() bool {
	return r.State == RequestOpen || r.State == RequestLaunched
}

// Need is a digest of what a pod asks of a node, and of its namespace. A recreated pod has the same.
type Need string

// Refusal counts the delivered nodes that did not help with a need.
type Refusal struct {
	// +optional
	Need Need `json:"need,omitempty"`
	// Zone is where the nodes were ordered. Without it, they count in every zone.
	// +optional
	Zone  string `json:"zone,omitempty"`
	Nodes int32  `json:"nodes"`
	// At is when the latest of them was counted, and Last says why that one did not help.
	// +optional
	At *metav1.Time `json:"at,omitempty"`
	// +optional
	Last string `json:"last,omitempty"`
	// Pod stands in place of Need in a status from an earlier release. The controller replaces it with that pod's need.
	// +optional
	Pod types.UID `json:"pod,omitempty"`
}

// Zone returns the status of the named zone, or nil.
func (s *NodeGroupStatus) Zone(name string) *ZoneStatus {
	for i := range s.Zones {
		if s.Zones[i].Name == name {
			return &s.Zones[i]
		}
	}
	return nil
}
