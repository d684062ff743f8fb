package zonespread

import (
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

const scoreKey fwk.StateKey = "PreScore" + Name

// scoreState has the costs of the constraints on zones. They use the stock plugin's scale, so that the two can be
// added: a node's cost is the number of replicas in its domain, weighted by how many domains there are.
type scoreState struct {
	forStock *v1.Pod
	// costs has, for each constraint on zones, the cost of each zone.
	costs []zoneCosts
	// ignored are the nodes that lack the key of some constraint.
	ignored sets.Set[string]
}

type zoneCosts struct {
	key    string
	byZone map[string]float64
}

func (s *scoreState) Clone() fwk.StateData { return s }

func readScoreState(cycle fwk.CycleState) (*scoreState, *fwk.Status) {
	data, err := cycle.Read(scoreKey)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	return data.(*scoreState), nil
}

// split divides a pod's ScheduleAnyway constraints between this plugin and the stock one.
type split struct {
	all []v1.TopologySpreadConstraint
	// zoneKeys are the keys of those that are on zones.
	zoneKeys []string
	// forStock is the pod to show to stock, or nil if stock has nothing to do.
	forStock *v1.Pod
}

// applies reports whether one of the constraints on zones applies to the pod, given its volumes.
func (s split) applies(view *cluster.View, pod *v1.Pod) bool {
	return slices.ContainsFunc(s.zoneKeys, func(key string) bool { return !spread.IsExempt(view, volumes.Of(view, pod), key) })
}

// split divides the pod's constraints. The pod that the stock plugin sees keeps its constraints on zones, but with an
// empty selector, which counts no pods. That way the stock plugin still ignores the nodes that lack those keys, and
// does not apply its default constraints.
func (pl *plugin) split(pod *v1.Pod) split {
	s := split{all: pl.profile.Constraints(pod)}
	var shown []v1.TopologySpreadConstraint
	for _, c := range s.all {
		if c.WhenUnsatisfiable != v1.ScheduleAnyway {
			continue
		}
		if pl.shared.View.Keys.Has(c.TopologyKey) {
			s.zoneKeys = append(s.zoneKeys, c.TopologyKey)
			c = v1.TopologySpreadConstraint{TopologyKey: c.TopologyKey, WhenUnsatisfiable: v1.ScheduleAnyway, LabelSelector: &metav1.LabelSelector{}, MaxSkew: 1}
		}
		shown = append(shown, c)
	}
	switch {
	case len(s.zoneKeys) == 0:
		s.forStock = pod
	case len(shown) > len(s.zoneKeys):
		s.forStock = new(*pod)
		s.forStock.Spec.TopologySpreadConstraints = shown
	}
	return s
}

func (pl *plugin) PreScore(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	if err := pl.shared.CycleStarted(); err != nil {
		return fwk.AsStatus(err)
	}
	split := pl.split(pod)
	s := &scoreState{forStock: split.forStock}
	if split.applies(pl.shared.View, pod) {
		counter, err := pl.counter()
		if err != nil {
			return fwk.AsStatus(err)
		}
		// An error means that a selector does not parse. A ScheduleAnyway constraint must never block a pod, so the
		// zones are then not scored.
		if counted, err := counter.Evaluate(spread.Question{
			Pod: pod, Constraints: split.all, Action: v1.ScheduleAnyway, Volumes: volumes.Of(pl.shared.View, pod),
		}); err == nil && len(counted.Constraints) > 0 {
			s.weigh(pod, counted, split.all, nodes)
		}
	}
	if s.forStock != nil {
		switch status := pl.stock.PreScore(ctx, cycle, s.forStock, nodes); {
		case status.IsSkip():
			s.forStock = nil
		case !status.IsSuccess():
			return status
		}
	}
	if s.forStock == nil && len(s.costs) == 0 {
		return fwk.NewStatus(fwk.Skip)
	}
	cycle.Write(scoreKey, s)
	return nil
}

func (s *scoreState) weigh(pod *v1.Pod, counted *spread.Spread, all []v1.TopologySpreadConstraint, nodes []fwk.NodeInfo) {
	s.ignored = sets.New[string]()
	for _, info := range nodes {
		for _, c := range all {
			if _, labelled := info.Node().Labels[c.TopologyKey]; !labelled && c.WhenUnsatisfiable == v1.ScheduleAnyway {
				s.ignored.Insert(info.Node().Name)
			}
		}
	}
	for _, c := range counted.Constraints {
		byZone := map[string]float64{}
		for _, info := range nodes {
			if node := info.Node(); !s.ignored.Has(node.Name) {
				byZone[node.Labels[c.Key]] = 0
			}
		}
		weight := math.Log(float64(len(byZone) + 2))
		// During a rollout the pods of the pod's own revision count twice, since only they will stay.
		revision := c.RevisionOf(pod)
		for zone := range byZone {
			byZone[zone] = float64(c.Count(zone)+revision[zone])*weight + float64(c.MaxSkew-1)
		}
		s.costs = append(s.costs, zoneCosts{c.Key, byZone})
	}
}

func (pl *plugin) Score(ctx context.Context, cycle fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) (int64, *fwk.Status) {
	s, status := readScoreState(cycle)
	if status != nil {
		return 0, status
	}
	var others int64
	if s.forStock != nil {
		if others, status = pl.stock.Score(ctx, cycle, s.forStock, info); !status.IsSuccess() {
			return 0, status
		}
	}
	var cost float64
	for _, c := range s.costs {
		cost += c.byZone[info.Node().Labels[c.key]]
	}
	return others + int64(math.Round(cost)), nil
}

func (pl *plugin) ScoreExtensions() fwk.ScoreExtensions { return pl }

// NormalizeScore gives the node with the lowest cost the maximum score, and the others less in proportion to their
// extra cost.
func (pl *plugin) NormalizeScore(ctx context.Context, cycle fwk.CycleState, _ *v1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	s, status := readScoreState(cycle)
	if status != nil {
		return status
	}
	if s.forStock != nil {
		return pl.stock.NormalizeScore(ctx, cycle, s.forStock, scores)
	}
	cheapest, dearest := int64(math.MaxInt64), int64(0)
	for _, node := range scores {
		if !s.ignored.Has(node.Name) {
			cheapest, dearest = min(cheapest, node.Score), max(dearest, node.Score)
		}
	}
	for i, node := range scores {
		switch {
		case s.ignored.Has(node.Name):
			scores[i].Score = 0
		case dearest == 0:
			scores[i].Score = fwk.MaxScore
		default:
			scores[i].Score = fwk.MaxScore * (dearest - (node.Score - cheapest)) / dearest
		}
	}
	return nil
}
