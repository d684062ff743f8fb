package limits

import (
	"slices"
	"unique"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/internal/rules/resources"
)

// Node is what the limits need to know about a node. It can describe one that does not exist yet.
type Node struct {
	Labels labels.Labels
	// Unknown, if set, reports whether the node will have the label with a value that is not known yet. A VolumeLimit
	// that selects on such a label is taken not to apply.
	Unknown func(key string) bool
	Drivers Drivers
	Usage   *Usage
	// Free is the node's allocatable less its pods' own requests.
	Free func(v1.ResourceName) int64
}

// Drivers returns the slots that a driver has on a node, or resources.Unlimited, and whether it has registered.
type Drivers func(driver string) (slots int64, registered bool)

// DriversOf reads a CSINode, which may be nil.
func DriversOf(csiNode *storagev1.CSINode) Drivers {
	type registration struct {
		driver unique.Handle[string]
		slots  int64
	}
	var all []registration
	if csiNode != nil {
		for _, d := range csiNode.Spec.Drivers {
			r := registration{unique.Make(d.Name), resources.Unlimited}
			if d.Allocatable != nil && d.Allocatable.Count != nil {
				r.slots = int64(*d.Allocatable.Count)
			}
			all = append(all, r)
		}
	}
	return func(driver string) (int64, bool) {
		for _, r := range all {
			if r.driver.Value() == driver {
				return r.slots, true
			}
		}
		return resources.Unlimited, false
	}
}

func (node *Node) isUnder(l *limit) bool {
	if node.Unknown != nil {
		requirements, _ := l.nodes.Requirements()
		if slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return node.Unknown(r.Key()) }) {
			return false
		}
	}
	return l.nodes.Matches(node.Labels)
}

// Check returns the limit that the pod would exceed on the node, or nil. A limit to which the pod adds nothing never
// rejects it, even if the node is already over that limit.
func (n *Need) Check(node *Node) *LimitUsage {
	refusal, _ := n.CheckWithFullness(node)
	return refusal
}

// CheckWithFullness is like Check, and also returns how full the node would be with the pod, from 0 to 1. That is the used share
// of the fullest slot or byte limit that the pod adds to.
func (n *Need) CheckWithFullness(node *Node) (refusal *LimitUsage, fullness float64) {
	return n.check(node, n.addedTo(node.Usage))
}

// SurelyFits reports whether the pod fits with at most this fullness even if the node has none of its disks yet. That
// holds for most nodes, and saves searching their disks, which is the dearest part of a check.
func (n *Need) SurelyFits(node *Node, most float64) bool {
	refusal, fullness := n.check(node, n.totals)
	return refusal == nil && fullness <= most
}

func (n *Need) check(node *Node, added []total) (refusal *LimitUsage, fullness float64) {
	for _, driver := range n.awaited {
		if _, registered := node.Drivers(driver); !registered {
			return &LimitUsage{Kind: Driver, Driver: driver}, 1
		}
	}
	for _, driver := range n.drivers {
		if refusal := n.refusedBy(node.Usage, driver); refusal != nil {
			return refusal, 1
		}
		n.rules.usages(node, driver, added, func(u LimitUsage) {
			if u.exceeded() && (refusal == nil || u.IsFinal() && !refusal.IsFinal()) {
				refusal = new(u)
			}
			if u.Needs > 0 {
				fullness = max(fullness, float64(u.Used+u.Needs)/float64(max(u.Most, 1)))
			}
		})
	}
	if refusal != nil {
		return refusal, 1
	}
	for _, name := range n.rules.costed {
		used, more := n.rules.amounts(name, node.Usage.sums(), added)
		if used+more == 0 {
			continue // NodeResourcesFit speaks for the pods' own requests.
		}
		if u := (LimitUsage{Kind: Resources, Resource: name, Used: used, Needs: resources.Sum(more, n.Requests[name]), Most: node.Free(name)}); u.exceeded() {
			return new(u), 1
		}
	}
	return nil, fullness
}

// Usages returns the slot and byte limits of the drivers that have disks on the node.
func (r *Rules) Usages(node *Node) []LimitUsage {
	var drivers []string
	for _, t := range node.Usage.sums() {
		drivers = append(drivers, t.driver.Value())
	}
	var all []LimitUsage
	for _, driver := range slices.Compact(slices.Sorted(slices.Values(drivers))) {
		all = append(all, r.UsagesOf(node, driver)...)
	}
	return all
}

