package limits

import (
	"fmt"

	"zonewise.dev/zonewise/internal/resources"
)

// CostGauges returns, for each resource that the node's volumes take, what they take of what its pods leave.
func (r *Rules) CostGauges(node *Node) []Gauge {
	var all []Gauge
	for _, name := range r.costed {
		if used, _ := r.amounts(name, node.Usage.sums(), nil); used > 0 {
			all = append(all, Gauge{Kind: Resources, Resource: name, Used: used, Most: max(0, node.Free(name))})
		}
	}
	return all
}

// Counts reports whether one of the pod's disks counts against a slot or byte gauge.
func (r *Rules) Counts(g *Gauge, need *Need) bool {
	counted := &limit{}
	for _, l := range r.limits[g.Driver] {
		if l.name == g.Limit {
			counted = l
		}
	}
	used, _ := r.measure(g.Driver, counted, need.totals, nil)
	return used.volumes > 0
}

// Reading gives the numbers of a slot, byte or resource gauge on its node, with no pod in view.
func (g *Gauge) Reading() string {
	source := "driver " + g.Driver
	if g.Limit != "" {
		source = "VolumeLimit " + g.Limit
	}
	switch g.Kind {
	case Slots:
		return fmt.Sprintf("%d of %d slots in use, by %s", g.Used, g.Most, source)
	case Bytes:
		return fmt.Sprintf("%s of %s attached, by %s", bytes(g.Used), bytes(g.Most), source)
	default:
		return fmt.Sprintf("volumes that take %s of %s, of the %s that its pods leave",
			resources.Quantity(g.Resource, g.Used), g.Resource, resources.Quantity(g.Resource, g.Most))
	}
}

// GaugesOf returns one driver's slot and byte limits on the node, also if it has no disk there.
func (r *Rules) GaugesOf(node *Node, driver string) []Gauge {
	var all []Gauge
	r.gauges(node, driver, nil, func(g Gauge) { all = append(all, g) })
	return all
}
