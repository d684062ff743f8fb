package zonespread

import (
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

	// The model is made when the first such node is tried. mu guards it, since nodes are filtered in parallel.
	mu    sync.Mutex
	model *simulator.Model
	pod   *simulator.Pod
}

// filterByHolds keeps the pod out of the room that is held on the node. changed says that the NodeInfo has other pods
// than the real node, because of preemption or a nomination.
func (pl *plugin) filterByHolds(held *heldRoom, pod *v1.Pod, info fwk.NodeInfo, changed bool) *fwk.Status {
	// Most departures are of pods that have finished, and those are not worth a model.
	isReturning := func(d cluster.Departure) bool { return replicas.Returning(pl.shared.View, d) != nil }
	if held == nil || !slices.ContainsFunc(held.departures.From(info.Node().Name), isReturning) {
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
