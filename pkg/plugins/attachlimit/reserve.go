package attachlimit

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// Reserve starts a hold on a storage pool for each of the pod's new claims. Slots and bytes need no hold, because the
// pod is already assumed on its node and is counted there.
func (pl *plugin) Reserve(_ context.Context, cycle fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	s, status := readState(cycle)
	if status != nil || s.poolClaims == nil {
		return nil
	}
	info, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(nodeName)
	if err != nil {
		return fwk.AsStatus(err)
	}
	takes, limit := s.poolClaims.On(info.Node().Labels, nil, false)
	if limit != nil {
		return fwk.NewStatus(fwk.Unschedulable, limit.Reason())
	}
	s.takes = takes
	pl.shared.Pools.Reserve(pod.UID, info.Node(), takes)
	return nil
}

func (pl *plugin) Unreserve(_ context.Context, cycle fwk.CycleState, pod *v1.Pod, _ string) {
	if s, status := readState(cycle); status == nil {
		pl.shared.Pools.Unreserve(pod.UID, s.takes)
	}
}
