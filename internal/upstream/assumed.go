package upstream

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"zonewise.dev/zonewise/internal/cluster"
)

// AssumedInCache reads the pods that the scheduler has assumed from its cache.
func AssumedInCache(sched *kube.Scheduler) cluster.Assumed {
	return func(pod *v1.Pod) string {
		// GetPod builds an error for a pod that is not in the cache. That is the common case, so the cheaper
		// IsAssumedPod goes first.
		if assumed, _ := sched.Cache.IsAssumedPod(pod); !assumed {
			return ""
		}
		if cached, err := sched.Cache.GetPod(pod); err == nil {
			return cached.Spec.NodeName
		}
		return ""
	}
}

// ReportAssumptions has the scheduler tell the view when it assumes or forgets a pod, of whichever profile.
func ReportAssumptions(sched *kube.Scheduler, view *cluster.View) {
	sched.Cache = reportingCache{sched.Cache, view}
}

type reportingCache struct {
	cache.Cache
	view *cluster.View
}

func (c reportingCache) AssumePod(logger klog.Logger, pod *v1.Pod) error {
	defer c.view.AssumptionChanged(pod)
	return c.Cache.AssumePod(logger, pod)
}

func (c reportingCache) ForgetPod(logger klog.Logger, pod *v1.Pod) error {
	defer c.view.AssumptionChanged(pod)
	return c.Cache.ForgetPod(logger, pod)
}

func (c reportingCache) RemoveAssumedPod(logger klog.Logger, pod *v1.Pod) error {
	defer c.view.AssumptionChanged(pod)
	return c.Cache.RemoveAssumedPod(logger, pod)
}

// SnapshotIndex finds assumed pods in the scheduler's snapshot. The plugins use it in another project's scheduler,
// where they cannot reach the cache. It is as of the last scheduling cycle, and is safe for concurrent use. The zero
// value is empty.
type SnapshotIndex struct {
	mu     sync.RWMutex
	nodes  map[string]indexedNode
	nodeOf map[types.UID]string
}

type indexedNode struct {
	generation int64
	// assumed are its pods that the API did not show as bound.
	assumed []*v1.Pod
}

// Update reads the nodes that have changed since the last call, and tells the view of their assumed pods. Only a scheduling cycle may call it.
func (x *SnapshotIndex) Update(snapshot []fwk.NodeInfo, view *cluster.View) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.nodes == nil {
		x.nodes, x.nodeOf = map[string]indexedNode{}, map[types.UID]string{}
	}
	for _, info := range snapshot {
		name := info.Node().Name
		if x.nodes[name].generation == info.GetGeneration() {
			continue
		}
		x.forget(name, view)
		now := indexedNode{generation: info.GetGeneration()}
		for _, p := range info.GetPods() {
			if pod := p.GetPod(); view.IsUnbound(pod) {
				x.nodeOf[pod.UID], now.assumed = name, append(now.assumed, pod)
				view.AssumptionChanged(pod)
			}
		}
		x.nodes[name] = now
	}
	if len(x.nodes) > len(snapshot) {
		gone := sets.KeySet(x.nodes)
		for _, info := range snapshot {
			gone.Delete(info.Node().Name)
		}
		for name := range gone {
			x.forget(name, view)
		}
	}
}

func (x *SnapshotIndex) forget(node string, view *cluster.View) {
	for _, pod := range x.nodes[node].assumed {
		if x.nodeOf[pod.UID] == node {
			delete(x.nodeOf, pod.UID)
			view.AssumptionChanged(pod)
		}
	}
	delete(x.nodes, node)
}

// NodeOf implements cluster.Assumed.
func (x *SnapshotIndex) NodeOf(pod *v1.Pod) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.nodeOf[pod.UID]
}
