package zonespread

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"

	"zonewise.dev/zonewise/internal/rules/affinity"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/shortlist"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

const filterKey fwk.StateKey = "PreFilter" + Name

type filterState struct {
	spread *spread.Spread
	// skews has one for each of the spread's constraints.
	skews   []*spread.Skew
	newDisk simulator.NewDisk

	// Each of these is nil if it does not apply. Clones share them.
	away       *affinity.Away
	held       *heldRoom
	preference *preference
	turns      *turns

	// changed is set once the state is for a node with other pods than it really has, and evicting once some were removed.
	changed, evicting bool
}

func (s *filterState) Clone() fwk.StateData {
	clone := *s
	clone.spread = s.spread.Clone()
	clone.judge()
	return &clone
}

// judge reads the counts again.
func (s *filterState) judge() {
	s.skews = make([]*spread.Skew, len(s.spread.Constraints))
	for i, c := range s.spread.Constraints {
		s.skews[i] = c.Skew()
	}
}

func readFilterState(cycle fwk.CycleState) (*filterState, *fwk.Status) {
	data, err := cycle.Read(filterKey)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	return data.(*filterState), nil
}

func (pl *plugin) PreFilter(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if err := pl.shared.CycleStarted(); err != nil {
		return nil, fwk.AsStatus(err)
	}
	if pod.Spec.NodeName != "" && resource.IsPodResizeDeferred(pod) {
		// The pod stays on its node. It is in the queue only to preempt for its resize.
		return nil, fwk.NewStatus(fwk.Skip)
	}
	pl.shared.Yields.Forget(pod)
	s := &filterState{spread: &spread.Spread{}}
	if err := pl.evaluate(s, pod); err != nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
	}
	if invalid := s.newDisk.Invalid; invalid != nil {
		pl.warn(pod, v1alpha1.EventInvalidAnnotation, invalid.String()+". Until then its disks are spread over the nodes that exist, and no node is ordered for that.")
	}
	if s.preference = pl.preferenceOf(s, cycle, pod); s.newDisk.Spread != nil {
		s.turns = &turns{}
	}
	if departures := pl.shared.View.Departures(); !departures.IsEmpty {
		s.held = &heldRoom{departures: departures, isDeferred: shortlist.Defer(ctx)}
	}
	if len(s.skews)+len(s.newDisk.Disabled) == 0 && s.away == nil && s.held == nil && s.preference == nil {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	cycle.Write(filterKey, s)
	if disks := s.newDisk.Spread; disks != nil {
		// Most often the best zones have a node for the pod, and the preference then refuses all others.
		if best := disks.Preferred(func(string) bool { return true }); !best.IsAny() {
			shortlist.Suggest(ctx, pl.shared.View.Layout().NamesWithin(best))
		}
	}
	if names := pl.shortlist(s, pod); names != nil {
		return shortlist.Only(ctx, Name, names), nil
	}
	return nil, nil
}

// leastShortlist is the fewest nodes that shortlist narrows the search to. The scheduler looks for this many feasible
// nodes in any case, so a shorter list would save little. It would also hide, in a rejected pod's message, why the
// other nodes failed.
const leastShortlist = 100

// shortlist returns the nodes of the zones that disk spread or one constraint allows, or nil for all nodes. Preemption is
// limited to the same nodes, so it uses only a constraint whose counts the pod cannot lower by evicting others.
func (pl *plugin) shortlist(s *filterState, pod *v1.Pod) sets.Set[string] {
	layout := pl.shared.View.Layout()
	if disks := s.newDisk.Spread; disks != nil {
		if needed := certainZones(disks); !needed.IsAny() && len(layout.NamesWithin(needed)) >= leastShortlist {
			return layout.NamesWithin(needed)
		}
	}
	for i, c := range s.spread.Constraints {
		if !c.IsZonal() || c.YieldsTo(corev1.PodPriority(pod)) {
			continue
		}
		domains := layout.Domains(c.Key)
		allowed := slices.DeleteFunc(slices.Sorted(maps.Keys(domains)), func(zone string) bool { return !s.skews[i].Allows(zone) })
		if len(allowed) == len(domains) {
			continue
		}
		if names := layout.NamesLabelled(c.Key, allowed); len(names) >= leastShortlist {
			return names
		}
	}
	return nil
}

