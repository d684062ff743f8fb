// Package why lays out all that bears on one pod: its disks, spread, limits,
// groups and request. It imports the rules, plan, diagnose, screen, snapshot and workloads.
package why

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Report is a pod's story.
type Report struct {
	Pod       workloads.Ref `json:"pod"`
	Scheduler string        `json:"scheduler"`
	diagnose.Diagnosis
	Volumes []Volume `json:"volumes,omitempty"`
	Spread  []Spread `json:"spread,omitempty"`
	// Node and Limits are set for a pod that is bound. Nodes and Groups are for one that is not.
	Node    string   `json:"node,omitempty"`
	Limits  []string `json:"limits,omitempty"`
	Nodes   []Nodes  `json:"nodes,omitempty"`
	Groups  []Group  `json:"groups,omitempty"`
	Request *Request `json:"request,omitempty"`
	Events  []Event  `json:"events,omitempty"`

	waits bool
}

// Volume is the chain from a claim to its zones.
type Volume struct {
	Claim  string `json:"claim"`
	Class  string `json:"class,omitempty"`
	Size   string `json:"size,omitempty"`
	Volume string `json:"volume,omitempty"`
	Driver string `json:"driver,omitempty"`
	// Zones is absent if they cannot be listed. Where says them in words.
	Zones   []string `json:"zones,omitempty"`
	Where   string   `json:"where,omitempty"`
	Problem string   `json:"problem,omitempty"`
}

// Spread is one hard constraint with its counts.
type Spread struct {
	Key        string `json:"key"`
	Selector   string `json:"selector"`
	MaxSkew    int    `json:"maxSkew"`
	MinDomains int    `json:"minDomains"`
	// Waived is set if the pod's disk fixes its zone, and its scheduler therefore does not apply the constraint.
	Waived  bool     `json:"waived,omitempty"`
	Domains []Domain `json:"domains"`
}

// Domain is one zone, or other value of the key, of a Spread.
type Domain struct {
	Name string `json:"name"`
	// Replicas leaves out the pod itself.
	Replicas    int  `json:"replicas"`
	Allowed     bool `json:"allowed"`
	Unavailable bool `json:"unavailable,omitempty"`
}

// Nodes is what the nodes of one zone say to the pod.
type Nodes struct {
	Zone string `json:"zone"`
	diagnose.Tally
}

// Group is a NodeGroup, judged for the pod.
type Group struct {
	Name   string          `json:"name"`
	Method v1alpha1.Method `json:"method"`
	// EligibleIn is empty if WhyNot is set.
	EligibleIn []string `json:"eligibleIn,omitempty"`
	WhyNot     string   `json:"whyNot,omitempty"`
	// Unavailable says, by zone, why the group cannot be counted on there.
	Unavailable map[string]string `json:"unavailable,omitempty"`
}

// Request is the order of the node that is meant for the pod.
type Request struct {
	Group  string          `json:"group"`
	Method v1alpha1.Method `json:"method"`
	v1alpha1.Request
	Age         string `json:"age"`
	Timeout     string `json:"timeout"`
	Placeholder string `json:"placeholder,omitempty"`
}

// Event is the latest one of its reason.
type Event struct {
	Reason  string `json:"reason"`
	Age     string `json:"age"`
	Message string `json:"message"`
}

type teller struct {
	*diagnose.Doctor
	pod *simulator.Pod
}

// Explain tells the story of one of the snapshot's Subjects.
func Explain(s *snapshot.Snapshot, pod *v1.Pod) *Report {
	d := diagnose.New(s)
	t := teller{d, d.Pod(pod, d.ProfileOf(pod))}
	r := &Report{
		Pod: workloads.RefTo(cluster.Pod, pod), Scheduler: cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName), Node: pod.Spec.NodeName,
		Diagnosis: d.Judge(pod), Volumes: t.volumes(), Spread: t.spread(), Events: t.events(),
	}
	if node := d.Node(pod.Spec.NodeName); node != nil {
		for _, limit := range d.Usages(node) {
			r.Limits = append(r.Limits, limit.Reading())
		}
	}
	if r.waits = pod.Spec.NodeName == "" && r.State != diagnose.Ended; r.waits {
		r.Nodes, r.Groups, r.Request = t.nodes(), t.groups(), t.request()
	}
	return r
}

