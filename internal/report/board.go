// Package report writes what a waiting pod shows: its PodScheduled condition,
// its annotations and its events. It is their only writer, works off the
// scheduling loop, and writes only what has changed. It imports the API, cluster, demand and zones.
package report

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Attempt is what the scheduler has found of a pod, in this process.
type Attempt struct {
	// Count is the number of failed attempts.
	Count int
	// Condition is the one that stock would have written after the last. It is nil if the board is not to write one.
	Condition *v1.PodCondition
	// Erred is set if the last ended in an error, such as a failed binding, and not in a refusal.
	Erred bool
	// Nominated is the node that preemption has nominated the pod for, which its status may not show yet.
	Nominated string
}

// Verdict is what the controller has found of a pod.
type Verdict struct {
	Needed []string
	Reason v1alpha1.NeededReason
	// Covered turns the reason Unschedulable into WaitingForNode.
	Covered   bool
	Sentences []demand.Sentence
	// EventsOnly is set for another scheduler's pod, whose condition and annotations are not ours.
	EventsOnly bool
}

func (v *Verdict) equal(other *Verdict) bool {
	return other != nil && v.Covered == other.Covered && v.Reason == other.Reason &&
		slices.Equal(v.Needed, other.Needed) && slices.Equal(v.Sentences, other.Sentences)
}

func (v *Verdict) need() string {
	if v == nil || len(v.Needed) == 0 {
		return ""
	}
	return fmt.Sprintf("needs a node in %.200s", zones.Only(v.Needed...))
}

// Board joins attempts with verdicts. A pod's first condition waits for its
// first verdict, so a pod that gets a request is never Unschedulable in between.
type Board struct {
	view   *cluster.View
	client kubernetes.Interface
	queue  workqueue.TypedRateLimitingInterface[types.NamespacedName]
	// notices are events about other objects than pods.
	notices chan notice

	mu      sync.Mutex
	entries map[types.UID]*entry
}

type entry struct {
	attempt Attempt
	verdict *Verdict
	// wroteOver is a version of the pod that a write has replaced, and that the view may still show.
	wroteOver string
	told      map[v1alpha1.EventReason]*telling
}

// NewBoard returns a Board that writes nothing until Run.
func NewBoard(view *cluster.View, client kubernetes.Interface) *Board {
	return &Board{view: view, client: client, queue: newQueue(), notices: make(chan notice, maxNotices), entries: map[types.UID]*entry{}}
}

func (b *Board) entryOf(uid types.UID) *entry {
	if b.entries[uid] == nil {
		b.entries[uid] = &entry{told: map[v1alpha1.EventReason]*telling{}}
	}
	return b.entries[uid]
}

func (b *Board) enqueue(pod *v1.Pod) {
	b.queue.Add(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
}

// Failed records a failed attempt, and sets its Count.
func (b *Board) Failed(pod *v1.Pod, attempt Attempt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// The pod may have gone while it was tried, and then no event would come to remove its entry.
	if now := b.view.Pods.Get(cluster.Key(pod.Namespace, pod.Name)); now == nil || now.UID != pod.UID || now.Spec.NodeName != "" {
		return
	}
	e := b.entryOf(pod.UID)
	if condition, need := attempt.Condition, e.verdict.need(); condition != nil && need != "" {
		// A first attempt's message cannot have ZoneDemand's clause. Were it kept, every pod would be written again at its second.
		condition.Message = strings.TrimRight(strings.TrimSuffix(strings.Replace(condition.Message, need+", ", "", 1), need), ", ")
	}
	attempt.Count = e.attempt.Count + 1
	e.attempt = attempt
	if e.verdict != nil {
		b.enqueue(pod)
	}
}

// Publish records the pod's verdict.
func (b *Board) Publish(pod *v1.Pod, verdict *Verdict) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := b.view.Pods.Get(cluster.Key(pod.Namespace, pod.Name)); now == nil || now.UID != pod.UID || now.Spec.NodeName != "" {
		return
	}
	if e := b.entryOf(pod.UID); !verdict.equal(e.verdict) {
		e.verdict = verdict
		b.enqueue(pod)
	}
}

// Changed takes a change to a pod. The pod is ours if a profile with ZoneDemand schedules it.
func (b *Board) Changed(before, after *v1.Pod, ours bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if before != nil && (after == nil || after.UID != before.UID || after.Spec.NodeName != "") {
		delete(b.entries, before.UID)
	}
	// A preemptor of higher priority takes a nomination away through the API.
	if after != nil && before != nil && before.Status.NominatedNodeName != "" && after.Status.NominatedNodeName == "" && b.entries[after.UID] != nil {
		b.entries[after.UID].attempt.Nominated = ""
	}
	if after != nil && ours && (b.entries[after.UID] != nil || after.Spec.NodeName != "" && annotationsFor(after, &Verdict{}) != nil) {
		b.enqueue(after)
	}
}

// Of returns what is known of the pod. The verdict is nil until the first is published.
func (b *Board) Of(pod *v1.Pod) (Attempt, *Verdict) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[pod.UID]; e != nil {
		return e.attempt, e.verdict
	}
	return Attempt{}, nil
}

// NeedOf returns a clause that names the zones of the pod's last verdict, or "".
func (b *Board) NeedOf(pod *v1.Pod) string {
	_, verdict := b.Of(pod)
	return verdict.need()
}
