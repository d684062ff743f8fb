package sieve

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Profile is the part of a scheduling profile that the queue goes by.
type Profile interface {
	EnqueueExtensions() []fwk.EnqueueExtensions
	PreEnqueuePlugins() []fwk.PreEnqueuePlugin
}

type profile struct {
	hints map[string][]fwk.ClusterEventWithHint
	gates sets.Set[string]
	// cohorts are by their plugins' names.
	cohorts map[string]*cohort
}

func newProfile(ctx context.Context, plugins Profile) (*profile, error) {
	p := &profile{hints: map[string][]fwk.ClusterEventWithHint{}, gates: sets.New[string](), cohorts: map[string]*cohort{}}
	for _, plugin := range plugins.EnqueueExtensions() {
		hints, err := plugin.EventsToRegister(ctx)
		if err != nil {
			return nil, err
		}
		p.hints[plugin.Name()] = hints
	}
	for _, gate := range plugins.PreEnqueuePlugins() {
		p.gates.Insert(gate.Name())
	}
	return p, nil
}

// A cohort is the pods that the same plugins refused. Its hints are theirs and the gates', which may come to hold any pod.
type cohort struct {
	hints []fwk.ClusterEventWithHint
	pods  map[types.NamespacedName]*v1.Pod
}

func (p *profile) cohortOf(plugins sets.Set[string]) *cohort {
	names := sets.List(plugins.Union(p.gates))
	key := strings.Join(names, " ")
	if p.cohorts[key] == nil {
		c := &cohort{pods: map[types.NamespacedName]*v1.Pod{}}
		for _, name := range names {
			c.hints = append(c.hints, p.hints[name]...)
		}
		p.cohorts[key] = c
	}
	return p.cohorts[key]
}

func (c *cohort) hintsAt(event fwk.ClusterEvent) []fwk.QueueingHintFn {
	var hints []fwk.QueueingHintFn
	for _, hint := range c.hints {
		if framework.MatchClusterEvents(hint.Event, event) {
			hints = append(hints, hint.QueueingHintFn)
		}
	}
	return hints
}

func (c *cohort) addWoken(logger klog.Logger, by change, woken sets.Set[types.NamespacedName]) {
	hints := c.hintsAt(by.event)
	if len(hints) == 0 {
		return
	}
	for name, pod := range c.pods {
		if by.wakes(logger, pod, hints) {
			woken.Insert(name)
		}
	}
}

// A change is an event with its objects, whose type is the stock queue's.
type change struct {
	event         fwk.ClusterEvent
	before, after any
}

// wakes reads the hints as the stock queue does: one that is nil, or fails, says yes.
func (c change) wakes(logger klog.Logger, pod *v1.Pod, hints []fwk.QueueingHintFn) bool {
	return slices.ContainsFunc(hints, func(hint fwk.QueueingHintFn) bool {
		if hint == nil {
			return true
		}
		answer, err := hint(logger, pod, c.before, c.after)
		return err != nil || answer != fwk.QueueSkip
	})
}