func (t teller) volumes() []Volume {
	var all []Volume
	for i := range t.pod.Volumes {
		v := &t.pod.Volumes[i]
		chain := Volume{Claim: v.ClaimName, Problem: cmp.Or(v.Problem, v.Pin).String()}
		if v.Claim != nil {
			disk := volumes.DiskOfClaim(t.View, v.Claim)
			chain.Class, chain.Driver, chain.Volume = disk.Class, disk.Driver, v.Claim.Spec.VolumeName
			chain.Size = resources.Quantity(v1.ResourceStorage, disk.Bytes).String()
		}
		if v.Problem == nil {
			chain.Zones, _ = v.Zones.Names()
			chain.Where = v.Zones.String()
		}
		all = append(all, chain)
	}
	return all
}

func (t teller) spread() []Spread {
	waived, p := t.pod.Profile.ZoneSpread && slices.ContainsFunc(t.pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
		return spread.IsExempt(t.View, t.pod.Volumes, c.TopologyKey)
	}), t.pod
	if waived {
		// The rules skip such a pod's constraints, so ask them about its like without a disk.
		diskless := *t.pod.Pod
		diskless.Spec.Volumes = nil
		p = t.Pod(&diskless, t.pod.Profile)
	}
	var all []Spread
	for _, c := range p.Spread.Constraints {
		s := Spread{Key: c.Key, Selector: c.Selects(), MaxSkew: c.MaxSkew, MinDomains: c.MinDomains, Waived: waived && spread.IsExempt(t.View, t.pod.Volumes, c.Key), Domains: []Domain{}}
		verdict := c.Skew()
		for _, name := range c.KnownDomains() {
			s.Domains = append(s.Domains, Domain{
				Name: name, Replicas: c.Count(name), Allowed: s.Waived || verdict.Allows(name),
				Unavailable: c.IsZonal() && p.Profile.ZoneSpread && slices.Contains(p.Eligibility.Unavailable, name),
			})
		}
		all = append(all, s)
	}
	return all
}

func (t teller) nodes() []Nodes {
	var all []Nodes
	for _, zone := range append(slices.Clip(t.Layout.Zones), "") {
		for _, tally := range t.Answers(t.pod, zones.Only(zone)) {
			all = append(all, Nodes{zone, tally})
		}
	}
	return all
}

func (t teller) groups() []Group {
	// A group is judged as zonewise would, also for a pod that it does not schedule yet.
	p := t.Pod(t.pod.Pod, simulator.FullProfile())
	var all []Group
	for _, g := range t.Catalog.Groups {
		judged := Group{Name: g.Name, Method: g.Method, Unavailable: map[string]string{}}
		eligible, whyNot := g.Explain(p.Pod, p.Need)
		switch judged.EligibleIn, judged.WhyNot = p.Volumes.Zones().Among(eligible), whyNot; {
		case whyNot != "":
		case len(judged.EligibleIn) == 0:
			judged.WhyNot = fmt.Sprintf("it has %s, and the pod's disks allow %s", screen.Some(eligible), p.Volumes.Zones())
		case !diagnose.Reaches(g, p.Volumes):
			judged.EligibleIn, judged.WhyNot = nil, "a new node of it would not reach the pod's disks"
		}
		if i := slices.IndexFunc(p.Eligibility.Offers, func(o groups.Offer) bool { return o.Group == g }); i >= 0 {
			for _, zone := range judged.EligibleIn {
				if g.IsDisabled(zone) {
					judged.Unavailable[zone] = g.WhyUnavailable(zone, nil)
				} else if mark := p.Eligibility.Offers[i].Failure(zone); mark != nil {
					judged.Unavailable[zone] = fmt.Sprintf("%s, %s ago", cmp.Or(mark.Message, string(mark.Reason)), t.age(mark.At.Time))
				}
			}
		}
		all = append(all, judged)
	}
	return all
}

func (t teller) request() *Request {
	outcome := t.Outcome(t.pod.Pod)
	if outcome.Kind != plan.Ordered {
		return nil
	}
	g, recorded := outcome.Order.Group, diagnose.RequestOf(outcome.Order)
	if recorded == nil {
		return nil
	}
	r := &Request{Group: g.Name, Method: g.Method, Request: *recorded, Age: t.age(recorded.OrderedAt.Time), Timeout: duration.HumanDuration(g.Timeout)}
	for _, pod := range t.View.PlaceholdersOf(recorded.ID) {
		r.Placeholder = pod.Name
	}
	return r
}

func (t teller) events() []Event {
	var all []Event
	for _, e := range t.EventsOf(t.pod.Pod) {
		if !slices.ContainsFunc(all, func(seen Event) bool { return seen.Reason == e.Reason }) {
			all = append(all, Event{e.Reason, t.age(snapshot.LastSeen(e)), e.Message})
		}
	}
	return all
}

func (t teller) age(since time.Time) string { return duration.HumanDuration(max(0, t.Now.Sub(since))) }
