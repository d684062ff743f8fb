// Package podstatus writes what users and autoscalers see on a waiting pod: its PodScheduled condition, and zonewise's
// annotations and events. It is their only writer. It runs outside the scheduling loop, and writes only what has
// changed.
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

// VerdictsLast is how long verdicts stay valid after the controller last confirmed them. After that, every waiting pod
// gets the reason Unschedulable, as under the stock scheduler.
const VerdictsLast = time.Minute

// Verdict is what the controller wants a waiting pod to show.
type Verdict struct {
	// Needed and Reason are the values of the needed-zones and needed-reason annotations.
	Needed []string
	Reason v1alpha1.NeededReason
	// Covered hides the pod from autoscalers, by giving its condition the reason WaitingForNode instead of
	// Unschedulable.
	Covered bool
	// WaitsForVolume hides it too, with the reason WaitingForVolume.
	WaitsForVolume bool
	Sentences      []demand.Sentence
	// EventsOnly is set for another scheduler's pod, whose condition and annotations are not ours.
	EventsOnly bool
}

func (v *Verdict) equal(other *Verdict) bool {
	return other != nil && v.Covered == other.Covered && v.WaitsForVolume == other.WaitsForVolume && v.Reason == other.Reason &&
		slices.Equal(v.Needed, other.Needed) && slices.Equal(v.Sentences, other.Sentences)
}

// Writer combines the scheduler's failed attempts with the controller's verdicts, and writes the result to the pods.
//
// It writes a pod's first condition only once the pod has a verdict. So a pod that gets a request is never briefly
// Unschedulable, which an autoscaler could act on. If the controller stalls for VerdictsLast, the Writer makes every
// waiting pod Unschedulable, so that autoscalers work as under the stock scheduler.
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
	// confirmed is when the controller last finished a round. expired is set once VerdictsLast has passed since then.
	confirmed time.Time
	expired   bool
}

type entry struct {
	verdict *Verdict
	// wroteOver is the resourceVersion that our last patch replaced. The informer may still show that version.
	wroteOver string
	told      map[v1alpha1.EventReason]*sentEvent
}

// NewWriter returns a Writer that writes nothing until Run.
func NewWriter(view *cluster.View, client kubernetes.Interface, attempts *pending.Store, clock clock.Clock) *Writer {
	return &Writer{
		view: view, client: client, attempts: attempts, clock: clock,
		queue: newQueue(), notices: make(chan notice, maxNotices), entries: map[types.UID]*entry{},
	}
}

// entryOf returns the pod's entry, which it creates if needed. It creates none for a pod that no longer waits, since no
// later pod event would remove it. The caller must hold mu.
func (w *Writer) entryOf(pod *v1.Pod) *entry {
	if w.entries[pod.UID] == nil && w.view.IsUnbound(pod) {
		w.entries[pod.UID] = &entry{told: map[v1alpha1.EventReason]*sentEvent{}}
	}
	return w.entries[pod.UID]
}

func (w *Writer) enqueue(pod *v1.Pod) {
	w.queue.Add(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
}

// Attempted tells the Writer that the scheduler has failed to place the pod again, so that its condition may need
// writing.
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

// Confirm tells the Writer that the controller has finished a round, so that all published verdicts are current.
func (w *Writer) Confirm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.confirmed = w.clock.Now()
	w.setExpired(false)
}

// Silence returns the time since the last Confirm. It is 0 before Run.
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

// expire makes the waiting pods visible to autoscalers whenever the controller has not called Confirm for VerdictsLast.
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

// Watch keeps the Writer and its attempts current as pods change. The function isOurs reports whether the Writer may
// write a pod's annotations.
func (w *Writer) Watch(live *cluster.Live, isOurs func(*v1.Pod) bool) error {
	return live.OnEach(cluster.Pod, func(before, after metav1.Object) {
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
		// Send the pod's events on a later turn, so that in a flood of pods each gets its condition first.
		w.queue.Add(name)
	} else if err == nil {
		err = w.tell(ctx, pod)
	}
	switch {
	case err == nil, apierrors.IsNotFound(err):
		w.queue.Forget(name)
		return true
	case !apierrors.IsConflict(err) && ctx.Err() == nil:
		klog.FromContext(ctx).Error(err, "Could not write the condition, annotations or events of a waiting pod; retrying", "pod", klog.KObj(pod))
	}
	w.queue.AddRateLimited(name)
	return true
}
