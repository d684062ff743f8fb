package plan

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/resources"
	"zonewise.dev/zonewise/internal/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

type planner struct {
	Input
	plan   *Plan
	budget *budget
	// doubting is set while zones that have failed may be asked.
	doubting bool

	menus map[menuKey]*menu
	waits map[waitKey]bool
	// created has the creation time of the oldest pod of each Eligibility.
	created map[*groups.Eligibility]time.Time
	// members counts each place's nodes, planned ones included.
	members map[Place]int
	// hasMember are the places with a node that exists.
	hasMember sets.Set[Place]
	refusals  refusals
	// stockFits and stockLoad are how an autoscaler would seat pods on the nodes that exist.
	stockFits map[*Pod]bool
	stockLoad map[*fit.Node]stockLoad
	// typical has a new, empty node of each place.
	typical map[Place]*fit.Node
}

func newPlanner(in Input) *planner {
	p := &planner{
		Input: in, budget: newBudget(in), refusals: newRefusals(in),
		plan:  &Plan{Outcomes: make(map[types.UID]Outcome, len(in.Pods)), Waiting: map[Place]int{}},
		menus: map[menuKey]*menu{}, waits: map[waitKey]bool{}, created: map[*groups.Eligibility]time.Time{}, members: map[Place]int{},
		stockFits: map[*Pod]bool{}, stockLoad: map[*fit.Node]stockLoad{}, typical: map[Place]*fit.Node{},
	}
	for _, g := range in.Model.Catalog.Groups {
		for _, node := range in.Model.Members(g) {
			p.members[Place{g.Name, in.Model.View.Keys.Of(node)}]++
		}
	}
	p.hasMember = sets.KeySet(p.members)
	for _, pod := range in.Pods {
		if oldest, known := p.created[pod.Eligibility]; !known || pod.CreationTimestamp.Time.Before(oldest) {
			p.created[pod.Eligibility] = pod.CreationTimestamp.Time
		}
	}
	return p
}

// seat finds the pod a place, and reports whether it has.
func (p *planner) seat(pod *Pod) bool {
	m := p.Model
	if pod.Problem != "" || !demand.IsConcerned(pod.Pod) && !pod.isParticular() {
		return false
	}
	within, allows := m.Zones(pod.Pod), m.Welcome(pod.Pod)
	welcome := func(n *fit.Node) bool { return allows(n) && (pod.Refuses == nil || !pod.Refuses(n)) }
	for survey := range m.Surveys(pod.Pod, within) {
		if n := m.First(pod.Pod, &survey.Fits, welcome); n != nil {
			m.Seat(pod.Pod, n)
			if pod.Demand.FitsNow {
				p.plan.Outcomes[pod.UID] = Outcome{Kind: Fits, Node: n, Covered: pod.Covered}
			} else {
				p.plan.Outcomes[pod.UID] = Outcome{Kind: Follows}
			}
			return true
		}
	}
	if !pod.isParticular() {
		return false
	}
	menu := p.menuFor(pod, within)
	return p.seatBooting(pod, menu, within, welcome) || p.doubting && p.follow(pod, menu, welcome) ||
		p.share(pod, menu, welcome) || p.open(pod, menu, welcome)
}

// seatBooting counts only on nodes that have the labels of an eligible group. Of any other node, it is not known what it will become.
func (p *planner) seatBooting(pod *Pod, menu *menu, within zones.Set, allows func(*fit.Node) bool) bool {
	m := p.Model
	welcome := func(n *fit.Node) bool { return allows(n) && menu.of(m.Catalog, n.Node, n.Zone) != nil }
	for survey := range m.Surveys(pod.Pod, within) {
		n := m.First(pod.Pod, &survey.Coming, welcome)
		if n == nil {
			// A usable node may lack only the zone label that its driver adds.
			n = p.awaitingLabels(pod, survey.Fits, welcome)
		}
		if n == nil {
			continue
		}
		m.Seat(pod.Pod, n)
		outcome := Outcome{Kind: Booting, Node: n}
		if o := menu.of(m.Catalog, n.Node, n.Zone); o.offer.Barred == "" {
			// An autoscaler counts on a node that is not Ready. Once it is, and still refuses the pod, the autoscaler would add another.
			ready := groups.Readiness(m.Node(n.Name).Node).Status == v1.ConditionTrue
			outcome.Covered = pod.Covered || o.why != "" || ready && o.offer.Group.Method != v1alpha1.MethodNone
			p.waitForNode(pod, o)
		}
		p.plan.Outcomes[pod.UID] = outcome
		return true
	}
	return false
}

