package podstatus

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
)

func newQueue() workqueue.TypedRateLimitingInterface[types.NamespacedName] {
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[types.NamespacedName]{
		Name: "zonewise_pods", Queue: &turns{names: map[string][]string{}},
	})
	return workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](50*time.Millisecond, 10*time.Second),
		workqueue.TypedRateLimitingQueueConfig[types.NamespacedName]{
			DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[types.NamespacedName]{Queue: fair}),
		})
}

// turns is a queue in which namespaces take turns, so that a flood of pods in one does not delay the condition of a pod
// in another.
type turns struct {
	namespaces []string
	names      map[string][]string
	length     int
}

func (*turns) Touch(types.NamespacedName) {}

func (t *turns) Len() int { return t.length }

func (t *turns) Push(pod types.NamespacedName) {
	if len(t.names[pod.Namespace]) == 0 {
		t.namespaces = append(t.namespaces, pod.Namespace)
	}
	t.names[pod.Namespace] = append(t.names[pod.Namespace], pod.Name)
	t.length++
}

func (t *turns) Pop() types.NamespacedName {
	namespace := t.namespaces[0]
	names := t.names[namespace]
	if t.namespaces = t.namespaces[1:]; len(names) > 1 {
		t.namespaces, t.names[namespace] = append(t.namespaces, namespace), names[1:]
	} else {
		delete(t.names, namespace)
	}
	t.length--
	return types.NamespacedName{Namespace: namespace, Name: names[0]}
}
