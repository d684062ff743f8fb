// Package why implements `kubectl zonewise why`. It collects everything that affects one pod: its
// disks, its spread constraints, the nodes' limits, the NodeGroups and its request for a node.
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

// Report is a pod's diagnosis, with the evidence for it.
type Report struct {
	Pod       workloads.Ref `json:"pod"`
	Scheduler string        `json:"scheduler"`
	diagnose.Diagnosis
	Volumes []Volume `json:"volumes,omitempty"`
	Spread  []Spread `json:"spread,omitempty"`
	// DiskSpread is set for a replica that is about to create a disk.
	DiskSpread *DiskSpread `json:"diskSpread,omitempty"`
	// Node and Limits are set for a bound pod. Nodes, Groups and Request are set for a pending one.
	Node    string   `json:"node,omitempty"`
	Limits  []string `json:"limits,omitempty"`
	Nodes   []Nodes  `json:"nodes,omitempty"`
	Groups  []Group  `json:"groups,omitempty"`
	Request *Request `json:"request,omitempty"`
	Events  []Event  `json:"events,omitempty"`

	isPending bool
}

// Volume follows one of the pod's claims to its PersistentVolume and its zones.
type Volume struct {
	Claim  string `json:"claim"`
	Class  string `json:"class,omitempty"`
	Size   string `json:"size,omitempty"`
	Volume string `json:"volume,omitempty"`
	Driver string `json:"driver,omitempty"`
	// Zones is absent if the zones are not a finite list, as with "any zone". Where describes them in words in either case.
	Zones   []string `json:"zones,omitempty"`
	Where   string   `json:"where,omitempty"`
	Problem string   `json:"problem,omitempty"`
}

// Spread is one DoNotSchedule topology spread constraint, with the number of replicas in each domain.
type Spread struct {
	Key        string `json:"key"`
	Selector   string `json:"selector"`
	MaxSkew    int    `json:"maxSkew"`
	MinDomains int    `json:"minDomains"`
	// Waived is set if zonewise skips the constraint, because the pod's existing disk confines
	// it to one domain. A claim that has no disk yet waives nothing.
	Waived  bool     `json:"waived,omitempty"`
	Domains []Domain `json:"domains"`
}

// Domain is one value of a constraint's topology key, usually a zone.
type Domain struct {
	Name string `json:"name"`
	// Replicas counts the domain's matching replicas, not including this pod.
	Replicas    int  `json:"replicas"`
	Allowed     bool `json:"allowed"`
	Unavailable bool `json:"unavailable,omitempty"`
}

// Nodes counts the nodes of one zone that accept the pod, or that reject it for the same reason.
type Nodes struct {
	Zone string `json:"zone"`
	diagnose.Tally
}

// Group says whether, and in which zones, a NodeGroup could add a node for the pod.
type Group struct {
	Name   string          `json:"name"`
	Method v1alpha1.Method `json:"method"`
	// EligibleIn is empty if WhyNot is set.
	EligibleIn []string `json:"eligibleIn,omitempty"`
	WhyNot     string   `json:"whyNot,omitempty"`
	// Unavailable maps each zone in which the group has failed or is disabled to the reason.
	Unavailable map[string]string `json:"unavailable,omitempty"`
	// Mistakes describe the zones in the group's spec that are probably mistyped, or that its autoscaler declines.
	Mistakes []string `json:"mistakes,omitempty"`
}

// Request is the entry of a NodeGroup's status.requests that orders a node for the pod.
type Request struct {
	Group  string          `json:"group"`
	Method v1alpha1.Method `json:"method"`
	v1alpha1.Request
	Age         string `json:"age"`
	Timeout     string `json:"timeout"`
	Placeholder string `json:"placeholder,omitempty"`
}

// Event is the pod's most recent event with a given reason.
type Event struct {
	Reason  string `json:"reason"`
	Age     string `json:"age"`
	Message string `json:"message"`
}

type explainer struct {
	*diagnose.Diagnoser
	pod *simulator.Pod
}

// Explain builds the report for a pod, which must be one of the snapshot's Subjects.
func Explain(s *snapshot.Snapshot, pod *v1.Pod) *Report {
	d := diagnose.New(s)
	x := explainer{d, d.Pod(pod, d.ProfileOf(pod))}
	r := &Report{
		Pod: workloads.RefTo(cluster.Pod, pod), Scheduler: cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName), Node: pod.Spec.NodeName,
		Diagnosis: d.Diagnose(pod), Volumes: x.volumes(), Spread: x.spread(), Events: x.events(),
	}
	if node := d.Node(pod.Spec.NodeName); node != nil {
		for _, limit := range d.Usages(node) {
			// A limit of zero bans a kind of disk. It is of no interest unless the node has such a disk.
			if limit.Used > 0 || limit.Most > 0 {
				r.Limits = append(r.Limits, limit.Reading())
			}
		}
	}
	if r.isPending = pod.Spec.NodeName == "" && r.State != diagnose.Ended; r.isPending {
		r.DiskSpread, r.Nodes, r.Groups, r.Request = x.diskSpread(), x.nodes(), x.groups(), x.request()
	}
	return r
}