func (p *planner) awaitingLabels(pod *Pod, fits []*fit.Node, welcome func(*fit.Node) bool) *fit.Node {
	m := p.Model
	for _, n := range fits {
		if n.Group == nil || pod.Reaches(m, n) {
			continue
		}
		if twin := m.Booted(n); twin != nil && welcome(twin) && !m.Carries(pod.Pod, twin).Refuses() {
			return twin
		}
	}
	return nil
}

// share puts the pod on a node that is already planned.
func (p *planner) share(pod *Pod, menu *menu, welcome func(*fit.Node) bool) bool {
	for i := menu.passed[p.doubting]; i < len(p.plan.Orders); i++ {
		order := p.plan.Orders[i]
		o := menu.byPlace[order.Place()]
		switch {
		case o == nil || !o.askable() || o.doubtful != p.doubting || order.variety != p.Model.Variety(pod.Pod, o.offer, o.zone) ||
			p.Model.Carries(pod.Pod, order.node).Refuses():
			if i == menu.passed[p.doubting] {
				menu.passed[p.doubting]++
			}
		case welcome(order.node) && p.mayAsk(pod, o) && (p.doubting || !p.stateOf(order.Group).hasLeft(pod, order)):
			p.board(pod, order, p.alternativesTo(o, pod, menu, welcome))
			return true
		}
	}
	return false
}

// mayAsk reports whether a request by the option would not be seen beside the pod, by an autoscaler that would add a node for both.
func (p *planner) mayAsk(pod *Pod, o *option) bool {
	return o.mark == nil || p.isIgnored(pod, o.offer.Group)
}

// mostTries bounds the options that are tried for one pod, among a thousand groups.
const mostTries = 32

// draft returns an order by the best option whose new node would take the pod, or nil.
func (p *planner) draft(pod *Pod, menu *menu, doubtful bool, welcome func(*fit.Node) bool) (*Order, *option) {
	m := p.Model
	var tried []*option
	for o := p.best(pod, menu, doubtful, nil); o != nil && len(tried) < mostTries; o = p.best(pod, menu, doubtful, tried) {
		g := o.offer.Group
		order := &Order{
			Group: g, Zone: o.zone, Method: g.Method, Namespace: pod.Namespace, Why: o.why,
			variety: m.Variety(pod.Pod, o.offer, o.zone), Resources: resources.Amounts{},
		}
		order.node, order.sized = m.Planned(g, o.zone, order.variety, p.stateOf(g).Unsized)
		if welcome(order.node) && m.HasPoolFor(pod.Pod, order.node) {
			return order, o
		}
		tried = append(tried, o)
	}
	return nil, nil
}

// follow seats a pod that could count on a zone and is still here in the second pass. Doubtful seats have made way for it, so it orders nothing.
func (p *planner) follow(pod *Pod, menu *menu, welcome func(*fit.Node) bool) bool {
	order, _ := p.draft(pod, menu, false, welcome)
	if order != nil {
		p.Model.Seat(pod.Pod, order.node)
		p.plan.Outcomes[pod.UID] = Outcome{Kind: Follows}
	}
	return order != nil
}

// open plans a node for the pod.
func (p *planner) open(pod *Pod, menu *menu, welcome func(*fit.Node) bool) bool {
	order, o := p.draft(pod, menu, p.doubting, welcome)
	if order == nil {
		return false
	}
	if !p.budget.canContinue(o) && p.awaitBoot(pod) {
		return true
	}
	p.budget.spend(order)
	p.members[o.place()]++
	p.plan.Orders = append(p.plan.Orders, order)
	p.board(pod, order, p.alternativesTo(o, pod, menu, welcome))
	return true
}

// awaitBoot keeps a pod that a request covered from opening another while a node of its menu boots.
// Seats are greedy, so this plan may pack the booting nodes worse than the one that ordered them.
func (p *planner) awaitBoot(pod *Pod) bool {
	if !pod.Covered {
		return false
	}
	for _, o := range p.menuFor(pod, pod.Demand.Zones).options {
		for _, node := range p.Model.Members(o.offer.Group) {
			if n := p.Model.Node(node.Name); n != nil && n.Phase == groups.Booting && n.Zone == o.zone {
				p.plan.Outcomes[pod.UID] = Outcome{Kind: Booting, Node: n, Covered: true}
				p.waitForNode(pod, o)
				return true
			}
		}
	}
	return false
}
