package attachlimit

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// PreScore skips scoring if no node is fuller than headroomFrom. Far from any limit, the profile's other plugins
// decide alone.
func (*plugin) PreScore(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if s, status := readState(cycle); status != nil || len(s.found.fullness) == 0 {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score is the maximum up to a fullness of headroomFrom, and falls linearly from there to zero at the limit. Filter
// has already measured each node's fullness.
func (pl *plugin) Score(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) (int64, *fwk.Status) {
	s, status := readState(cycle)
	if status != nil {
		return 0, status
	}
	fullness, isNearLimit := s.found.fullness[info.Node().Name]
	if !isNearLimit {
		return fwk.MaxScore, nil
	}
	return int64(float64(fwk.MaxScore) * (1 - fullness) / (1 - pl.headroomFrom)), nil
}

func (*plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
