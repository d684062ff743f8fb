// Package podstatus writes what a waiting pod shows: its PodScheduled condition,
// its annotations and its events. It is their only writer, works off the scheduling
// loop, and writes only what has changed. It imports the API, cluster, demand and pending.
package podstatus

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// VerdictsLast is how long verdicts hold after the controller has last confirmed them. Then every waiting pod gets stock's condition.
const VerdictsLast = time.Minute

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

// Writer joins the scheduler's attempts with the controller's verdicts.
//
// A pod's first condition waits for its first verdict, so a pod that gets a request is never Unschedulable in between.
// But the Writer does not depend on the controller: while that gives no verdicts, autoscalers see every pod, as under stock.
type Writer struct {
	view     *cluster.View
	client   kubernetes.Interface
	attempts *pending.Store
	clock    clock.Clock
	queue    workqueue.TypedRateLimitingInterface[types.NamespacedName]
	// notices are events about other objects than pods.
	notices chan notice

	mu      sync.Mutex
	entries map[types.UID]*entry
	// confirmed is when the controller last finished a round, and expired is set once that is VerdictsLast ago.
	confirmed time.Time
	expired   bool
}

type entry struct {
	verdict *Verdict
	// wroteOver is a version of the pod that a write has replaced, and that the view may still show.
	wroteOver string
	told      map[v1alpha1.EventReason]*telling
}

// NewWriter returns a Writer that writes nothing until Run.
func NewWriter(view *cluster.View, client kubernetes.Interface, attempts *pending.Store, clock clock.Clock) *Writer {
	return &Writer{
		view: view, client: client, attempts: attempts, clock: clock,
		queue: newQueue(), notices: make(chan notice, maxNotices), entries: map[types.UID]*entry{},
	}
}

// entryOf returns nil for a pod that no longer waits, since no change would come to remove its entry.
func (w *Writer) entryOf(pod *v1.Pod) *entry {
	if w.entries[pod.UID] == nil && w.view.IsUnbound(pod) {
		w.entries[pod.UID] = &entry{told: map[v1alpha1.EventReason]*telling{}}
	}
	return w.entries[pod.UID]
}

func (w *Writer) enqueue(pod *v1.Pod) {
	w.queue.Add(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
}

// Attempted says that the pod has a new attempt, whose condition is the Writer's to write.
func (w *Writer) Attempted(pod *v1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.entryOf(pod); e != nil && (e.verdict != nil || w.expired) {
		w.enqueue(pod)
	}
}

// Publish records the pod's verdict.
func (w *Writer) Publish(pod *v1.Pod, verdict *Verdict) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.entryOf(pod); e != nil && !verdict.equal(e.verdict) {
		e.verdict = verdict
		w.enqueue(pod)
	}
}

// Confirm says that every waiting pod has its verdict, and that these are current.
func (w *Writer) Confirm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.confirmed = w.clock.Now()
	w.setExpired(false)
}

// Silence returns how long the controller has confirmed no verdicts. It is 0 before Run.
func (w *Writer) Silence() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.confirmed.IsZero() {
		return 0
	}
	return w.clock.Since(w.confirmed)
}

func (w *Writer) setExpired(expired bool) {
	if w.expired == expired {
		return
	}
	w.expired = expired
	for _, pod := range w.view.UnboundPods() {
		if w.entries[pod.UID] != nil {
			w.enqueue(pod)
		}
	}
}

// expire has the pods shown to autoscalers whenever the controller has been silent for VerdictsLast.
func (w *Writer) expire(ctx context.Context) {
	for {
		w.mu.Lock()
		left := VerdictsLast - w.clock.Since(w.confirmed)
		if left <= 0 {
			klog.FromContext(ctx).Error(nil, "The scale-up controller has finished no round; showing all waiting pods to autoscalers", "since", w.confirmed)
			w.setExpired(true)
			left = VerdictsLast
		}
		w.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-w.clock.After(left):
		}
	}
}

// Watch keeps the Writer and its attempts current as pods change. A pod is ours if the Writer may write its annotations.
func (w *Writer) Watch(live *cluster.Live, isOurs func(*v1.Pod) bool) error {
	return live.OnChange(cluster.Pod, func(before, after metav1.Object) {
		was, _ := before.(*v1.Pod)
		is, _ := after.(*v1.Pod)
		w.attempts.Changed(was, is)
		w.changed(was, is, is != nil && isOurs(is))
	})
}

func (w *Writer) changed(before, after *v1.Pod, ours bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if before != nil && (after == nil || after.UID != before.UID || after.Spec.NodeName != "") {
		delete(w.entries, before.UID)
	}
	if ours && (w.entries[after.UID] != nil || after.Spec.NodeName != "" && annotationsFor(after, &Verdict{}) != nil) {
		w.enqueue(after)
	}
}

const workers = 4

// Run writes until the context ends. Only the leader may call it.
func (w *Writer) Run(ctx context.Context) {
	w.Confirm()
	context.AfterFunc(ctx, w.queue.ShutDown)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for w.work(ctx) {
			}
		})
	}
	wg.Go(func() { w.announce(ctx) })
	wg.Go(func() { w.expire(ctx) })
	wg.Wait()
}

func (w *Writer) work(ctx context.Context) bool {
	name, stopped := w.queue.Get()
	if stopped {
		return false
	}
	defer w.queue.Done(name)
	pod := w.view.Pods.Get(name.String())
	if pod == nil {
		w.queue.Forget(name)
		return true
	}
	wrote, err := w.patch(ctx, pod)
	if wrote {
		// Its events wait their turn, so that in a flood every pod first gets a reason.
		w.queue.Add(name)
	} else if err == nil {
		err = w.tell(ctx, pod)
	}
	switch {
	case err == nil, apierrors.IsNotFound(err):
		w.queue.Forget(name)
		return true
	case !apierrors.IsConflict(err) && ctx.Err() == nil:
		klog.FromContext(ctx).Error(err, "Could not report on a waiting pod; retrying", "pod", klog.KObj(pod))
	}
	w.queue.AddRateLimited(name)
	return true
}
