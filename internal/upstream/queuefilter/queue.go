// Package queuefilter keeps thousands of waiting pods from slowing the others down.
//
// At each event, such as another pod's binding, the stock queue visits every refused pod, works out
// which hints apply to it, and holds its lock meanwhile. The filter keeps together the pods that the
// same plugins refused, and passes an event on only if it would wake one. It decides nothing by
// itself, and imports nothing from this module.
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

// Queue is a stock queue behind the filter. It is not for pod groups, whose members wake together.
type Queue struct {
	queue.SchedulingQueue
	profiles map[string]*profile
	// gateEvents always pass. They are those of the PreEnqueue plugins, which hold a pod with no attempt, so that the filter never learns of it.
	gateEvents []fwk.ClusterEvent

	// mu is taken before the stock queue's lock.
	mu sync.Mutex
	// refused has the rejectorGroup of each pod whose last attempt some plugins refused.
	// It goes by name, as the stock queue does: there a pod replaces an earlier one of its name, with no Delete.
	refused map[types.NamespacedName]*rejectorGroup
	// last ends the list of the events that did not pass. inFlight has, for each pod in an attempt,
	// where the list ended when that began. What no attempt can reach is garbage.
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

// Add forgets an earlier pod of the same name.
func (q *Queue) Add(ctx context.Context, pod *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forget(pod)
	q.SchedulingQueue.Add(ctx, pod)
}

// Pop begins an attempt.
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

// Done ends an attempt.
func (q *Queue) Done(pod types.UID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.inFlight, pod)
	q.SchedulingQueue.Done(pod)
}

// AddUnschedulablePodIfNotPresent ends an attempt that failed, and notes who refused the pod. After an error no plugin did, and the pod waits only for its backoff.
func (q *Queue) AddUnschedulablePodIfNotPresent(logger klog.Logger, info *framework.QueuedPodInfo, cycle int64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	pod := info.Pod
	var c *rejectorGroup
	if plugins := info.UnschedulablePlugins.Union(info.PendingPlugins); len(plugins) > 0 {
		c = q.profiles[pod.Spec.SchedulerName].groupOf(plugins)
		q.catchUp(logger, pod, c)
	}
	delete(q.inFlight, pod.UID)
	err := q.SchedulingQueue.AddUnschedulablePodIfNotPresent(logger, info, cycle)
	if err == nil && c != nil {
		q.forget(pod)
		q.refused[nameOf(pod)] = c
		c.put(pod)
	}
	return err
}

// catchUp passes on the first event of the pod's attempt that wakes it. The stock queue keeps that for the pods in flight.
func (q *Queue) catchUp(logger klog.Logger, pod *v1.Pod, c *rejectorGroup) {
	for w := q.inFlight[pod.UID]; w != nil && w.next != nil; w = w.next {
		if missed := w.next.change; c.wakes(logger, missed, pod) {
			q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, missed.event, missed.before, missed.after, func(*v1.Pod) bool { return false })
			return
		}
	}
}

// Update keeps a refused pod current.
func (q *Queue) Update(ctx context.Context, before, after *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c := q.refused[nameOf(after)]; c != nil {
		c.put(after)
	}
	q.SchedulingQueue.Update(ctx, before, after)
}

// Delete forgets a pod that has gone, or got a node.
func (q *Queue) Delete(logger klog.Logger, pod *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forget(pod)
	q.SchedulingQueue.Delete(logger, pod)
}

func (q *Queue) forget(pod *v1.Pod) {
	if c := q.refused[nameOf(pod)]; c != nil {
		c.drop(nameOf(pod))
		delete(q.refused, nameOf(pod))
	}
}

func nameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// MoveAllToActiveOrBackoffQueue passes the event on, for the pods that it may wake. The objects' type is the stock queue's.
func (q *Queue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, before, after any, check queue.PreEnqueueCheck) {
	if framework.ClusterEventIsWildCard(event) {
		q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, before, after, check)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now, woken := change{event, before, after}, sets.New[types.NamespacedName]()
	for _, p := range q.profiles {
		for _, c := range p.rejectorGroups {
			c.addWoken(logger, now, woken)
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
