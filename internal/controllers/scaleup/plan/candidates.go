package plan

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// option is one place where a node would serve a pod.
type option struct {
	offer *groups.Offer
	zone  string
	// why says what the group's autoscaler would get wrong. If it is "", zonewise leaves the pod to it, and opens no request.
	why string
	// continues is set if a request that hides the pod already may go on, though zonewise would not open it now.
	// The autoscaler may be acting on it.
	continues bool
	disabled  bool
	// full is set if the group has its maxNodes.
	full bool
	// failure is the failure that blames the zone, or nil.
	failure *v1alpha1.Failure
	// trouble and halted are as in GroupState. refused says that the zone's nodes have not helped such pods.
	trouble, halted, refused string
	// failing is set if a request here cannot be counted on.
	failing bool
	// extras counts what makes the group special: its taints and devices.
	extras int
}

func (o *option) place() Place { return Place{o.offer.Group.Name, o.zone} }

func (o *option) isOpen() bool { return o.offer.Barred == "" && !o.disabled }

func (o *option) askable() bool {
	return o.isOpen() && (o.why != "" || o.continues) && o.halted == "" && o.refused == ""
}

// isLeftToAutoscaler reports whether the group's autoscaler can be expected to serve the pod by itself.
func (o *option) isLeftToAutoscaler() bool {
	return o.isOpen() && o.why == "" && o.failure == nil && !o.full && o.offer.Group.Method != v1alpha1.MethodNone
}

// whyFailed says why the zone is Unavailable for the pod, or is "".
func (o *option) whyFailed() string {
	if o.failure == nil {
		return ""
	}
	return fmt.Sprintf("zone %s is Unavailable: %s", o.zone, o.failure.Message)
}

// candidateSet is the options of all pods that have the same ones.
type candidateSet struct {
	namespace string
	need      v1alpha1.Need
	// options has those of one group together.
	options []*option
	byPlace map[Place]*option
	byZone  map[string][]*option

	// spent and passed are by whether the options are failing. passed counts the plan's first orders, which will take no more such pods.
	spent  map[bool]bool
	passed map[bool]int
	// unplaced is the outcome of the pods that find no seat, once it is known.
	unplaced *Outcome
}

type candidatesKey struct {
	eligibility               *groups.Eligibility
	need                      v1alpha1.Need
	zones                     string
	misses                    demand.Misses
	assisted, covered, orders bool
}

func (p *planner) candidatesFor(pod *Pod, within zones.Set) *candidateSet {
	key := candidatesKey{pod.Eligibility, pod.Digest, within.String(), pod.misses(), pod.Assisted, pod.Covered, pod.Profile.ZoneDemand}
	if m := p.candidates[key]; m != nil {
		return m
	}

	m := &candidateSet{
		namespace: pod.Namespace, need: pod.Digest,
		byPlace: map[Place]*option{}, byZone: map[string][]*option{}, spent: map[bool]bool{}, passed: map[bool]int{},
	}
	for i := range pod.Eligibility.Offers {
		offer := &pod.Eligibility.Offers[i]
		g, state := offer.Group, p.stateOf(offer.Group)
		if pod.Assisted && g.Method != v1alpha1.MethodWalk && g.Method != v1alpha1.MethodAWSLaunch ||
			slices.ContainsFunc(pod.Volumes, func(v volumes.Volume) bool { return !g.Reaches(v.Terms) }) {
			continue
		}
		full := g.Spec.MaxNodes != nil && len(p.Model.Members(g)) >= int(*g.Spec.MaxNodes)
		for _, zone := range within.Among(offer.Zones) {
			o := &option{
				offer: offer, zone: zone, extras: len(g.Taints) + devicesIn(g.Allocatable), disabled: g.IsDisabled(zone), full: full,
				trouble: state.Trouble[zone], halted: state.Halted[zone], refused: p.refusals.stop(pod.Digest, zone, within),
			}
			if failure := offer.Failure(zone); groups.BlamesZone(failure) {
				o.failure = failure
			}
			if o.failing = o.failure != nil || o.trouble != ""; key.orders && g.Method != v1alpha1.MethodNone {
				o.why, o.continues = whyStepIn(g, key.misses, within), key.covered && p.budget.hasRequests(o)
			}
			m.options, m.byPlace[o.place()], m.byZone[zone] = append(m.options, o), o, append(m.byZone[zone], o)
		}
	}
	// One group whose autoscaler can serve the pod is enough, and it can only while it sees the pod.
	if slices.ContainsFunc(m.options, (*option).isLeftToAutoscaler) {
		for _, o := range m.options {
			o.why = ""
		}
	}
	p.candidates[key] = m
	return m
}

// of returns the option that the node would have come by, or nil. That of a group which the node is a member of goes first.
func (m *candidateSet) of(catalog *groups.Catalog, node *v1.Node, zone string) *option {
	var selecting *option
	for _, o := range m.byZone[zone] {
		if !o.offer.Group.Selects(node) {
			continue
		}
		if slices.Contains(catalog.Of(node), o.offer.Group) {
			return o
		}
		selecting = cmp.Or(selecting, o)
	}
	return selecting
}
