package upstream

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"zonewise.dev/zonewise/internal/shortlist"
)

// SearchShortlists has the scheduler look for a pod's node among those that the plugins name through package shortlist.
func SearchShortlists(sched *kube.Scheduler, sampling Sampling) {
	stock, finder := sched.SchedulePod, &finder{}
	sched.SchedulePod = func(ctx context.Context, f framework.Framework, state fwk.CycleState, info *framework.QueuedPodInfo) (kube.ScheduleResult, error) {
		s := &search{Framework: f, sampling: sampling, finder: finder}
		result, err := s.amend(stock(ctx, s, state, info))
		_, isRejected := errors.AsType[*framework.FitError](err)
		switch hasDeferred := s.lists.EndDeferral(); {
		case isRejected && s.likely != nil:
			// Another node may pass after all. If none does, preemption, the queueing hints and the pod's condition need
			// every node's reason.
		case err == nil && hasDeferred && !s.filter(ctx, state, info.Pod, result.SuggestedHost).IsSuccess():
		default:
			return result, err
		}
		// Nodes that are filtered again count again in the metrics.
		s.likely = nil
		return s.amend(stock(ctx, s, state, info))
	}
}

// search wraps a framework for one scheduling cycle. It runs PreFilter once, however often the nodes are filtered.
type search struct {
	framework.Framework
	sampling Sampling
	finder   *finder

	// These are PreFilter's results. plugins are those that narrowed the search.
	lists   *shortlist.Lists
	allowed *fwk.PreFilterResult
	status  *fwk.Status
	plugins sets.Set[string]
	// likely are the nodes that are tried first, or nil.
	likely sets.Set[string]

	// found is nil unless the search is narrowed. Its nodes are then filtered here, and the scheduler gets the feasible ones.
	found *findings
	// hasFavorite is set if the scheduler tries some node before all others: the pod's nominated one, or its batch's next.
	hasFavorite bool
}

func (s *search) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	if s.lists == nil {
		s.preFilter(ctx, state, pod)
	}
	s.found, s.hasFavorite = nil, pod.Status.NominatedNodeName != ""
	// The scheduler adds the filters that reject a node to the set.
	plugins := s.plugins.Clone()
	if !s.status.IsSuccess() || s.allowed.AllNodes() && s.likely == nil {
		return s.allowed, s.status, plugins
	}
	var err error
	if s.found, err = s.find(ctx, state, pod); err != nil {
		return nil, fwk.AsStatus(err), nil
	}
	return &fwk.PreFilterResult{NodeNames: s.found.feasible}, nil, plugins
}

func (s *search) preFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod) {
	ctx, s.lists = shortlist.Collect(ctx)
	s.allowed, s.status, s.plugins = s.Framework.RunPreFilterPlugins(ctx, state, pod)
	if s.plugins == nil {
		return // A plugin has failed, or has rejected the pod for good.
	}
	for plugin, names := range s.lists.Allowed {
		s.plugins.Insert(plugin)
		if !s.allowed.AllNodes() {
			names = names.Intersection(s.allowed.NodeNames)
		}
		s.allowed = &fwk.PreFilterResult{NodeNames: names}
	}
	switch nominated := pod.Status.NominatedNodeName; {
	case !s.status.IsSuccess():
	case nominated != "":
		s.likely = sets.New(nominated)
	case s.allowed.AllNodes() || len(s.lists.Likely) < len(s.allowed.NodeNames):
		s.likely = s.lists.Likely
	}
}

// find filters the likely or the allowed nodes.
func (s *search) find(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*findings, error) {
	all, _ := s.SnapshotSharedLister().NodeInfos().List() // PreFilter has just done that.
	q := query{state: state, pod: pod, among: s.likely}
	allowed := len(all)
	if !s.allowed.AllNodes() {
		allowed, q.within = len(s.allowed.NodeNames), s.allowed.NodeNames
	}
	if q.among == nil {
		q.among, q.within = q.within, nil
	}
	q.enough = s.sampling.nodesToScore(s.Framework, pod, allowed, len(all))
	return s.finder.find(ctx, s, q)
}

func (s *search) GetNodeHint(ctx context.Context, pod *v1.Pod, signature fwk.PodSignature, state fwk.CycleState, cycle int64) string {
	hint := s.Framework.GetNodeHint(ctx, pod, signature, state, cycle)
	s.hasFavorite = s.hasFavorite || hint != ""
	return hint
}

// HasFilterPlugins keeps the scheduler from filtering the found nodes again. A favorite need not be one of them. A
// scheduler with neither filters nor scores takes the first node, even of none.
func (s *search) HasFilterPlugins() bool {
	return (s.found == nil || s.hasFavorite || len(s.found.feasible) == 0) && s.Framework.HasFilterPlugins()
}

// PercentageOfNodesToScore has all the found nodes scored.
func (s *search) PercentageOfNodesToScore() *int32 {
	if s.found == nil {
		return s.Framework.PercentageOfNodesToScore()
	}
	return new(int32(100))
}

// RunFilterPluginsWithNominatedPods saves the logger and the context that the framework would make for every node.
func (s *search) RunFilterPluginsWithNominatedPods(ctx context.Context, state fwk.CycleState, pod *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	if len(s.NominatedPodsForNode(info.Node().Name)) == 0 {
		return s.RunFilterPlugins(ctx, state, pod, info)
	}
	return s.Framework.RunFilterPluginsWithNominatedPods(ctx, state, pod, info)
}

// filter runs the filters on the named node.
func (s *search) filter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	info, err := s.SnapshotSharedLister().NodeInfos().Get(node)
	if err != nil {
		return fwk.AsStatus(err)
	}
	return s.RunFilterPluginsWithNominatedPods(ctx, state, pod, info)
}

// amend adds the nodes that were rejected here to the scheduler's result.
func (s *search) amend(result kube.ScheduleResult, err error) (kube.ScheduleResult, error) {
	if s.found == nil {
		return result, err
	}
	if rejection, ok := errors.AsType[*framework.FitError](err); ok {
		for _, r := range s.found.rejected {
			rejection.Diagnosis.NodeToStatus.Set(r.node, r.status)
			rejection.Diagnosis.AddPluginStatus(r.status)
		}
	}
	result.EvaluatedNodes += len(s.found.rejected)
	return result, err
}
