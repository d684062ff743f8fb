package attachlimit

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// PreScore skips when no node is past the knee. Far from any limit, the profile's other scores decide alone.
func (*plugin) PreScore(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if s, status := readState(cycle); status != nil || len(s.found.fullness) == 0 {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score is full below the knee, and falls from there to nothing at the limit. Filter has done the measuring.
func (pl *plugin) Score(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) (int64, *fwk.Status) {
	s, status := readState(cycle)
	if status != nil {
		return 0, status
	}
	fullness, pastKnee := s.found.fullness[info.Node().Name]
	if !pastKnee {
		return fwk.MaxScore, nil
	}
	return int64(float64(fwk.MaxScore) * (1 - fullness) / (1 - pl.knee)), nil
}

func (*plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
