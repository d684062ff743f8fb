// Package method is the interface between the scale-up controller and the ways
// of getting a node. It imports only the API.
package method

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// A Method gets one node for a request.
type Method interface {
	// Ask makes the request. The controller calls it again with the same ID
	// after an error, a crash or a change, and that must not get a second node.
	//
	// An error that wraps ErrRefused or ErrCannotAsk promises that no node is
	// coming. After any other error, one may be.
	Ask(ctx context.Context, request *Request) (Receipt, error)
}

var (
	// ErrRefused says that the cloud will not deliver a node in the zone now. The zone turns Unavailable.
	ErrRefused = errors.New("the cloud refused")
	// ErrCannotAsk says that the fault is on our side, such as denied access. It says nothing of the zone.
	ErrCannotAsk = errors.New("cannot ask for a node")
)

// Request is one node to get.
type Request struct {
	// ID is unique, and at most 63 letters, digits and dashes.
	ID    string
	Group *v1alpha1.NodeGroup
	Zone  string

	// Resources, NodeSelector, Terms and Tolerations are those of the pods that the node is for, less
	// their terms on zones. NodeSelector and Terms also keep the node to the groups that may answer.
	Resources    v1.ResourceList
	NodeSelector map[string]string
	Terms        []v1.NodeSelectorTerm
	Tolerations  []v1.Toleration

	// Refusers are those groups' nodes on which an autoscaler would think that the pods fit.
	// Full are their other nodes. Both are in the zone, or for Walk in any.
	Refusers, Full []*v1.Node

	// PodsHidden is true once autoscalers no longer see the pods. Until then a
	// method may prepare, but must do nothing that gets a node.
	PodsHidden bool

	// Instance is set once a machine has been launched. The method is then asked only whether that still exists.
	Instance string
	// MayHaveLaunched is set if an earlier call, perhaps by another replica, may have launched a machine.
	MayHaveLaunched bool
	// LastLaunch is the latest time at which the statuses show that another request may have launched into the same cloud group.
	LastLaunch time.Time
}

// Receipt is what came of a request that did not fail.
type Receipt struct {
	// Instance is set when the cloud has launched a machine, which cannot be taken back.
	// The node's providerID will end with it.
	Instance string
	// Terminated says that the request's machine no longer exists.
	Terminated bool
	// RetryAt is set if the call launched nothing, because that is not safe yet.
	RetryAt time.Time
	// MustWalk says that the call launched nothing, because only the autoscaler can safely add the node.
	MustWalk bool
	// FullSpeed is the group's condition of that type, if the method has looked at what it depends on.
	FullSpeed *metav1.Condition
	// Rebalanced says, when FullSpeed is set, that the cloud would terminate an instance to even out the zones.
	Rebalanced bool
}
