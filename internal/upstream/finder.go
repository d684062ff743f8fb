package upstream

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// finder filters a shortlist until enough of its nodes have passed. The scheduler would do that too, but only after it
// had looked up every name, and it usually needs a tenth of a large zone. Only the scheduling loop may use a finder.
type finder struct {
	// names is kept for its memory.
	names []string
}

// A query asks for so many feasible nodes for the pod.
type query struct {
	state  fwk.CycleState
	pod    *v1.Pod
	enough int
	// The nodes must be in both sets. within may be nil.
	among, within sets.Set[string]
}

// findings are the nodes that were filtered.
type findings struct {
	feasible sets.Set[string]
	rejected []rejection
}

type rejection struct {
	node   string
	status *fwk.Status
}

// find tries the nodes in a map's order, which starts at random, as the scheduler does with a PreFilterResult.
func (f *finder) find(ctx context.Context, profile framework.Framework, q query) (*findings, error) {
	start, snapshot := time.Now(), profile.SnapshotSharedLister().NodeInfos()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	f.names = slices.AppendSeq(f.names[:0], maps.Keys(q.among))

	var mu sync.Mutex
	var failure *fwk.Status
	found := &findings{feasible: make(sets.Set[string], min(q.enough, len(q.among)))}
	profile.Parallelizer().Until(ctx, len(f.names), func(i int) {
		if q.within != nil && !q.within.Has(f.names[i]) {
			return
		}
		info, err := snapshot.Get(f.names[i])
		if err != nil {
			return // The node is gone, or newer than the snapshot.
		}
		status := profile.RunFilterPluginsWithNominatedPods(ctx, q.state, q.pod, info)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case len(found.feasible) == q.enough || failure != nil:
			// A filter may have failed only because the search was stopped.
		case status.Code() == fwk.Error:
			failure = status
			stop()
		case !status.IsSuccess():
			found.rejected = append(found.rejected, rejection{f.names[i], status})
		case len(found.feasible.Insert(f.names[i])) == q.enough:
			stop()
		}
	}, metrics.Filter)
	metrics.FrameworkExtensionPointDuration.WithLabelValues(metrics.Filter, failure.Code().String(), profile.ProfileName()).Observe(metrics.SinceInSeconds(start))
	return found, failure.AsError()
}
