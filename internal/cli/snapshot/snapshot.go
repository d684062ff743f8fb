// Package snapshot reads a cluster, or a dump of one, into the model that the
// scheduler's rules judge. It decides what is kept of each object, and when a
// dump is too incomplete to judge. It imports the rules, the presets and screen.
package snapshot

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/install/presets"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Snapshot is one moment of a cluster. Its Model has the cluster's own VolumeLimits only, as the scheduler does.
type Snapshot struct {
	*simulator.Model
	// Machines has the presets and Options.Limits too: all that is known of what a node can attach.
	Machines *limits.Rules
	// Gaps say what could not be read, and what that leaves unchecked.
	Gaps []string
	// Unread are the resources that the Gaps are for lack of.
	Unread []string
	// Denied are the kinds that the API server refused to list.
	Denied []cluster.Kind

	// Subjects are the pods that have the name in Options.Subject, finished ones included.
	Subjects []*v1.Pod

	// events are by their pod's key.
	events     map[string][]*v1.Event
	schedulers []string
	supplied   []string
}

// Options say how a cluster is read.
type Options struct {
	// Kinds are those to read from an API server. None means all.
	Kinds []cluster.Kind
	// ZoneKeys mean "zone", beside the built-in ones.
	ZoneKeys []string
	// Schedulers are the names that zonewise serves.
	Schedulers []string
	// Limits are added to the cluster's and the presets, and replace those of the same name.
	Limits []*v1alpha1.VolumeLimit
	// Subject is the pod that the question is about, if any. In a dump, no namespace means any.
	Subject types.NamespacedName
	// Progress, if set, is called after each object.
	Progress func(source string, objects int)
}

// IsOurs reports whether zonewise schedules the pod.
func (s *Snapshot) IsOurs(pod *v1.Pod) bool {
	return slices.Contains(s.schedulers, pod.Spec.SchedulerName)
}

// Usages returns the node's limits with what is in use of each.
func (s *Snapshot) Usages(node *simulator.Node) []limits.LimitUsage {
	load := node.Limits()
	return append(s.Machines.Usages(load), s.Machines.CostUsages(load)...)
}

// IsSupplied reports whether the limit's limit is a preset or from a file, so that no scheduler knows it.
func (s *Snapshot) IsSupplied(limit *limits.LimitUsage) bool {
	return slices.Contains(s.supplied, limit.Limit)
}

// builder collects the objects of a Snapshot.
type builder struct {
	Options
	view     cluster.Static
	snapshot Snapshot
	counts   map[cluster.Kind]int
	total    int
	// latest is the newest time that an object shows.
	latest time.Time
}

func newBuilder(opts Options) *builder {
	return &builder{
		Options: opts, view: cluster.NewStatic(zones.DefaultKeys().With(opts.ZoneKeys...)),
		snapshot: Snapshot{events: map[string][]*v1.Event{}}, counts: map[cluster.Kind]int{},
	}
}

// lack records that a resource could not be read, and what follows from that.
func (b *builder) lack(resource, gap string) {
	b.snapshot.Unread, b.snapshot.Gaps = append(b.snapshot.Unread, resource), append(b.snapshot.Gaps, gap)
}

func (b *builder) add(source string, k *kind, object runtime.Object) {
	b.counts[k.name]++
	if b.total++; b.Progress != nil {
		b.Progress(source, b.total)
	}
	b.notice(object.(metav1.Object).GetCreationTimestamp())
	switch object := object.(type) {
	case *v1.Node:
		b.notice(groups.Readiness(object).LastHeartbeatTime)
	case *v1.Pod:
		if b.isSubject(object.Namespace, object.Name) {
			b.snapshot.Subjects = append(slices.DeleteFunc(b.snapshot.Subjects, func(p *v1.Pod) bool { return p.Namespace == object.Namespace }), object)
		}
	case *v1.Event:
		b.notice(object.LastTimestamp)
		b.addEvent(object)
		return
	}
	trim(object)
	b.view.Put(object)
}

func (b *builder) notice(at metav1.Time) {
	if at.After(b.latest) {
		b.latest = at.Time
	}
}

func (b *builder) isSubject(namespace, name string) bool {
	return name == b.Subject.Name && (b.Subject.Namespace == "" || namespace == b.Subject.Namespace)
}

func (b *builder) finish(now time.Time) (*Snapshot, error) {
	builtIn, err := presets.All()
	if err != nil {
		return nil, err
	}
	s, view := &b.snapshot, b.view.View
	machines := cluster.NewStatic(view.Keys)
	for _, class := range view.Classes.List() {
		machines.Put(class)
	}
	for _, limit := range slices.Concat(builtIn, view.VolumeLimits.List(), b.Limits) {
		machines.Put(limit)
	}
	for _, limit := range machines.VolumeLimits.List() {
		if view.VolumeLimits.Get(limit.Name) == nil {
			s.supplied = append(s.supplied, limit.Name)
		}
	}
	s.Gaps = append(s.Gaps, b.idleLimits()...)
	s.Machines, s.schedulers = limits.NewRules(machines.View), b.Schedulers
	s.Model = simulator.NewCluster(view, groups.NewRegistry(view), limits.NewLedger(view, stopped{now})).Model(now)
	return s, nil
}

// stopped is a clock that stands at the snapshot's moment.
type stopped struct{ at time.Time }

var _ clock.PassiveClock = stopped{}

func (c stopped) Now() time.Time                  { return c.at }
func (c stopped) Since(t time.Time) time.Duration { return c.at.Sub(t) }
