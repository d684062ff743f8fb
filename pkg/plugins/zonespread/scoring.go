package zonespread

import (
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

const scoreKey fwk.StateKey = "PreScore" + Name

// scoreState has the pod's ScheduleAnyway constraints. A node's cost under each is the number of replicas in its domain,
// weighted by how many domains there are, as in the stock plugin.
type scoreState struct {
	constraints []weighted
	// ignored are the nodes that lack the key of some constraint.
	ignored sets.Set[string]
}

type weighted struct {
	*spread.Constraint
	weight float64
	// revision is nil, except during a rollout.
	revision spread.Revision
}

func (s *scoreState) Clone() fwk.StateData { return s }

func readScoreState(cycle fwk.CycleState) (*scoreState, *fwk.Status) {
	data, err := cycle.Read(scoreKey)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	return data.(*scoreState), nil
}

func (pl *plugin) PreScore(_ context.Context, cycle fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	if err := pl.shared.CycleStarted(); err != nil {
		return fwk.AsStatus(err)
	}
	q, applies := pl.softQuestion(pod)
	if !applies {
		return fwk.NewStatus(fwk.Skip)
	}
	counted, err := pl.scoreCounts().Counter().Evaluate(q)
	if err != nil {
		// A selector does not parse. A ScheduleAnyway constraint must never block a pod.
		return fwk.NewStatus(fwk.Skip)
	}

	s := &scoreState{ignored: sets.New[string]()}
	var scored []*v1.Node
	for _, info := range nodes {
		if node := info.Node(); counted.HasKeys(node) {
			scored = append(scored, node)
		} else {
			s.ignored.Insert(node.Name)
		}
	}
	for _, c := range counted.Constraints {
		s.constraints = append(s.constraints, weighted{c, math.Log(float64(countDomains(scored, c.Key) + 2)), c.RevisionOf(pod)})
	}
	cycle.Write(scoreKey, s)
	return nil
}

// softQuestion asks about the pod's ScheduleAnyway constraints, and reports whether one of them applies.
func (pl *plugin) softQuestion(pod *v1.Pod) (q spread.Question, applies bool) {
	q = spread.Question{Pod: pod, Constraints: pl.profile.Constraints(pod), Action: v1.ScheduleAnyway}
	if len(q.Constraints) == 0 {
		// Nobody asked for these, so they score exactly as in stock.
		q.Constraints, q.Stock, q.OptionalKeys = pl.systemDefaults(pod), true, true
		return q, len(q.Constraints) > 0
	}
	isSoft := func(c v1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == v1.ScheduleAnyway }
	if !slices.ContainsFunc(q.Constraints, isSoft) {
		return q, false
	}
	q.Volumes = volumes.Of(pl.shared.View, pod)
	return q, slices.ContainsFunc(q.Constraints, func(c v1.TopologySpreadConstraint) bool {
		return isSoft(c) && !spread.IsExempt(pl.shared.View, q.Volumes, c.TopologyKey)
	})
}

func countDomains(nodes []*v1.Node, key string) int {
	if key == v1.LabelHostname {
		return len(nodes)
	}
	domains := sets.New[string]()
	for _, node := range nodes {
		domains.Insert(node.Labels[key])
	}
	return len(domains)
}

func (*plugin) Score(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) (int64, *fwk.Status) {
	s, status := readScoreState(cycle)
	if status != nil {
		return 0, status
	}
	var cost float64
	for _, c := range s.constraints {
		if domain, labelled := c.DomainOf(info.Node()); labelled {
			// During a rollout the pods of the pod's own revision count twice, since only they will stay.
			cost += float64(c.Count(domain)+c.revision[domain])*c.weight + float64(c.MaxSkew-1)
		}
	}
	return int64(math.Round(cost)), nil
}

func (pl *plugin) ScoreExtensions() fwk.ScoreExtensions { return pl }

// NormalizeScore gives the node with the lowest cost the maximum score, and the others less in proportion to their
// extra cost.
func (*plugin) NormalizeScore(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	s, status := readScoreState(cycle)
	if status != nil {
		return status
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
