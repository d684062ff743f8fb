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
		g := &rejectorGroup{pods: podsByName{}, dependents: map[types.NamespacedName]podsByName{}}
		for _, name := range names {
			g.plugins = append(g.plugins, p.plugins[name])
		}
		p.rejectorGroups[key] = g
	}
	return p.rejectorGroups[key]
}

// put replaces any pod of the same name.
func (g *rejectorGroup) put(pod *v1.Pod) {
	name := nameOf(pod)
	g.drop(name)
	g.pods[name] = pod
	for _, subject := range g.subjectsOf(pod) {
		if g.dependents[subject] == nil {
			g.dependents[subject] = podsByName{}
		}
		g.dependents[subject][name] = pod
	}
}

func (g *rejectorGroup) drop(name types.NamespacedName) {
	pod := g.pods[name]
	if pod == nil {
		return
	}
	delete(g.pods, name)
	for _, subject := range g.subjectsOf(pod) {
		if delete(g.dependents[subject], name); len(g.dependents[subject]) == 0 {
			delete(g.dependents, subject)
		}
	}
}

func (g *rejectorGroup) subjectsOf(pod *v1.Pod) (subjects []types.NamespacedName) {
	for _, plugin := range g.plugins {
		if plugin.selective != nil {
			subjects = append(subjects, plugin.selective.Subjects(pod)...)
		}
	}
	return subjects
}

// wakes reports whether the change would wake the pod if it were in this group.
func (g *rejectorGroup) wakes(logger klog.Logger, by change, pod *v1.Pod) bool {
	return slices.ContainsFunc(g.plugins, func(plugin pluginHints) bool { return by.wakes(logger, pod, plugin.hintsAt(by.event)) })
}

func (g *rejectorGroup) addWoken(logger klog.Logger, by change, woken sets.Set[types.NamespacedName]) {
	for _, plugin := range g.plugins {
		hints := plugin.hintsAt(by.event)
		if len(hints) == 0 {
			continue
		}
		for name, pod := range g.concerned(plugin, by) {
			if !woken.Has(name) && by.wakes(logger, pod, hints) {
				woken.Insert(name)
			}
		}
	}
}

// concerned returns the pods that the plugin must be asked about.
func (g *rejectorGroup) concerned(plugin pluginHints, by change) podsByName {
	if plugin.selective != nil {
		if subject, ok := plugin.selective.Subject(by.before, by.after); ok {
			return g.dependents[subject]
		}
	}
	return g.pods
}
