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
	stock := sched.SchedulePod
	sched.SchedulePod = func(ctx context.Context, f framework.Framework, state fwk.CycleState, info *framework.QueuedPodInfo) (kube.ScheduleResult, error) {
		s := &search{Framework: f, sampling: sampling}
		result, err := stock(ctx, s, state, info)
		if _, rejected := errors.AsType[*framework.FitError](err); !rejected || s.likely == nil {
			return result, err
		}
		// Another node may pass after all. If none does, preemption, the queueing hints and the pod's condition need
		// every node's reason. The likely nodes are filtered again, and count again in the metrics.
		s.likely = nil
		return stock(ctx, s, state, info)
	}
}

// search wraps a framework for one scheduling cycle. It runs PreFilter once, however often the nodes are filtered.
type search struct {
	framework.Framework
	sampling Sampling

	// These are PreFilter's results. plugins are those that narrowed the search.
	preFiltered bool
	allowed     *fwk.PreFilterResult
	status      *fwk.Status
	plugins     sets.Set[string]
	// likely is the part of allowed that is tried first, or nil.
	likely *fwk.PreFilterResult
	// toScore is how many feasible nodes to find. It is set only if the search is narrowed.
	toScore int
}

func (s *search) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	if !s.preFiltered {
		s.preFiltered = true
		s.preFilter(ctx, state, pod)
	}
	// The scheduler adds the filters that reject a node to the set.
	return s.nodes(), s.status, s.plugins.Clone()
}

func (s *search) preFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod) {
	ctx, lists := shortlist.Collect(ctx)
	s.allowed, s.status, s.plugins = s.Framework.RunPreFilterPlugins(ctx, state, pod)
	if s.plugins == nil {
		return // A plugin has failed, or has rejected the pod for good.
	}
	for plugin, names := range lists.Allowed {
		s.plugins.Insert(plugin)
		if !s.allowed.AllNodes() {
			names = names.Intersection(s.allowed.NodeNames)
		}
		s.allowed = &fwk.PreFilterResult{NodeNames: names}
	}

	all, _ := s.SnapshotSharedLister().NodeInfos().List() // PreFilter has just done that.
	// A list of most of the nodes would cost more than it saves.
	if s.status.IsSuccess() && len(lists.Likely) > 0 && len(lists.Likely) <= len(all)/2 {
		s.likely = &fwk.PreFilterResult{NodeNames: sets.New[string]()}
		for _, name := range lists.Likely {
			if s.allowed.AllNodes() || s.allowed.NodeNames.Has(name) {
				s.likely.NodeNames.Insert(name)
			}
		}
	}
	if s.nodes().AllNodes() {
		return
	}
	allowed := len(all)
	if !s.allowed.AllNodes() {
		allowed = len(s.allowed.NodeNames)
	}
	s.toScore = s.sampling.nodesToScore(s.Framework, pod, allowed, len(all))
}

// nodes are those that are being searched.
func (s *search) nodes() *fwk.PreFilterResult {
	if s.likely != nil {
		return s.likely
	}
	return s.allowed
}

// PercentageOfNodesToScore is applied to the nodes that are being searched. It is rounded up.
func (s *search) PercentageOfNodesToScore() *int32 {
	if s.nodes().AllNodes() {
		return s.Framework.PercentageOfNodesToScore()
	}
	searched := max(len(s.nodes().NodeNames), s.toScore)
	return new(int32((100*s.toScore + searched - 1) / searched))
}
