// Package groupstatus keeps one NodeGroup's status from round to round: its requests,
// its clocks and its Unavailable marks. It does no I/O. It imports the API,
// metrics, method, plan, and the layers below those.
package groupstatus

import (
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Memory is what is known of a group beyond its status. A new leader starts with
// the zero value, and then errs on the side of ordering nothing twice.
type Memory struct {
	// seen are the members that have had their chance to answer a request, and usable those that have joined.
	// They are nil before the first round.
	seen, usable sets.Set[types.UID]
	// nodes are all the cluster's that had a zone. All groups share the set.
	nodes sets.Set[types.UID]
	// awaited has the Ready nodes that a pod still waits on, for a driver or a device.
	awaited  map[types.UID]awaiting
	clocks   map[clockKey]time.Time
	requests map[string]requestState
	// trouble is by zone. It outlasts a request that fails and moves, so that it does not come straight back.
	trouble map[string]trouble
	// Unsized is set once an autoscaler has declined a request that was packed to the group's size.
	Unsized bool
}

// requestState is how the asking for one request goes.
type requestState struct {
	// clean is set while no node can be coming: the request has not been made in earnest, or was turned down.
	clean bool
	// wasClean is what clean was before the last try in earnest.
	wasClean  bool
	failures  int
	notBefore time.Time
	// faulty is set while the request fails by no fault of its zone.
	faulty bool
	// trouble says why the request is no longer counted on, or is "".
	trouble string
	// suits, pods, blames, resources and packed are those of the last plan.
	suits     func(*v1.Node) bool
	pods      []types.UID
	blames    []plan.Blame
	resources resources.Amounts
	packed    bool
	// left are the pods that went elsewhere while it was in trouble, and still have another order.
	left []types.UID
}

// awaiting holds while the pod waits, and the node and its CSINode stay as they were.
type awaiting struct {
	pod     types.UID
	node    *v1.Node
	drivers *storagev1.CSINode
}

type trouble struct {
	text  string
	until time.Time
}

// Reply is what came of asking a method.
type Reply struct {
	Receipt method.Receipt
	Err     error
}

// News is what has been heard of requests, by their IDs.
type News struct {
	Replies map[string]Reply
	// Asking are the requests that a method is working on.
	Asking sets.Set[string]
	// Declines returns Cluster Autoscaler's message, if its last word on a placeholder is that it will add no node. It may be nil.
	Declines func(placeholder *v1.Pod) (message string, declined bool)
}

// Transition is one step of one request, for the metrics and the log.
type Transition struct {
	Outcome  metrics.Outcome
	ID, Zone string
	Why      string
	// Took is set for a delivered request.
	Took time.Duration
}

// Draft is one round's work on a group. Nothing in it counts until Status has
// been written: if that fails, the round's Draft is dropped and the old Memory kept.
type Draft struct {
	Group  *groups.Group
	Status *v1alpha1.NodeGroupStatus
	Memory Memory

	Events      []demand.Sentence
	Transitions []Transition
	// NewFailures are the failures that are new, or have a new reason.
	NewFailures []ZoneFailure
	// Due is when the book will change by time alone, or zero.
	Due time.Time

	model   *simulator.Model
	now     time.Time
	members []*v1.Node
	first   bool
}

// OpenAll starts a round, and returns each group's Draft by its name. It takes in the news, and the nodes that have come.
func OpenAll(m *simulator.Model, memoryOf func(*groups.Group) Memory, news News) map[string]*Draft {
	drafts := make(map[string]*Draft, len(m.Catalog.Groups))
	edited, answered := sets.New[string](), sets.New[types.UID]()
	refused, unreachable := lastRefusals(m.Catalog), unreachableZones(m)
	for _, g := range m.Catalog.Groups {
		if g.Status.ObservedGeneration != g.Generation {
			edited.Insert(g.Spec.Zones...).Insert("")
		}
		for i := range g.Status.Requests {
			answered.Insert(g.Status.Requests[i].NodeUID)
		}
		drafts[g.Name] = open(m, g, memoryOf(g))
	}
	// A node answers one request only, and one of its own group if it can.
	for _, g := range m.Catalog.Groups {
		d := drafts[g.Name]
		d.expireRefusals(refused, edited)
		d.expireFailures(unreachable)
		d.takeReplies(news.Replies)
		d.takeMembers(news.Asking, answered)
	}
	zoned := zonedNodes(m)
	for _, g := range m.Catalog.Groups {
		d := drafts[g.Name]
		d.takeOtherNodes(zoned, answered)
		d.ageRequests()
		d.takeDeclines(news.Declines, drafts)
	}
	return drafts
}

func open(m *simulator.Model, g *groups.Group, memory Memory) *Draft {
	d := &Draft{Group: g, Status: g.Status.DeepCopy(), Memory: memory, model: m, now: m.Now, members: m.Members(g), first: memory.seen == nil}
	d.Memory.requests, d.Memory.trouble = cloned(memory.requests), cloned(memory.trouble)
	if d.Status.ObservedGeneration != g.Generation {
		d.Status.ObservedGeneration, d.Status.Refusals, d.Memory.Unsized = g.Generation, nil, false
		meta.RemoveStatusCondition(&d.Status.Conditions, v1alpha1.ConditionFullSpeed)
		clear(d.Memory.trouble)
		for id, e := range d.Memory.requests {
			e.notBefore, e.trouble = time.Time{}, ""
			d.Memory.requests[id] = e
		}
	}
	d.listZones()
	return d
}

func cloned[K comparable, V any](m map[K]V) map[K]V {
	clone := make(map[K]V, len(m))
	maps.Copy(clone, m)
	return clone
}

// passed reports whether the time has come. If it has not, the book is due then.
func (d *Draft) passed(at time.Time) bool {
	if !d.now.Before(at) {
		return true
	}
	if d.Due.IsZero() || at.Before(d.Due) {
		d.Due = at
	}
	return false
}

func (d *Draft) say(reason v1alpha1.EventReason, format string, args ...any) {
	d.Events = append(d.Events, demand.Sentence{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (d *Draft) record(outcome metrics.Outcome, r *v1alpha1.Request, why string) {
	transition := Transition{Outcome: outcome, ID: r.ID, Zone: r.Zone, Why: why}
	if outcome == metrics.Delivered {
		transition.Took = d.now.Sub(r.OrderedAt.Time)
	}
	d.Transitions = append(d.Transitions, transition)
}

func (d *Draft) zoneOf(node *v1.Node) string { return d.model.View.Keys.Of(node) }

func (d *Draft) listZones() {
	zones := make([]v1alpha1.ZoneStatus, len(d.Group.Spec.Zones))
	for i, name := range d.Group.Spec.Zones {
		zones[i] = v1alpha1.ZoneStatus{Name: name, State: v1alpha1.ZoneAvailable}
		if known := d.Status.Zone(name); known != nil {
			zones[i] = *known
		}
	}
	d.Status.Zones = zones
}
