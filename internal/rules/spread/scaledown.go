package spread

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Includes reports whether the node passes the constraint's nodeAffinityPolicy and nodeTaintsPolicy, and so makes its
// zone a domain.
func (c *Constraint) Includes(node *v1.Node) bool { return c.tally.includes(node) }

// NeedsEveryZone reports whether stock PodTopologySpread would allow more skew once a zone lost its last node, since
// it would then forget that zone. It would not if all the replicas may share one zone anyway, or if minDomains makes
// up for the missing zone.
func (c *Constraint) NeedsEveryZone() bool {
	if !c.tally.zonal {
		return false
	}
	domains, replicas := c.KnownDomains(), c.weight
	for _, zone := range domains {
		replicas += c.Count(zone)
	}
	return replicas > c.MaxSkew && len(domains) > c.MinDomains
}

// StockAllowsMore reports whether the constraint refuses a zone with nodes that stock PodTopologySpread would allow.
// That can happen because stock does not count replicas that are away. It also does not see the unknown zones as
// domains, except the one that it is trying the pod in.
func (c *Constraint) StockAllowsMore(unknown []string) bool {
	if !c.tally.zonal || len(unknown) == 0 && len(c.tally.away) == 0 {
		return false
	}
	running := map[string]int{}
	for domain, count := range c.tally.counts {
		running[domain] = count - c.tally.away[domain]
	}
	if own := c.tally.get(c.self); own.counted && !own.away {
		running[own.domain]--
	}
	skew := c.Skew()
	for target := range c.tally.withNodes {
		domains := slices.DeleteFunc(c.KnownDomains(), func(zone string) bool { return zone != target && slices.Contains(unknown, zone) })
		floor := 0
		if len(domains) >= c.MinDomains {
			floor = running[slices.MinFunc(domains, func(a, b string) int { return running[a] - running[b] })]
		}
		if running[target]+c.weight-floor <= c.MaxSkew && !skew.Allows(target) {
			return true
		}
	}
	return false
}
