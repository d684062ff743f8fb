package zonespread

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/affinity"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
)

const reasonAwayAffinity = "node(s) didn't match pod affinity rules for a replica that is away from its disk"

// filterByAway checks the pod's required affinity against the replicas that are away.
func (pl *plugin) filterByAway(away *affinity.Away, pod *v1.Pod, node *v1.Node) *fwk.Status {
	replica := away.Refuses(node.Labels)
	if replica == nil {
		return nil
	}
	pl.shared.Yields.Add(pod, pl.activate, shared.Yield{To: replica.Name, Lasts: func() bool {
		return affinity.NewCensus(pl.shared.View).AwayFor(pod).Refuses(node.Labels) != nil
	}})
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonAwayAffinity)
}

// recheckHoldAfter is how often a pod tries a held node again, in case that the replica has found room elsewhere.
const recheckHoldAfter = 10 * time.Second

// heldRoom checks, for one scheduling cycle, the nodes that a replica has just left.
type heldRoom struct {
	departures cluster.Departures
	// isDeferred reports whether it is enough to check the node that is chosen. After a mass restart room is held on
	// every node, and on most of them the pod fits beside it.
	isDeferred func() bool

	// The model is made when the first such node is tried. mu guards it, since nodes are filtered in parallel.
	mu    sync.Mutex
	model *simulator.Model
	pod   *simulator.Pod
}

// filterByHolds keeps the pod out of the room that is held on the node. changed says that the NodeInfo has other pods
// than the real node, because of preemption or a nomination.
func (pl *plugin) filterByHolds(ctx context.Context, held *heldRoom, pod *v1.Pod, info fwk.NodeInfo, changed bool) *fwk.Status {
	// Most departures are of pods that have finished, and those are not worth a model.
	isReturning := func(d cluster.Departure) bool { return replicas.Returning(pl.shared.View, d) != nil }
	if held == nil || held.isDeferred() && !isProbing(ctx) || !slices.ContainsFunc(held.departures.From(info.Node().Name), isReturning) {
		return nil
	}
	held.mu.Lock()
	defer held.mu.Unlock()
	if held.model == nil {
		held.model = pl.simulated().ModelWith(time.Now(), pl.podsOn)
		held.pod = held.model.Pod(pod, *pl.profile)
	}
	node := held.model.Node(info.Node().Name)
	if node == nil {
		return nil
	}
	if changed {
		node = held.model.WithPods(node, slices.Collect(podsOf(info)))
	}
	hold := held.model.HoldAgainst(held.pod, node)
	if hold == nil {
		return nil
	}
	departure, recheckAt := hold.Departure, time.Now().Add(min(recheckHoldAfter, time.Until(hold.Until())))
	pl.shared.Yields.Add(pod, pl.activate, shared.Yield{To: string(departure.Pod.UID), Lasts: func() bool {
		return time.Now().Before(recheckAt) && isReturning(departure)
	}})
	return fwk.NewStatus(fwk.Unschedulable, simulator.ReasonHeld)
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
