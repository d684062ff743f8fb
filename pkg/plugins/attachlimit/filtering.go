package attachlimit

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

const stateKey fwk.StateKey = Name

type state struct {
	need *limits.Need
	// poolClaims is nil unless the pod has new claims that need room in a storage pool. takes is what Reserve held for
	// them.
	poolClaims *limits.PoolClaims
	takes      []limits.Take
	// returned are the nodes that gave one of the pod's claims back, the earliest first.
	returned []string

	// victims are the pods that preemption is trying the node without. Their attachments would go with them. The map
	// is not nil once AddPod or RemovePod has been called. The NodeInfo is then a changed copy, so its usage must not
	// be cached.
	victims map[types.UID]*v1.Pod
	// settled makes Filter check the node as it will be once its unused attachments have gone.
	settled bool
	// waits are the pod's waits for a detach, and now is when they were updated. PostFilter sets both, for the
	// preemption that follows it.
	waits waits
	now   time.Time

	found *findings
}

// findings is what the Filter calls of one cycle found, for PostFilter and Score.
type findings struct {
	mu    sync.Mutex
	kinds sets.Set[limits.Kind]
	// lingering are the rejected nodes that have an attachment which no pod uses.
	lingering sets.Set[string]
	// fullness has the nodes that passed, and would be fuller than headroomFrom.
	fullness map[string]float64
}

func (s *state) Clone() fwk.StateData {
	clone := *s
	clone.victims = maps.Clone(s.victims)
	return &clone
}

func readState(cycle fwk.CycleState) (*state, *fwk.Status) {
	data, err := cycle.Read(stateKey)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	return data.(*state), nil
}

func (pl *plugin) PreFilter(_ context.Context, cycle fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if err := pl.shared.CycleStarted(); err != nil {
		return nil, fwk.AsStatus(err)
	}
	rules := pl.shared.Usage.Refresh()
	if !rules.TakeResources() && !volumes.Any(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	need := rules.Need(pl.shared.View, pod)
	if need.Problem != nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, need.Problem.String())
	}
	pl.shared.Pools.Sync()
	list := volumes.Of(pl.shared.View, pod)
	cycle.Write(stateKey, &state{
		need: need, poolClaims: pl.shared.Pools.PoolClaimsOf(list), returned: pl.returns().Of(list),
		found: &findings{kinds: sets.New[limits.Kind](), lingering: sets.New[string](), fullness: map[string]float64{}},
	})
	return nil, nil
}

func (pl *plugin) Filter(_ context.Context, cycle fwk.CycleState, pod *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	s, status := readState(cycle)
	if status != nil {
		return status
	}
	if len(s.victims) > 0 && s.waits.evictedInVain(info.Node().Name, s.now) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) did not detach the volumes of earlier victims")
	}
	if pl.wasRefilled(pod, info.Node().Name, s.victims) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were filled again by another scheduler after an earlier preemption")
	}
	node := pl.limitsOf(s, info)
	var limit *limits.LimitUsage
	var fullness float64
	if !s.need.SurelyFits(node, pl.headroomFrom) {
		limit, fullness = s.need.CheckWithFullness(node)
	}
	if s.poolClaims != nil && (limit == nil || !limit.IsFinal()) {
		if _, pool := s.poolClaims.On(info.Node().Labels, nil, false); pool != nil {
			limit = pool
		}
	}
	// Preemption is the last resort already, so it may use any node.
	if limit == nil && len(s.victims) == 0 && slices.Contains(s.returned, info.Node().Name) {
		return fwk.NewStatus(fwk.Unschedulable, reasonReturned)
	}
	if limit == nil && fullness <= pl.headroomFrom {
		return nil
	}

	s.found.mu.Lock()
	defer s.found.mu.Unlock()
	if name := info.Node().Name; limit == nil {
		// A node with nominated pods is filtered with and without them.
		s.found.fullness[name] = max(s.found.fullness[name], fullness)
		return nil
	}
	s.found.kinds.Insert(limit.Kind)
	if limit.IsFinal() {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, limit.Reason())
	}
	if node.Usage.HasUnusedAttachment() {
		s.found.lingering.Insert(info.Node().Name)
	}
	return fwk.NewStatus(fwk.Unschedulable, limit.Reason())
}

// limitsOf builds the limits' view of a node. It takes the pods from the NodeInfo, because that includes the assumed
// pods, and the framework's changes for preemption and nominated pods.
func (pl *plugin) limitsOf(s *state, info fwk.NodeInfo) *limits.Node {
	node, infos := info.Node(), info.GetPods()
	pods := func(yield func(*v1.Pod) bool) {
		for _, p := range infos {
			if !yield(p.GetPod()) {
				return
			}
		}
	}
	var usage *limits.Usage
	var drivers limits.Drivers
	if s.victims == nil {
		usage, drivers = pl.shared.Usage.Read(node.Name, info.GetGeneration(), pods)
	} else {
		leaving := sets.New[volumes.DiskID]()
		for _, victim := range s.victims {
			for disk := range limits.DisksOf(pl.shared.View, victim) {
				leaving.Insert(disk.DiskID)
			}
		}
		usage, drivers = limits.Count(pl.shared.View, node.Name, pods, leaving), limits.DriversOf(pl.shared.View.CSINodes.Get(node.Name))
	}
	if s.settled {
		usage = usage.Settled()
	}
	return &limits.Node{
		Labels: labels.Set(node.Labels), Drivers: drivers, Usage: usage,
		Free: func(name v1.ResourceName) int64 {
			return amount(info.GetAllocatable(), name) - amount(info.GetRequested(), name)
		},
	}
}

func amount(r fwk.Resource, name v1.ResourceName) int64 {
	switch name {
	case v1.ResourceCPU:
		return r.GetMilliCPU()
	case v1.ResourceMemory:
		return r.GetMemory()
	default:
		return r.GetScalarResources()[name]
	}
}