func (x explainer) volumes() []Volume {
	var all []Volume
	for i := range x.pod.Volumes {
		v := &x.pod.Volumes[i]
		entry := Volume{Claim: v.ClaimName, Problem: cmp.Or(v.Problem, v.Pin).String()}
		if v.Claim != nil {
			disk := volumes.DiskOfClaim(x.View, v.Claim)
			entry.Class, entry.Driver, entry.Volume = disk.Class, disk.Driver, v.Claim.Spec.VolumeName
			entry.Size = resources.Quantity(v1.ResourceStorage, disk.Bytes).String()
		}
		if v.Problem == nil {
			entry.Zones, _ = v.Zones.Names()
			entry.Where = v.Zones.String()
		}
		all = append(all, entry)
	}
	return all
}

func (x explainer) spread() []Spread {
	waived, p := x.pod.Profile.ZoneSpread && slices.ContainsFunc(x.pod.Profile.ConstraintsOf(x.pod.Pod), func(c v1.TopologySpreadConstraint) bool {
		return spread.IsExempt(x.View, x.pod.Volumes, c.TopologyKey)
	}), x.pod
	if waived {
		// The rules skip a waived constraint, but we still want to show its counts. So evaluate a
		// copy of the pod that has no volumes.
		diskless := *x.pod.Pod
		diskless.Spec.Volumes = nil
		p = x.Pod(&diskless, x.pod.Profile)
	}
	var all []Spread
	for _, c := range p.Spread.Constraints {
		s := Spread{Key: c.Key, Selector: c.Selects(), MaxSkew: c.MaxSkew, MinDomains: c.MinDomains, Waived: waived && spread.IsExempt(x.View, x.pod.Volumes, c.Key), Domains: []Domain{}}
		skew := c.Skew()
		for _, name := range c.KnownDomains() {
			s.Domains = append(s.Domains, Domain{
				Name: name, Replicas: c.Count(name), Allowed: s.Waived || skew.Allows(name),
				Unavailable: c.IsZonal() && p.Profile.ZoneSpread && slices.Contains(p.Eligibility.Unavailable, name),
			})
		}
		all = append(all, s)
	}
	return all
}

func (x explainer) nodes() []Nodes {
	var all []Nodes
	for _, zone := range append(slices.Clip(x.Layout.Zones), "") {
		for _, tally := range x.Answers(x.pod, zones.Only(zone)) {
			all = append(all, Nodes{zone, tally})
		}
	}
	return all
}

func (x explainer) groups() []Group {
	// Evaluate the groups with zonewise's full profile even for another scheduler's pod, to show
	// what switching to zonewise would offer.
	p := x.Pod(x.pod.Pod, x.ProfileFor(x.pod.Pod))
	var all []Group
	for _, g := range x.Catalog.Groups {
		group := Group{Name: g.Name, Method: g.Method, Unavailable: map[string]string{}}
		eligible, whyNot := g.Explain(p.Pod, p.Need)
		switch group.EligibleIn, group.WhyNot = p.Volumes.Zones().Among(eligible), whyNot; {
		case whyNot != "":
		case len(group.EligibleIn) == 0:
			group.WhyNot = fmt.Sprintf("it has %s, and the pod's disks allow %s", screen.Some(eligible), p.Volumes.Zones())
		case len(diagnose.Reaching(p, g, group.EligibleIn)) == 0:
			group.EligibleIn, group.WhyNot = nil, "a new node of it would not reach the pod's disks"
		}
		if i := slices.IndexFunc(p.Eligibility.Offers, func(o groups.Offer) bool { return o.Group == g }); i >= 0 {
			for _, zone := range group.EligibleIn {
				if g.IsDisabled(zone) {
					group.Unavailable[zone] = g.WhyUnavailable(zone, nil)
				} else if failure := p.Eligibility.Offers[i].Failure(zone); failure != nil {
					group.Unavailable[zone] = fmt.Sprintf("%s, %s ago", cmp.Or(failure.Message, string(failure.Reason)), x.age(failure.At.Time))
				}
			}
		}
		for _, m := range g.Misspellings() {
			group.Mistakes = append(group.Mistakes, m.Message)
		}
		group.Mistakes = append(group.Mistakes, g.Declines(&g.Status)...)
		all = append(all, group)
	}
	return all
}

func (x explainer) request() *Request {
	outcome := x.Outcome(x.pod.Pod)
	if outcome.Kind != plan.Ordered {
		return nil
	}
	g, recorded := outcome.Order.Group, diagnose.RequestOf(outcome.Order)
	if recorded == nil {
		return nil
	}
	r := &Request{Group: g.Name, Method: g.Method, Request: *recorded, Age: x.age(recorded.OrderedAt.Time), Timeout: duration.HumanDuration(g.Timeout)}
	for _, pod := range x.View.PlaceholdersOf(recorded.ID) {
		r.Placeholder = pod.Name
	}
	return r
}

func (x explainer) events() []Event {
	var all []Event
	for _, e := range x.EventsOf(x.pod.Pod) {
		if !slices.ContainsFunc(all, func(seen Event) bool { return seen.Reason == e.Reason }) {
			all = append(all, Event{e.Reason, x.age(snapshot.LastSeen(e)), e.Message})
		}
	}
	return all
}

func (x explainer) age(since time.Time) string {
	return duration.HumanDuration(max(0, x.Now.Sub(since)))
}