// evaluate fills in the state's rules. It does almost nothing for a pod with no claim and no hard constraint.
func (pl *plugin) evaluate(s *filterState, pod *v1.Pod) error {
	view, constraints := pl.shared.View, pl.profile.Constraints(pod)
	census, held := affinity.NewCensus(view), pl.profile.IsHeldBySpread(view, pod)
	isHardOnOtherKey := func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.DoNotSchedule && !view.Keys.Has(c.TopologyKey)
	}
	if s.away = census.AwayFor(pod); !held && !slices.ContainsFunc(constraints, isHardOnOtherKey) && !replicas.HasClaimWithoutDisk(view, pod) {
		return nil
	}
	catalog, list, now := pl.shared.Groups.Catalog(), volumes.Of(view, pod), time.Now()
	counter := pl.filterCounts().Counter()
	eligibility := sync.OnceValue(func() *groups.Eligibility {
		rules := &limits.Rules{}
		if pl.profile.AttachLimit {
			rules = pl.shared.Usage.Refresh()
		}
		return catalog.Eligible(pod, rules.Need(view, pod))
	})
	s.newDisk = simulator.NewDiskQuestion{
		View: view, Catalog: catalog, Counter: counter, Census: census, Now: now,
		Pod: pod, Profile: pl.profile, Volumes: list, Away: s.away, Eligibility: eligibility,
		PoolClaims: sync.OnceValue(func() *limits.PoolClaims {
			if !pl.profile.AttachLimit {
				return nil
			}
			return pl.shared.Pools.PoolClaimsOf(list)
		}),
	}.Answer()

	q := spread.Question{Pod: pod, Constraints: constraints, Action: v1.DoNotSchedule, Volumes: list}
	if held {
		q.Offered, q.Unavailable = eligibility().Zones, slices.Concat(catalog.UnavailableFor(pod, eligibility(), now), s.newDisk.Disabled)
	}
	var err error
	if s.spread, err = counter.Evaluate(q); err == nil {
		s.judge()
	}
	return err
}

func (pl *plugin) Filter(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	s, status := readFilterState(cycle)
	if status != nil {
		return status
	}
	node := info.Node()
	if status := s.filterByConstraints(node); status != nil {
		return status
	}
	if len(s.newDisk.Disabled) > 0 && slices.Contains(s.newDisk.Disabled, pl.shared.View.Keys.Of(node)) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were in a disabled zone, which takes no new disk")
	}
	if status := pl.filterByAway(s.away, pod, node); status != nil {
		return status
	}
	if status := pl.filterByHolds(ctx, s.held, pod, info, s.changed); status != nil {
		return status
	}
	if s.preference == nil || isProbing(ctx) {
		return nil
	}
	if status := pl.filterByPreference(ctx, s.preference, node, s.evicting); status != nil || s.turns == nil || s.evicting {
		return status
	}
	return pl.filterByTurn(ctx, s, pod, node)
}

func (s *filterState) filterByConstraints(node *v1.Node) *fwk.Status {
	if !s.spread.HasKeys(node) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, podtopologyspread.ErrReasonNodeLabelNotMatch)
	}
	for i, c := range s.spread.Constraints {
		if !s.skews[i].Allows(node.Labels[c.Key]) {
			return fwk.NewStatus(fwk.Unschedulable, podtopologyspread.ErrReasonConstraintsNotMatch)
		}
	}
	return nil
}

func (pl *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return pl }

func (*plugin) AddPod(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, other fwk.PodInfo, info fwk.NodeInfo) *fwk.Status {
	s, status := readFilterState(cycle)
	if status != nil {
		return status
	}
	s.changed = true
	if s.spread.Add(other.GetPod(), info.Node()) {
		s.judge()
	}
	return nil
}

func (*plugin) RemovePod(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, victim fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	s, status := readFilterState(cycle)
	if status != nil {
		return status
	}
	s.changed, s.evicting = true, true
	if s.spread.Evict(victim.GetPod()) {
		s.judge()
	}
	return nil
}
