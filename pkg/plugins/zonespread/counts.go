package zonespread

import (
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/rules/spread"
)

// counts is the plugin's spread.Cache, and how far it has followed the scheduler's snapshot.
type counts struct {
	cache *spread.Cache
	// generation is the newest of a NodeInfo so far. The scheduler numbers the changes of all nodes from one counter.
	generation int64
}

// counter returns a Counter for the current scheduling cycle. The cache learns of newly assumed pods from the nodes
// that have changed, so it also sees those of profiles that lack this plugin.
func (pl *plugin) counter() (*spread.Counter, error) {
	nodes, err := pl.handle.SnapshotSharedLister().NodeInfos().List()
	if err != nil {
		return nil, err
	}
	c := &pl.counts
	if c.cache == nil {
		c.cache = spread.NewCache(pl.shared.View)
	}
	seen := c.generation
	for _, info := range nodes {
		if generation := info.GetGeneration(); generation > seen {
			c.generation = max(c.generation, generation)
			c.cache.NodeChanged(info.Node().Name, podsOf(info))
		}
	}
	return c.cache.Counter(), nil
}

// podsOn returns the pods that the scheduler's snapshot has on the node.
func (pl *plugin) podsOn(node string) []*v1.Pod {
	info, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(node)
	if err != nil {
		return nil // The node is newer than the snapshot.
	}
	return slices.Collect(podsOf(info))
}

func podsOf(info fwk.NodeInfo) iter.Seq[*v1.Pod] {
	return func(yield func(*v1.Pod) bool) {
		for _, pod := range info.GetPods() {
			if !yield(pod.GetPod()) {
				return
			}
		}
	}
}
