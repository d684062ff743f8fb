package upstream

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/upstream/queuefilter"
)

// FilterQueue puts the stock queue behind the queue filter. Call it before OnLeading.
func FilterQueue(ctx context.Context, sched *kube.Scheduler) error {
	filtered, err := queuefilter.New(ctx, sched.SchedulingQueue, sched.Profiles)
	if err != nil {
		return err
	}
	sched.SchedulingQueue, sched.NextEntity = filtered, filtered.Pop
	return nil
}

// OnLeading calls start once, when the replica has become the leader and its informers have synced. kube-scheduler has
// no hook for that moment, so OnLeading uses the first time that the scheduler asks the queue for a pod.
func OnLeading(sched *kube.Scheduler, start func()) {
	once, next := sync.OnceFunc(start), sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		once()
		return next(logger)
	}
}

// Activator returns a function that has the scheduler try the pods at once.
func Activator(logger klog.Logger, queue fwk.PodActivator) func(...*v1.Pod) {
	return func(pods ...*v1.Pod) {
		byName := make(map[string]*v1.Pod, len(pods))
		for _, pod := range pods {
			byName[cluster.Key(pod.Namespace, pod.Name)] = pod
		}
		if len(byName) > 0 {
			queue.Activate(logger, byName)
		}
	}
}
