package attachlimit

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/volumes"
)

func (pl *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return pl }

// AddPod gives a victim back, or adds a nominated pod.
//
// A nominated pod is bound only after its victims' disks have detached, so
// counting both would make the next preemptor evict twice. The framework also
// filters without nominated pods, and the attachments count then.
func (*plugin) AddPod(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, other fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	s, status := readChanged(cycle)
	if status != nil {
		return status
	}
	if pod := other.GetPod(); s.victims[pod.UID] != nil {
		delete(s.victims, pod.UID)
	} else if volumes.Any(pod) {
		s.settled = true
	}
	return nil
}

func (*plugin) RemovePod(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, victim fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	s, status := readChanged(cycle)
	if status == nil {
		s.victims[victim.GetPod().UID] = victim.GetPod()
	}
	return status
}

func readChanged(cycle fwk.CycleState) (*state, *fwk.Status) {
	s, status := readState(cycle)
	if status == nil && s.victims == nil {
		s.victims = map[types.UID]*v1.Pod{}
	}
	return s, status
}

// PostFilter stops preemption from evicting again for a pod that only waits
// for its victim's disk to detach. With no result, the nomination stays.
func (pl *plugin) PostFilter(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	s, status := readState(cycle)
	if status != nil {
		return nil, fwk.NewStatus(fwk.Unschedulable) // PreFilter skipped the pod, or was not reached.
	}
	for kind := range s.found.kinds {
		metrics.LimitRefusals.WithLabelValues(string(kind)).Inc()
	}
	for _, name := range sets.List(s.found.lingering) {
		// The queue knows of a nomination before the pod's status shows it.
		if !slices.ContainsFunc(pl.handle.NominatedPodsForNode(name), func(p fwk.PodInfo) bool { return p.GetPod().UID == pod.UID }) {
			continue
		}
		info, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(name)
		if err != nil {
			return nil, fwk.AsStatus(err)
		}
		later, detached := cycle.Clone(), *s
		detached.settled = true
		later.Write(stateKey, &detached)
		if pl.handle.RunFilterPluginsWithNominatedPods(ctx, later, pod, info).IsSuccess() {
			return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("waiting for a volume to detach from node %s", name))
		}
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}
