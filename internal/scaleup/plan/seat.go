package plan

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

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
		if oldest, any := p.created[pod.Shape]; !any || pod.CreationTimestamp.Time.Before(oldest) {
			p.created[pod.Shape] = pod.CreationTimestamp.Time
		}
	}
	p.budget = newBudget(in)
	return p
}

func (in *Input) stateOf(g *groups.Group) *GroupState {
	if state := in.Groups[g.Name]; state != nil {
		return state
	}
	return &GroupState{}
}

// StepsIn reports whether the pod needs something that an autoscaler, left alone, would get wrong.
func (p *Pod) StepsIn() bool {
	d := &p.Demand
	if d.Obstacle != "" {
		return false
	}
	// Replicas that must spread each have a free choice until the first is placed. Planned together, they have not.
	together := p.Profile.ZoneSpread && (p.Spread.Couples() || p.Covered && p.Spread.OnZones()) || p.Ties.Couples() || p.Covered && p.Ties.OnZones()
	return len(d.Needed) > 0 || d.Limit != nil || together || p.Covered && d.FitsNow
}

func (p *planner) mayOrder(pod *Pod) bool {
	return pod.StepsIn() && pod.GaveUp == "" && corev1.PodPriority(pod.Pod.Pod) >= p.Caps.PriorityCutoff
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
	return p.seatBooting(pod, menu, within, welcome) || p.share(pod, menu, welcome) || p.open(pod, menu, welcome)
}

func (p *planner) seatBooting(pod *Pod, menu *menu, within zones.Set, welcome func(*fit.Node) bool) bool {
	m := p.Model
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
		if o := menu.find(n.Group, n.Zone); o != nil && o.permitted {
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
	if p.doubting && p.best(menu, false) != nil {
		return false
	}
	for _, order := range p.plan.Orders {
		o := menu.byPlace[Place{order.Group.Name, order.Zone}]
		if o != nil && o.askable() && o.doubtful == p.doubting && order.variety == p.Model.Variety(pod.Pod, o.offer, o.zone) &&
			welcome(order.node) && !p.Model.Carries(pod.Pod, order.node).Refuses() {
			p.board(pod, order, o)
			return true
		}
	}
	return false
}

// open plans a node for the pod.
func (p *planner) open(pod *Pod, menu *menu, welcome func(*fit.Node) bool) bool {
	m := p.Model
	o := p.best(menu, false)
	// If it could count on a zone and is still here, then doubtful seats have made way for it.
	follows := p.doubting && o != nil
	if p.doubting && o == nil {
		o = p.best(menu, true)
	}
	if o == nil {
		return false
	}
	g := o.offer.Group
	order := &Order{Group: g, Zone: o.zone, Namespace: pod.Namespace, variety: m.Variety(pod.Pod, o.offer, o.zone), Resources: resources.Amounts{}}
	if order.node, order.sized = m.Planned(g, o.zone, order.variety, p.stateOf(g).Unsized); !welcome(order.node) {
		return false
	}
	if follows {
		m.Seat(pod.Pod, order.node)
		p.plan.Outcomes[pod.UID] = Outcome{Kind: Follows}
		return true
	}
	p.budget.spend(order)
	p.members[o.place()]++
	p.plan.Orders = append(p.plan.Orders, order)
	p.board(pod, order, o)
	return true
}

// best returns the option to open a node by, among the doubtful ones or the others. It is nil if none has a budget.
func (p *planner) best(menu *menu, doubtful bool) *option {
	// Budgets only shrink.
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
		if !o.askable() || o.doubtful != doubtful || p.budget.refusal(o, menu.namespace) != nil {
			continue
		}
		// A pod that tolerates everything must not be the reason for a node with GPUs.
		if best == nil || cmp.Or(
			cmp.Compare(rank(o), rank(best)), cmp.Compare(o.extras, best.extras), cmp.Compare(p.members[o.place()], p.members[best.place()]),
		) < 0 {
			best = o
		}
	}
	menu.spent[doubtful] = best == nil
	return best
}

