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
)

// Profile is the part of a scheduling profile that the queue goes by.
type Profile interface {
	EnqueueExtensions() []fwk.EnqueueExtensions
	PreEnqueuePlugins() []fwk.PreEnqueuePlugin
}

type profile struct {
	voices map[string]voice
	gates  sets.Set[string]
	// cohorts are by their plugins' names.
	cohorts map[string]*cohort
}

func newProfile(ctx context.Context, plugins Profile) (*profile, error) {
	p := &profile{voices: map[string]voice{}, gates: sets.New[string](), cohorts: map[string]*cohort{}}
	for _, plugin := range plugins.EnqueueExtensions() {
		hints, err := plugin.EventsToRegister(ctx)
		if err != nil {
			return nil, err
		}
		selective, _ := plugin.(Selective)
		p.voices[plugin.Name()] = voice{hints, selective}
	}
	for _, gate := range plugins.PreEnqueuePlugins() {
		p.gates.Insert(gate.Name())
	}
	return p, nil
}

type podsByName map[types.NamespacedName]*v1.Pod

// A cohort is the pods that the same plugins refused. Its voices are theirs and the gates', which may come to hold any pod.
type cohort struct {
	voices []voice
	pods   podsByName
	// dependents are by the subjects that any voice names for them.
	dependents map[types.NamespacedName]podsByName
}

func (p *profile) cohortOf(plugins sets.Set[string]) *cohort {
	names := sets.List(plugins.Union(p.gates))
	key := strings.Join(names, " ")
	if p.cohorts[key] == nil {
		c := &cohort{pods: podsByName{}, dependents: map[types.NamespacedName]podsByName{}}
		for _, name := range names {
			c.voices = append(c.voices, p.voices[name])
		}
		p.cohorts[key] = c
	}
	return p.cohorts[key]
}

// put replaces any pod of the same name.
func (c *cohort) put(pod *v1.Pod) {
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

func (c *cohort) drop(name types.NamespacedName) {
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

func (c *cohort) subjectsOf(pod *v1.Pod) (subjects []types.NamespacedName) {
	for _, v := range c.voices {
		if v.selective != nil {
			subjects = append(subjects, v.selective.Subjects(pod)...)
		}
	}
	return subjects
}

// wakes reports whether the change would wake the pod, were it in the cohort.
func (c *cohort) wakes(logger klog.Logger, by change, pod *v1.Pod) bool {
	return slices.ContainsFunc(c.voices, func(v voice) bool { return by.wakes(logger, pod, v.hintsAt(by.event)) })
}

func (c *cohort) addWoken(logger klog.Logger, by change, woken sets.Set[types.NamespacedName]) {
	for _, v := range c.voices {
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

// concerned returns the pods that the voice must be asked about.
func (c *cohort) concerned(v voice, by change) podsByName {
	if v.selective != nil {
		if subject, ok := v.selective.Subject(by.before, by.after); ok {
			return c.dependents[subject]
		}
	}
	return c.pods
}
