// Package queuefilter keeps thousands of unschedulable pods from slowing down the scheduling of others.
//
// At each cluster event, such as another pod's binding, the stock scheduling queue visits every unschedulable pod and
// works out which queueing hints apply to it, all under its lock. The filter groups the pods by the plugins that
// rejected them, and passes an event on only if it would wake one of them, that is, have it tried again. The plugins'
// own hints still make that decision.
//
// Upstream's PreQueueingHintFn has the same aim, but is alpha, and off by default.
package queuefilter

import (
	"context"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Queue wraps the stock scheduling queue with the filter. It does not support PodGroups, whose pods are requeued
// together.
type Queue struct {
	queue.SchedulingQueue
	profiles map[string]*profile
	// gateEvents are the events of the PreEnqueue plugins, and are always passed on. Those plugins block a pod before
	// any scheduling attempt, so the filter does not know which pods wait for them.
	gateEvents []fwk.ClusterEvent

	// mu is taken before the stock queue's lock.
	mu sync.Mutex
	// refused has the rejectorGroup of each pod that was rejected in its last attempt. Like the stock queue it is
	// keyed by name and not by UID, because a recreated pod can replace the old one there without a call of Delete.
	refused map[types.NamespacedName]*rejectorGroup
	// last is the tail of a linked list of the events that were not passed on. inFlight has, for each pod in a
	// scheduling attempt, the tail as it was when the attempt began, so that catchUp can find the events since.
	// Nothing points to the head, so entries that no attempt needs are garbage collected.
	last     *withheld
	inFlight map[types.UID]*withheld
}

type withheld struct {
	change
	next *withheld
}

// New wraps the queue, which must have been made for these profiles.
func New[P Profile](ctx context.Context, stock queue.SchedulingQueue, profiles map[string]P) (*Queue, error) {
	q := &Queue{
		SchedulingQueue: stock, profiles: map[string]*profile{},
		refused: map[types.NamespacedName]*rejectorGroup{}, last: &withheld{}, inFlight: map[types.UID]*withheld{},
	}
	for name, plugins := range profiles {
		p, err := newProfile(ctx, plugins)
		if err != nil {
			return nil, err
		}
		q.profiles[name] = p
		for gate := range p.gates {
			for _, hint := range p.plugins[gate].hints {
				q.gateEvents = append(q.gateEvents, hint.Event)
			}
		}
	}
	return q, nil
}

// Add adds a pod to the stock queue, and forgets any earlier pod of the same name.
func (q *Queue) Add(ctx context.Context, pod *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forget(pod)
	q.SchedulingQueue.Add(ctx, pod)
}

// Pop returns the next pod to schedule, and notes that its attempt has begun.
func (q *Queue) Pop(logger klog.Logger) (framework.QueuedEntityInfo, error) {
	entity, err := q.SchedulingQueue.Pop(logger)
	if info, ok := entity.(*framework.QueuedPodInfo); ok && info != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.forget(info.Pod)
		q.inFlight[info.Pod.UID] = q.last
	}
	return entity, err
}

// Done notes that the pod's scheduling attempt is over.
func (q *Queue) Done(pod types.UID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.inFlight, pod)
	q.SchedulingQueue.Done(pod)
}

// AddUnschedulablePodIfNotPresent requeues a pod after a failed attempt, and notes which plugins rejected it. If the
// attempt ended in an error there are none, and the pod waits only for its backoff.
func (q *Queue) AddUnschedulablePodIfNotPresent(logger klog.Logger, info *framework.QueuedPodInfo, cycle int64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	pod := info.Pod
	var g *rejectorGroup
	if plugins := info.UnschedulablePlugins.Union(info.PendingPlugins); len(plugins) > 0 {
		g = q.profiles[pod.Spec.SchedulerName].groupOf(plugins)
		q.catchUp(logger, pod, g)
	}
	delete(q.inFlight, pod.UID)
	err := q.SchedulingQueue.AddUnschedulablePodIfNotPresent(logger, info, cycle)
	if err == nil && g != nil {
		q.forget(pod)
		q.refused[nameOf(pod)] = g
		g.put(pod)
	}
	return err
}

// catchUp looks among the events that were withheld during the pod's attempt for one that would wake it, and passes
// that on. The stock queue records it for the pods in flight, and applies it when this one is requeued.
func (q *Queue) catchUp(logger klog.Logger, pod *v1.Pod, g *rejectorGroup) {
	for w := q.inFlight[pod.UID]; w != nil && w.next != nil; w = w.next {
		if missed := w.next.change; g.wakes(logger, missed, pod) {
			q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, missed.event, missed.before, missed.after, func(*v1.Pod) bool { return false })
			return
		}
	}
}

// Update passes a pod's update on, and refreshes the filter's copy if the pod was rejected.
func (q *Queue) Update(ctx context.Context, before, after *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if g := q.refused[nameOf(after)]; g != nil {
		g.put(after)
	}
	q.SchedulingQueue.Update(ctx, before, after)
}

// Delete removes a pod that was deleted or bound.
func (q *Queue) Delete(logger klog.Logger, pod *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forget(pod)
	q.SchedulingQueue.Delete(logger, pod)
}

func (q *Queue) forget(pod *v1.Pod) {
	if g := q.refused[nameOf(pod)]; g != nil {
		g.drop(nameOf(pod))
		delete(q.refused, nameOf(pod))
	}
}

func nameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// MoveAllToActiveOrBackoffQueue passes the event to the stock queue, for only those pods that it may wake. If there
// are none, it withholds the event.
func (q *Queue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, before, after any, check queue.PreEnqueueCheck) {
	if framework.ClusterEventIsWildCard(event) {
		q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, before, after, check)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now, woken := change{event, before, after}, sets.New[types.NamespacedName]()
	for _, p := range q.profiles {
		for _, g := range p.rejectorGroups {
			g.addWoken(logger, now, woken)
		}
	}
	if len(woken) == 0 && !slices.ContainsFunc(q.gateEvents, func(e fwk.ClusterEvent) bool { return framework.MatchClusterEvents(e, event) }) {
		q.last.next = &withheld{change: now}
		q.last = q.last.next
		return
	}
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, before, after, func(pod *v1.Pod) bool {
		return (q.refused[nameOf(pod)] == nil || woken.Has(nameOf(pod))) && (check == nil || check(pod))
	})
}
