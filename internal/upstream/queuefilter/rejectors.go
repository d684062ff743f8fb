package queuefilter

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// Profile is the part of a scheduling profile that the filter needs.
type Profile interface {
	EnqueueExtensions() []fwk.EnqueueExtensions
	PreEnqueuePlugins() []fwk.PreEnqueuePlugin
}

type profile struct {
	plugins map[string]pluginHints
	// gates are the names of the PreEnqueue plugins.
	gates sets.Set[string]
	// rejectorGroups are keyed by the names of their plugins, sorted and joined.
	rejectorGroups map[string]*rejectorGroup
}

func newProfile(ctx context.Context, plugins Profile) (*profile, error) {
	p := &profile{plugins: map[string]pluginHints{}, gates: sets.New[string](), rejectorGroups: map[string]*rejectorGroup{}}
	for _, plugin := range plugins.EnqueueExtensions() {
		hints, err := plugin.EventsToRegister(ctx)
		if err != nil {
			return nil, err
		}
		selective, _ := plugin.(Selective)
		p.plugins[plugin.Name()] = pluginHints{hints, selective}
	}
	for _, gate := range plugins.PreEnqueuePlugins() {
		p.gates.Insert(gate.Name())
	}
	return p, nil
}

type podsByName map[types.NamespacedName]*v1.Pod

// A rejectorGroup holds the pods that were rejected by the same set of plugins. It uses the queueing hints of those
// plugins, and of all PreEnqueue plugins, since one of these may start to block any pod.
type rejectorGroup struct {
	plugins []pluginHints
	pods    podsByName
	// dependents indexes the pods by the Subjects that the Selective plugins name for them.
	dependents map[types.NamespacedName]podsByName
}

func (p *profile) groupOf(plugins sets.Set[string]) *rejectorGroup {
	names := sets.List(plugins.Union(p.gates))
	key := strings.Join(names, " ")
	if p.rejectorGroups[key] == nil {
		c := &rejectorGroup{pods: podsByName{}, dependents: map[types.NamespacedName]podsByName{}}
		for _, name := range names {
			c.plugins = append(c.plugins, p.plugins[name])
		}
		p.rejectorGroups[key] = c
	}
	return p.rejectorGroups[key]
}

// put replaces any pod of the same name.
func (c *rejectorGroup) put(pod *v1.Pod) {
	name := nameOf(pod)
	c.drop(name)
	c.pods[name] = pod
	for _, subject := range c.subjectsOf(pod) {
		if c.dependents[subject] == nil {
			c.dependents[subject] = podsByName{}
		}
		c.dependents[subject][name] = pod
	}
}

func (c *rejectorGroup) drop(name types.NamespacedName) {
	pod := c.pods[name]
	if pod == nil {
		return
	}
	delete(c.pods, name)
	for _, subject := range c.subjectsOf(pod) {
		if delete(c.dependents[subject], name); len(c.dependents[subject]) == 0 {
			delete(c.dependents, subject)
		}
	}
}

func (c *rejectorGroup) subjectsOf(pod *v1.Pod) (subjects []types.NamespacedName) {
	for _, v := range c.plugins {
		if v.selective != nil {
			subjects = append(subjects, v.selective.Subjects(pod)...)
		}
	}
	return subjects
}

// wakes reports whether the change would wake the pod if it were in this group.
func (c *rejectorGroup) wakes(logger klog.Logger, by change, pod *v1.Pod) bool {
	return slices.ContainsFunc(c.plugins, func(v pluginHints) bool { return by.wakes(logger, pod, v.hintsAt(by.event)) })
}

func (c *rejectorGroup) addWoken(logger klog.Logger, by change, woken sets.Set[types.NamespacedName]) {
	for _, v := range c.plugins {
		hints := v.hintsAt(by.event)
		if len(hints) == 0 {
			continue
		}
		for name, pod := range c.concerned(v, by) {
			if !woken.Has(name) && by.wakes(logger, pod, hints) {
				woken.Insert(name)
			}
		}
	}
}

// concerned returns the pods that the plugin must be asked about.
func (c *rejectorGroup) concerned(v pluginHints, by change) podsByName {
	if v.selective != nil {
		if subject, ok := v.selective.Subject(by.before, by.after); ok {
			return c.dependents[subject]
		}
	}
	return c.pods
}
