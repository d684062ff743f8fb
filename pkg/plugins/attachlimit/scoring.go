package attachlimit

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/volumes"
)

func (*plugin) PreScore(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if !volumes.Any(pod) {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score is full for all nodes below the knee, so that far from any limit the
// profile's other scores decide alone. From there it falls to nothing at the limit.
func (pl *plugin) Score(_ context.Context, cycle fwk.CycleState, pod *v1.Pod, info fwk.NodeInfo) (int64, *fwk.Status) {
	if !volumes.Any(pod) {
		return 0, nil
	}
	s, status := readState(cycle)
	if status != nil {
		return 0, status
	}
	fullness := s.need.Fullness(pl.limitsOf(s, info))
	if fullness <= pl.knee {
		return fwk.MaxNodeScore, nil
	}
	return int64(float64(fwk.MaxNodeScore) * (1 - fullness) / (1 - pl.knee)), nil
}

func (*plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