// UsagesOf returns one driver's slot and byte limits on the node, also if it has no disk there.
func (r *Rules) UsagesOf(node *Node, driver string) []LimitUsage {
	var all []LimitUsage
	r.usages(node, driver, nil, func(u LimitUsage) { all = append(all, u) })
	return all
}

// CostUsages returns one entry for each resource that the node's volumes cost. Used is that cost, and Most is the
// node's allocatable less its pods' requests.
func (r *Rules) CostUsages(node *Node) []LimitUsage {
	var all []LimitUsage
	for _, name := range r.costed {
		if used, _ := r.amounts(name, node.Usage.sums(), nil); used > 0 {
			all = append(all, LimitUsage{Kind: Resources, Resource: name, Used: used, Most: max(0, node.Free(name))})
		}
	}
	return all
}

// Counts reports whether one of the pod's disks counts against the given slot or byte limit.
func (r *Rules) Counts(u *LimitUsage, need *Need) bool {
	counted := &limit{}
	for _, l := range r.limits[u.Driver] {
		if l.name == u.Limit {
			counted = l
		}
	}
	used, _ := r.measure(u.Driver, counted, need.totals, nil)
	return used.volumes > 0
}

// usages visits each finite limit on the driver's slots and bytes.
func (r *Rules) usages(node *Node, driver string, added []total, visit func(LimitUsage)) {
	var reserving *limit
	for _, l := range r.limits[driver] {
		if !node.isUnder(l) {
			continue
		}
		if l.reserved > 0 && (reserving == nil || l.reserved > reserving.reserved) {
			reserving = l
		}
		used, more := r.measure(driver, l, node.Usage.sums(), added)
		if l.slots < resources.Unlimited {
			visit(LimitUsage{Kind: Slots, Driver: driver, Limit: l.name, Used: used.slots, Needs: more.slots, Most: l.slots, forbidden: l.slots == 0 && more.volumes > 0})
		}
		if l.bytes < resources.Unlimited {
			visit(LimitUsage{Kind: Bytes, Driver: driver, Limit: l.name, Used: used.bytes, Needs: more.bytes, Most: l.bytes})
		}
	}
	if slots, _ := node.Drivers(driver); slots < resources.Unlimited {
		used, more := r.measure(driver, &limit{}, node.Usage.sums(), added)
		u := LimitUsage{Kind: Slots, Driver: driver, Used: used.slots, Needs: more.slots, Most: slots, plain: used.volumes+more.volumes > slots}
		if reserving != nil {
			u.Limit, u.Most = reserving.name, max(0, slots-reserving.reserved)
		}
		visit(u)
	}
}

type load struct{ volumes, slots, bytes int64 }

// measure totals the volumes that the limit covers: those that the node has, and those that would be added.
func (r *Rules) measure(driver string, l *limit, have, added []total) (used, more load) {
	covers := func(t total) bool { return t.driver.Value() == driver && l.coverage.has(t.class.Value(), t.attributes) }
	sum := func(totals, before []total) (sum load) {
		for i, t := range totals {
			if !covers(t) {
				continue
			}
			costs := r.costsOf(t.class.Value())
			alike := func(other total) bool { return other.class == t.class && covers(other) }
			first := costs.NodeSlots > 0 && !slices.ContainsFunc(before, alike) && !slices.ContainsFunc(totals[:i], alike)
			sum = load{sum.volumes + t.count, sum.slots + costs.slotsFor(t.count, first), resources.Sum(sum.bytes, t.bytes)}
		}
		return sum
	}
	return sum(have, nil), sum(added, have)
}

// amounts is like measure, for a node resource such as memory. It charges a class's cost per node only once, even if
// the class appears under two drivers. That can happen because a claim's PV may name another driver than its class
// does.
func (r *Rules) amounts(name v1.ResourceName, have, added []total) (used, more int64) {
	for i, t := range have {
		used = resources.Sum(used, r.costsOf(t.class.Value()).amountFor(name, t.count, !hasClass(have[:i], t.class)))
	}
	for i, t := range added {
		more = resources.Sum(more, r.costsOf(t.class.Value()).amountFor(name, t.count, !hasClass(have, t.class) && !hasClass(added[:i], t.class)))
	}
	return used, more
}

func hasClass(totals []total, class unique.Handle[string]) bool {
	return slices.ContainsFunc(totals, func(t total) bool { return t.class == class })
}
