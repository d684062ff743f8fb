// Package plan decides which requests should exist, from the waiting pods, a model of the cluster and the requests that exist.
// It does no I/O and reads no clock, so equal input gives an equal plan. But it uses its input up: Make assumes
// pods on the model's nodes, so a Model and its Pods serve one call.
package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1 "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Input is all that a plan depends on.
type Input struct {
	// Model has nothing seated but the pods that preemption has nominated. Make seats the rest.
	Model *simulator.Model
	Pods  []*Pod
	// Groups is by name. A group that is missing has asked for nothing.
	Groups map[string]*GroupState
	Caps   Caps
}

func (in *Input) stateOf(g *groups.Group) *GroupState {
	if state := in.Groups[g.Name]; state != nil {
		return state
	}
	return &GroupState{}
}

// Caps are the bounds that are not a group's own.
type Caps struct {
	Requests, RequestsPerNamespace int
}

// CapsOf reads ZoneDemand's arguments.
func CapsOf(args v1alpha1.ZoneDemandArgs) Caps {
	return Caps{
		Requests:             int(ptr.Deref(args.MaxRequests, 100)),
		RequestsPerNamespace: int(ptr.Deref(args.MaxRequestsPerNamespace, 25)),
	}
}

// DefaultCaps returns the caps of a controller whose arguments state none.
func DefaultCaps() Caps { return CapsOf(v1alpha1.ZoneDemandArgs{}) }

// GroupState is what has happened to a group's requests.
type GroupState struct {
	// Requests and Refusals are those of the group's status.
	Requests []v1alpha1.Request
	Refusals []v1alpha1.Refusal
	// RequestOf has the ID of the request that each pod had in the plan before.
	RequestOf map[types.UID]string
	// Left has, by ID, the pods that went elsewhere while the request could not be made.
	Left map[string][]types.UID
	// Committed are the IDs of the outstanding requests that cannot be taken back.
	Committed sets.Set[string]
	// Failing says, by ID, why a request cannot be made at present. It stays, and is tried again.
	// Trouble says the same of the zones where that is so for every request.
	Failing, Trouble map[string]string
	// Halted says, by zone, why no request may be made.
	Halted map[string]string
	// Unsized is set when the size that the group is thought to have has proved wrong.
	Unsized bool
}

// Place is one zone of one group.
type Place struct{ Group, Zone string }

// Plan is what should be.
type Plan struct {
	Orders   []*Order
	Outcomes map[types.UID]Outcome
	// Waits are the clocks that should run.
	Waits []Wait
	// Waiting counts the pods that a node would serve, by place, and by group under the zone "".
	Waiting map[Place]int
}

// Order is one node that should be asked for.
type Order struct {
	Group *groups.Group
	Zone  string
	// Method is the group's, unless the request's status says that it walks.
	Method v1alpha1.Method
	// ID is the outstanding request that it continues, or "" for a new one.
	ID        string
	Namespace string
	// Pods are all that the node is for. The request carries the Resources and constraints of some or all of them.
	Pods      []*Pod
	Resources resources.Amounts
	// Alternatives are the other groups that the autoscaler may take the node from.
	Alternatives []*groups.Group
	// Why says why zonewise orders the node, and does not leave that to the autoscaler.
	Why string
	// Trouble says why the request cannot be made at present, or is "".
	Trouble string
	// Blames say whom a failure of the request would affect.
	Blames []Blame

	node    *simulator.Node
	variety string
	sized   bool
	carried []carried
}

// carried is a pod whose resources and constraints a request has.
type carried struct {
	*Pod
	// options are those that would serve it in the order's zone. The first is of the order's group.
	options []*option
}

// Place returns where the node is ordered.
func (o *Order) Place() Place { return Place{o.Group.Name, o.Zone} }

// Wait is a pod that waits for a group's zone.
type Wait struct {
	Place
	// Reason and Scope are those of the failure that the zone gets if the wait lasts the group's timeout.
	Reason v1alpha1.FailureReason
	Scope  groups.FailureScope
	// Since is when the first such pod was created. It cannot have waited for longer.
	Since time.Time
	// Need tells apart the clocks of different pods. It is "" if the failure would hold for all pods.
	Need v1alpha1.Need
	// IsOver is set if no node can come, so that the failure does not wait for the timeout.
	IsOver bool
}

// Kind is what a plan has in store for a pod.
type Kind int

// The kinds of outcome.
const (
	// Left is the autoscaler's to handle, as under the stock scheduler.
	Left Kind = iota
	// Fits has room on a node that exists, and only has to be tried again.
	Fits
	// Follows can run once other replicas have their nodes.
	Follows
	// Booting waits for a node that has registered.
	Booting
	// Ordered is one of an Order's pods.
	Ordered
	// NotOrdered would be served by a node that nobody is asked for.
	NotOrdered
)

// Outcome is the plan for one pod.
type Outcome struct {
	Kind Kind
	// Covered is set when autoscalers must not see the pod.
	Covered bool
	// Node is set for Fits and Booting, and Order for Ordered.
	Node  *simulator.Node
	Order *Order
	// Group is set for Left, if the pod needs a particular node and the autoscaler can take one from that group.
	Group *groups.Group
	// Why is a clause that explains NotOrdered, or what is whyFailed with an Order.
	Why string
	// Failure is set if Why is that the zone has failed.
	Failure *v1alpha1.Failure
}

// maxPasses bounds how often pods are tried again because others' seats have changed their spread.
const maxPasses = 4

// Make plans all pods together.
//
// It first seats them where a node can be counted on. Only those that are left
// may then ask a zone that has failed. Such a node may never come, so no pod
// orders a node elsewhere that it could use only afterwards.
func Make(in Input) *Plan {
	p := newPlanner(in)
	rest := p.placeAll(inTurn(in.Pods))
	if p.findCrowds(rest) {
		rest = p.placeAll(rest)
	}
	p.askingFailed = true
	rest = p.placeAll(rest)
	for _, pod := range rest {
		p.explain(pod)
	}
	p.finish()
	return p.plan
}

// placeAll returns the pods that found no seat.
func (p *planner) placeAll(pods []*Pod) []*Pod {
	for range maxPasses {
		before := len(pods)
		if pods = slices.DeleteFunc(pods, p.place); len(pods) == before {
			break
		}
	}
	return pods
}

// inTurn sorts the pods so that namespaces take turns, and none starves another.
// Within one, the pods with fewest choices and the largest go first, since the others can fit around them.
func inTurn(pods []*Pod) []*Pod {
	choices := func(p *Pod) int { return cmp.Or(len(p.Demand.Needed), 1<<16) }
	pods = slices.Clone(pods)
	slices.SortFunc(pods, func(a, b *Pod) int {
		return cmp.Or(
			cmp.Compare(corev1.PodPriority(b.Pod.Pod), corev1.PodPriority(a.Pod.Pod)),
			cmp.Compare(choices(a), choices(b)),
			cmp.Compare(b.Need.Requests[v1.ResourceCPU], a.Need.Requests[v1.ResourceCPU]),
			cmp.Compare(b.Need.Requests[v1.ResourceMemory], a.Need.Requests[v1.ResourceMemory]),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			strings.Compare(a.Name, b.Name), strings.Compare(a.Namespace, b.Namespace),
		)
	})
	turn, taken := make(map[*Pod]int, len(pods)), map[string]int{}
	for _, pod := range pods {
		turn[pod] = taken[pod.Namespace]
		taken[pod.Namespace]++
	}
	slices.SortStableFunc(pods, func(a, b *Pod) int { return cmp.Compare(turn[a], turn[b]) })
	return pods
}
