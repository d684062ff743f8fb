package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/resources"
	"zonewise.dev/zonewise/internal/zones"
)

type planner struct {
	Input
	plan   *Plan
	budget *budget
	// doubting is set while zones that have failed may be asked.
	doubting bool

	menus map[menuKey]*menu
	waits map[waitKey]bool
	// created has the creation time of the oldest pod of each Shape.
	created map[string]time.Time
	// members counts each place's nodes, planned ones included.
	members map[Place]int
	// gaveUp says why a pod orders no more nodes.
	gaveUp map[types.UID]string
}

func newPlanner(in Input) *planner {
	p := &planner{
		Input: in,
		plan:  &Plan{Outcomes: make(map[types.UID]Outcome, len(in.Pods)), Waiting: map[Place]int{}},
		menus: map[menuKey]*menu{}, waits: map[waitKey]bool{}, members: map[Place]int{},
	}
	for _, g := range in.Model.Catalog.Groups {
		for _, node := range in.Model.Members(g) {
			p.members[Place{g.Name, in.Model.View.Keys.Of(node)}]++
		}
	}
	p.created = map[string]time.Time{}
	for _, pod := range in.Pods {
		if oldest, known := p.created[pod.Shape]; !known || pod.CreationTimestamp.Time.Before(oldest) {
			p.created[pod.Shape] = pod.CreationTimestamp.Time
		}
	}
	p.budget, p.gaveUp = newBudget(in), refusedTwice(in)
	return p
}

func (p *planner) mayOrder(pod *Pod) bool {
	return pod.StepsIn() && p.gaveUp[pod.UID] == "" && p.Caps.Admits(pod.Pod.Pod)
}

// seat finds the pod a place, and reports whether it has.
func (p *planner) seat(pod *Pod) bool {
	m := p.Model
	if pod.Problem != "" || !demand.IsConcerned(pod.Pod) && !pod.StepsIn() {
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
	if !p.mayOrder(pod) {
		return false
	}
	menu := p.menuFor(pod, within)
	return p.seatBooting(pod, menu, within, welcome) || p.doubting && p.follow(pod, menu, welcome) ||
		p.share(pod, menu, welcome) || p.open(pod, menu, welcome)
}

// seatBooting counts only on members of a group that is eligible. Of any other node, it is not known what it will become.
func (p *planner) seatBooting(pod *Pod, menu *menu, within zones.Set, allows func(*fit.Node) bool) bool {
	m := p.Model
	welcome := func(n *fit.Node) bool { return allows(n) && menu.of(m.Catalog.Of(n.Node), n.Zone) != nil }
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
		if o := menu.of(m.Catalog.Of(n.Node), n.Zone); o.permitted {
			outcome.Covered = !o.left || pod.Covered
			p.wait(o)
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
		case welcome(order.node) && (p.doubting || !p.stateOf(order.Group).hasLeft(pod, order)):
			p.board(pod, order, o)
			return true
		}
	}
	return false
}

// mostTries bounds the options that are tried for one pod, among a thousand groups.
const mostTries = 32

// draft returns an order by the best option whose new node would take the pod, or nil.
func (p *planner) draft(pod *Pod, menu *menu, doubtful bool, welcome func(*fit.Node) bool) (*Order, *option) {
	m := p.Model
	var tried []*option
	for o := p.best(menu, doubtful, nil); o != nil && len(tried) < mostTries; o = p.best(menu, doubtful, tried) {
		g := o.offer.Group
		order := &Order{Group: g, Zone: o.zone, Method: g.Method, Namespace: pod.Namespace, variety: m.Variety(pod.Pod, o.offer, o.zone), Resources: resources.Amounts{}}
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
	p.board(pod, order, o)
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
				p.wait(o)
				return true
			}
		}
	}
	return false
}

// best returns the option to open a node by, among the doubtful ones or the others. It is nil if none has a budget.
func (p *planner) best(menu *menu, doubtful bool, tried []*option) *option {
	// Budgets only shrink, but for what a takeover frees, which the next plan uses.
	if menu.spent[doubtful] {
		return nil
	}
	rank := func(o *option) int {
		if p.budget.canContinue(o) {
			return 0
		}
		return 1
	}
	var best *option
	for _, o := range menu.options {
		if !o.askable() || o.doubtful != doubtful || slices.Contains(tried, o) || p.budget.refusal(o, menu.namespace) != nil {
			continue
		}
		// A pod that tolerates everything must not be the reason for a node with GPUs.
		if best == nil || cmp.Or(
			cmp.Compare(rank(o), rank(best)), cmp.Compare(o.extras, best.extras), cmp.Compare(p.members[o.place()], p.members[best.place()]),
		) < 0 {
			best = o
		}
	}
	menu.spent[doubtful] = best == nil && len(tried) == 0
	return best
}
