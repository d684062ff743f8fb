package plan

import (
	"fmt"
	"slices"

	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/scaleup/method"
	"zonewise.dev/zonewise/internal/volumes"
	"zonewise.dev/zonewise/internal/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// option is one place where a node would serve a pod.
type option struct {
	offer *groups.Offer
	zone  string
	shape string
	// permitted is whether the pod's namespace may order from the group.
	permitted bool
	// left is set if the group's method asks for nothing.
	left     bool
	disabled bool
	mark     *v1alpha1.Failure
	// trouble and halted are as in GroupState.
	trouble, halted string
	// doubtful is set if a request here cannot be counted on.
	doubtful bool
	// extras counts what makes the group special: its taints and devices.
	extras int
}

func (o *option) place() Place { return Place{o.offer.Group.Name, o.zone} }

func (o *option) askable() bool { return o.permitted && !o.left && !o.disabled && o.halted == "" }

// amiss says why the zone is Unavailable for the pod, or is "".
func (o *option) amiss() string {
	if o.mark == nil {
		return ""
	}
	return fmt.Sprintf("zone %s is Unavailable: %s", o.zone, o.mark.Message)
}

// menu is the options of all pods that have the same ones.
type menu struct {
	namespace string
	// options has those of one group together.
	options []*option
	byPlace map[Place]*option

	// spent, waited and passed are by whether the options are doubtful. passed counts the plan's first orders, which will take no more such pods.
	spent, waited map[bool]bool
	passed        map[bool]int
	why           string
}

type menuKey struct {
	shape, namespace, zones, topology string
	assisted, unseen, orders          bool
}

func (p *planner) menuFor(pod *Pod, within zones.Set) *menu {
	key := menuKey{shape: pod.Shape, namespace: pod.Namespace, zones: within.String(), assisted: pod.Assisted, unseen: pod.Demand.Unseen, orders: pod.Profile.ZoneDemand}
	for i := range pod.Volumes {
		for _, term := range pod.Volumes[i].Terms {
			for _, r := range term.MatchExpressions {
				if !p.Model.View.Keys.Has(r.Key) {
					key.topology += r.String()
				}
			}
		}
	}
	if m := p.menus[key]; m != nil {
		return m
	}

	m := &menu{namespace: pod.Namespace, byPlace: map[Place]*option{}, spent: map[bool]bool{}, waited: map[bool]bool{}, passed: map[bool]int{}}
	for i := range pod.Eligibility.Offers {
		offer := &pod.Eligibility.Offers[i]
		g, state := offer.Group, p.stateOf(offer.Group)
		if pod.Assisted && g.Method != v1alpha1.MethodWalk && g.Method != v1alpha1.MethodAWSLaunch ||
			slices.ContainsFunc(pod.Volumes, func(v volumes.Volume) bool { return !g.Reaches(v.Terms) }) {
			continue
		}
		permitted, left, extras := g.Permits(p.Model.View, pod.Namespace), !pod.Profile.ZoneDemand || method.Leaves(g.Method, pod.Demand.Unseen), len(g.Taints)+devicesIn(g.Allocatable)
		for _, zone := range within.Among(offer.Zones) {
			o := &option{
				offer: offer, zone: zone, shape: pod.Shape, permitted: permitted, left: left, extras: extras,
				disabled: g.IsDisabled(zone), mark: offer.Mark(zone), trouble: state.Trouble[zone], halted: state.Halted[zone],
			}
			o.doubtful = o.mark != nil || o.trouble != ""
			m.options, m.byPlace[o.place()] = append(m.options, o), o
		}
	}
	p.menus[key] = m
	return m
}

// of returns the option of one of the groups in the zone, or nil.
func (m *menu) of(owners []*groups.Group, zone string) *option {
	for _, g := range owners {
		if o := m.byPlace[Place{g.Name, zone}]; o != nil {
			return o
		}
	}
	return nil
}