// board seats the pod on an order's node.
//
// A request for a node of known size carries all its pods. Any other carries only the smallest, so that
// one oversized pod does not keep the node from the rest, and the plan is made again when the node joins.
func (p *planner) board(pod *Pod, order *Order, o *option) {
	size := pod.SizeOn(order.node)
	if order.sized {
		order.Carried = append(order.Carried, pod)
		order.Resources.Add(size)
		p.wait(o)
	} else if size = pod.Need.Size(); order.carrier == nil || o.doubtful == order.carrier.doubtful && isSmaller(size, order.Resources) {
		order.Carried, order.Resources, order.carrier = []*Pod{pod}, size, o
	}
	order.Pods = append(order.Pods, pod)
	p.Model.Seat(pod.Pod, order.node)
	p.plan.Outcomes[pod.UID] = Outcome{Kind: Ordered, Order: order, Covered: o.trouble == "", Why: o.amiss()}
}

func isSmaller(a, b resources.Amounts) bool {
	return cmp.Or(cmp.Compare(a[v1.ResourceCPU], b[v1.ResourceCPU]), cmp.Compare(a[v1.ResourceMemory], b[v1.ResourceMemory])) < 0
}

type waitKey struct {
	offer *groups.Offer
	zone  string
}

// wait runs the option's clock, unless the fault is on our side.
func (p *planner) wait(o *option) {
	if key := (waitKey{o.offer, o.zone}); o.trouble == "" && !p.waits[key] {
		p.waits[key] = true
		p.plan.Waits = append(p.plan.Waits, Wait{o.place(), o.offer.Profile, p.created[o.shape]})
	}
}

// finish settles what depends on the whole plan.
func (p *planner) finish() {
	for _, order := range p.plan.Orders {
		if order.carrier != nil {
			p.wait(order.carrier)
		}
	}
	coming, moving := map[string][]string{}, map[string]bool{}
	for _, pod := range p.Pods {
		switch outcome := p.plan.Outcomes[pod.UID]; {
		case outcome.Kind == Fits:
			moving[pod.Namespace] = true
		case outcome.Covered && !slices.Contains(coming[pod.Namespace], outcome.zone()):
			coming[pod.Namespace] = append(coming[pod.Namespace], outcome.zone())
		}
	}
	waiting := map[*menu]int{}
	for _, pod := range p.Pods {
		outcome := p.plan.Outcomes[pod.UID]
		if outcome.Kind == Follows {
			outcome.Covered = p.mayOrder(pod) && slices.ContainsFunc(coming[pod.Namespace], pod.Demand.Zones.Has) || pod.Covered && moving[pod.Namespace]
			p.plan.Outcomes[pod.UID] = outcome
		}
		if outcome.Kind == Fits || !pod.StepsIn() {
			continue
		}
		menu := p.menuFor(pod, pod.Demand.Zones)
		waiting[menu]++
		if outcome.Kind != Booting && p.mayOrder(pod) && (outcome.Kind != Ordered || outcome.Why != "") {
			p.waitUnasked(menu, outcome.Kind != Follows)
		}
	}
	for menu, pods := range waiting {
		for i, o := range menu.options {
			p.plan.Waiting[o.place()] += pods
			if i == 0 || menu.options[i-1].offer != o.offer {
				p.plan.Waiting[Place{Group: o.offer.Group.Name}] += pods
			}
		}
	}
}

// waitUnasked runs the clocks of the zones that a pod waits for with no request:
// those that are left to others, and with stalled set, those that cannot be asked.
func (p *planner) waitUnasked(menu *menu, stalled bool) {
	if menu.waited[stalled] {
		return
	}
	menu.waited[stalled] = true
	for _, o := range menu.options {
		if o.permitted && !o.disabled && (o.left || stalled && (o.halted != "" || p.budget.isFull(o))) {
			p.wait(o)
		}
	}
}

func (o *Outcome) zone() string {
	if o.Order != nil {
		return o.Order.Zone
	}
	return o.Node.Zone
}
