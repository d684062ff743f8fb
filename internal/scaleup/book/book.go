// Package book keeps one NodeGroup's status from round to round: its requests,
// its clocks and its Unavailable marks. It does no I/O. It imports the API,
// metrics, method, plan, and the layers below those.
package book

import (
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/resources"
	"zonewise.dev/zonewise/internal/scaleup/method"
	"zonewise.dev/zonewise/internal/scaleup/plan"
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
	awaited map[types.UID]awaiting
	clocks  map[clockKey]time.Time
	errands map[string]errand
	// trouble is by zone. It outlasts a request that fails and moves, so that it does not come straight back.
	trouble map[string]trouble
	// Unsized is set once an autoscaler has declined a request that was packed to the group's size.
	Unsized bool
}

// errand is how the asking for one request goes.
type errand struct {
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

// Tally is one step of one request, for the metrics and the log.
type Tally struct {
	Outcome  metrics.Outcome
	ID, Zone string
	Why      string
	// Took is set for a delivered request.
	Took time.Duration
}

// Book is one round's work on a group. Nothing in it counts until Status has
// been written: if that fails, the round's Book is dropped and the old Memory kept.
type Book struct {
	Group  *groups.Group
	Status *v1alpha1.NodeGroupStatus
	Memory Memory

	Events  []demand.Sentence
	Tallies []Tally
	// Marks are the failures that are new, or have a new reason.
	Marks []Mark
	// Due is when the book will change by time alone, or zero.
	Due time.Time

	model   *fit.Model
	now     time.Time
	members []*v1.Node
	first   bool
}

// OpenAll starts a round, and returns each group's Book by its name. It takes in the news, and the nodes that have come.
func OpenAll(m *fit.Model, memoryOf func(*groups.Group) Memory, news News) map[string]*Book {
	books := make(map[string]*Book, len(m.Catalog.Groups))
	edited, answered := sets.New[string](), sets.New[types.UID]()
	refused, unreachable := lastRefusals(m.Catalog), unreachableZones(m)
	for _, g := range m.Catalog.Groups {
		if g.Status.ObservedGeneration != g.Generation {
			edited.Insert(g.Spec.Zones...).Insert("")
		}
		for i := range g.Status.Requests {
			answered.Insert(g.Status.Requests[i].NodeUID)
		}
		books[g.Name] = open(m, g, memoryOf(g))
	}
	// A node answers one request only, and one of its own group if it can.
	for _, g := range m.Catalog.Groups {
		b := books[g.Name]
		b.expireRefusals(refused, edited)
		b.expireMarks(unreachable)
		b.takeReplies(news.Replies)
		b.takeMembers(news.Asking, answered)
	}
	zoned := zonedNodes(m)
	for _, g := range m.Catalog.Groups {
		b := books[g.Name]
		b.takeOtherNodes(zoned, answered)
		b.ageRequests()
		b.takeDeclines(news.Declines, books)
	}
	return books
}

func open(m *fit.Model, g *groups.Group, memory Memory) *Book {
	b := &Book{Group: g, Status: g.Status.DeepCopy(), Memory: memory, model: m, now: m.Now, members: m.Members(g), first: memory.seen == nil}
	b.Memory.errands, b.Memory.trouble = cloned(memory.errands), cloned(memory.trouble)
	if b.Status.ObservedGeneration != g.Generation {
		b.Status.ObservedGeneration, b.Status.Refusals, b.Memory.Unsized = g.Generation, nil, false
		meta.RemoveStatusCondition(&b.Status.Conditions, v1alpha1.ConditionFullSpeed)
		clear(b.Memory.trouble)
		for id, e := range b.Memory.errands {
			e.notBefore, e.trouble = time.Time{}, ""
			b.Memory.errands[id] = e
		}
	}
	b.listZones()
	return b
}

func cloned[K comparable, V any](m map[K]V) map[K]V {
	clone := make(map[K]V, len(m))
	maps.Copy(clone, m)
	return clone
}

// passed reports whether the time has come. If it has not, the book is due then.
func (b *Book) passed(at time.Time) bool {
	if !b.now.Before(at) {
		return true
	}
	if b.Due.IsZero() || at.Before(b.Due) {
		b.Due = at
	}
	return false
}

func (b *Book) say(reason v1alpha1.EventReason, format string, args ...any) {
	b.Events = append(b.Events, demand.Sentence{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (b *Book) tally(outcome metrics.Outcome, r *v1alpha1.Request, why string) {
	tally := Tally{Outcome: outcome, ID: r.ID, Zone: r.Zone, Why: why}
	if outcome == metrics.Delivered {
		tally.Took = b.now.Sub(r.OrderedAt.Time)
	}
	b.Tallies = append(b.Tallies, tally)
}

func (b *Book) zoneOf(node *v1.Node) string { return b.model.View.Keys.Of(node) }

func (b *Book) listZones() {
	zones := make([]v1alpha1.ZoneStatus, len(b.Group.Spec.Zones))
	for i, name := range b.Group.Spec.Zones {
		zones[i] = v1alpha1.ZoneStatus{Name: name, State: v1alpha1.ZoneAvailable}
		if known := b.Status.Zone(name); known != nil {
			zones[i] = *known
		}
	}
	b.Status.Zones = zones
}
