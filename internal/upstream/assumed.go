package upstream

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	kube "k8s.io/kubernetes/pkg/scheduler"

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
	assumed []types.UID
}

// Update reads the nodes that have changed since the last call. Only a scheduling cycle may call it.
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
		x.forget(name)
		now := indexedNode{generation: info.GetGeneration()}
		for _, p := range info.GetPods() {
			if pod := p.GetPod(); view.IsUnbound(pod) {
				x.nodeOf[pod.UID], now.assumed = name, append(now.assumed, pod.UID)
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
			x.forget(name)
		}
	}
}

func (x *SnapshotIndex) forget(node string) {
	for _, pod := range x.nodes[node].assumed {
		if x.nodeOf[pod] == node {
			delete(x.nodeOf, pod)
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
