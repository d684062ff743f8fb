package zonespread

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"

	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

const filterKey fwk.StateKey = "PreFilter" + Name

type filterState struct {
	// forStock is nil if stock has nothing to filter.
	forStock *v1.Pod
	spread   *spread.Spread
	// skews has one for each of the spread's constraints.
	skews []*spread.Skew
}

func (s *filterState) Clone() fwk.StateData {
	clone := &filterState{forStock: s.forStock, spread: s.spread.Clone()}
	clone.judge()
	return clone
}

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

func (pl *plugin) PreFilter(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if err := pl.shared.CycleStarted(); err != nil {
		return nil, fwk.AsStatus(err)
	}
	split := pl.split(pod, v1.DoNotSchedule)
	s := &filterState{forStock: split.forStock, spread: &spread.Spread{}}
	if split.onZones {
		var err error
		if s.spread, err = pl.evaluate(pod, split.all); err != nil {
			return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
		}
		s.judge()
	}
	if s.forStock != nil {
		switch _, status := pl.stock.PreFilter(ctx, cycle, s.forStock, nodes); {
		case status.IsSkip():
			s.forStock = nil
		case !status.IsSuccess():
			return nil, status
		}
	}
	if s.forStock == nil && len(s.skews) == 0 {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	cycle.Write(filterKey, s)
	return pl.shortlist(s, pod), nil
}

// leastShortlist is the fewest nodes that shortlist narrows the search to. The scheduler looks for this many feasible
// nodes in any case, so a shorter list would save little. It would also hide, in a rejected pod's message, why the
// other nodes failed.
const leastShortlist = 100

// shortlist narrows the search to the nodes of the zones that one constraint allows, or returns nil. Preemption is
// limited to the same nodes, so it uses only a constraint whose counts the pod cannot lower by evicting others.
func (pl *plugin) shortlist(s *filterState, pod *v1.Pod) *fwk.PreFilterResult {
	layout := pl.shared.View.Layout()
	for i, c := range s.spread.Constraints {
		if c.YieldsTo(corev1.PodPriority(pod)) {
			continue
		}
		domains := layout.Domains(c.Key)
		allowed := slices.DeleteFunc(slices.Sorted(maps.Keys(domains)), func(zone string) bool { return !s.skews[i].Allows(zone) })
		if len(allowed) == len(domains) {
			continue
		}
		if names := layout.NamesLabelled(c.Key, allowed); len(names) >= leastShortlist {
			return &fwk.PreFilterResult{NodeNames: names}
		}
	}
	return nil
}

func (pl *plugin) evaluate(pod *v1.Pod, constraints []v1.TopologySpreadConstraint) (*spread.Spread, error) {
	view := pl.shared.View
	q := spread.Question{Pod: pod, Constraints: constraints, Action: v1.DoNotSchedule, Volumes: volumes.Of(view, pod)}
	if slices.ContainsFunc(constraints, func(c v1.TopologySpreadConstraint) bool {
		return view.Keys.Has(c.TopologyKey) && !spread.IsExempt(view, q.Volumes, c.TopologyKey)
	}) {
		rules := &limits.Rules{}
		if pl.profile.AttachLimit {
			rules = pl.shared.Usage.Refresh()
		}
		catalog := pl.shared.Groups.Catalog()
		eligibility := catalog.Eligible(pod, rules.Need(view, pod))
		q.Offered, q.Unavailable = eligibility.Zones, catalog.UnavailableFor(pod, eligibility, time.Now())
	}
	return spread.NewCounter(view).Evaluate(q)
}

func (pl *plugin) Filter(ctx context.Context, cycle fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	s, status := readFilterState(cycle)
	if status != nil {
		return status
	}
	allowed := true
	for i, c := range s.spread.Constraints {
		zone, labelled := info.Node().Labels[c.Key]
		if !labelled {
			return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, podtopologyspread.ErrReasonNodeLabelNotMatch)
		}
		allowed = allowed && s.skews[i].Allows(zone)
	}
	if s.forStock != nil {
		if status := pl.stock.Filter(ctx, cycle, s.forStock, info); !status.IsSuccess() {
			return status
		}
	}
	if !allowed {
		return fwk.NewStatus(fwk.Unschedulable, podtopologyspread.ErrReasonConstraintsNotMatch)
	}
	return nil
}

func (pl *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return pl }

func (pl *plugin) AddPod(ctx context.Context, cycle fwk.CycleState, _ *v1.Pod, other fwk.PodInfo, info fwk.NodeInfo) *fwk.Status {
	s, status := readFilterState(cycle)
	if status != nil {
		return status
	}
	s.spread.Add(other.GetPod(), info.Node())
	if s.judge(); s.forStock == nil {
		return nil
	}
	return pl.stock.AddPod(ctx, cycle, s.forStock, other, info)
}

func (pl *plugin) RemovePod(ctx context.Context, cycle fwk.CycleState, _ *v1.Pod, victim fwk.PodInfo, info fwk.NodeInfo) *fwk.Status {
	s, status := readFilterState(cycle)
	if status != nil {
		return status
	}
	s.spread.Evict(victim.GetPod())
	if s.judge(); s.forStock == nil {
		return nil
	}
	return pl.stock.RemovePod(ctx, cycle, s.forStock, victim, info)
}
