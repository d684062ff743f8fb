package spread

import (
	"fmt"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Constraint is one spread constraint of one pod.
type Constraint struct {
	Key                 string
	MaxSkew, MinDomains int

	tally *tally
	// self is the pod's own replica, which Count leaves out. weight is 1 if the pod would count once placed, and
	// otherwise 0.
	self   replicaID
	weight int

	// within are the zones that the pod's disks and StorageClasses allow. orderable are those where it could get its
	// disks right now. A zone with no node is a domain only if it is in both, or the pod would wait for a node that
	// nobody orders.
	within, orderable    zones.Set
	offered, unavailable []string
	policy               v1alpha1.UnavailablePolicy
	diskless             bool
	workload             *workload
}

// DomainOf returns the node's domain, and whether it has one.
func (c *Constraint) DomainOf(node *v1.Node) (string, bool) { return c.tally.domainOf(node) }

// Count returns the replicas in a domain, the pod itself aside.
func (c *Constraint) Count(domain string) int {
	if own := c.tally.get(c.self); own.counted && own.domain == domain {
		return c.tally.counts[domain] - 1
	}
	return c.tally.counts[domain]
}

// KnownDomains returns the zones that have a node or an eligible group, sorted, whether or not the pod's volumes allow
// them.
func (c *Constraint) KnownDomains() []string {
	if len(c.offered) == 0 {
		return sets.List(c.tally.withNodes)
	}
	return sets.List(c.tally.withNodes.Clone().Insert(c.offered...))
}

// Skew says which domains a constraint allows, given the counts at one moment.
type Skew struct {
	c       *Constraint
	domains []string
	// floor is the count that skew is measured from. Kubernetes calls it the global minimum.
	floor int
	// These are set under FairShare while a zone is Unavailable. Skew may then be measured from liveFloor, the minimum
	// over the other zones. The condition is that the workload's remaining replicas, which are not placed yet, are
	// enough to bring all the shared domains back within maxSkew later.
	liveFloor, remaining int
	shared               []string
}

// Skew evaluates the constraint on the current counts.
func (c *Constraint) Skew() *Skew {
	if !c.tally.zonal {
		return &Skew{c: c, floor: c.lowestWithNodes()}
	}
	all := c.KnownDomains()
	s := &Skew{c: c, domains: slices.DeleteFunc(c.within.Among(all), func(zone string) bool {
		return !c.tally.withNodes.Has(zone) && !c.orderable.Has(zone)
	})}
	if len(s.domains) == 0 {
		s.domains = all
	}
	s.floor = c.lowest(s.domains, len(all))
	live := zones.AllBut(c.unavailable...).Among(s.domains)
	if len(live) == len(s.domains) || c.policy == v1alpha1.Wait {
		return s
	}
	if c.policy == v1alpha1.Ignore {
		s.floor = c.lowest(live, len(all))
		return s
	}

	shared := s.domains
	if c.diskless {
		// A pod that creates no permanent disk is not tied to the zone that it gets. It does not wait for an
		// Unavailable zone with no node, which stock PodTopologySpread would not count either.
		isVoid := func(zone string) bool { return slices.Contains(c.unavailable, zone) && !c.tally.withNodes.Has(zone) }
		if stock := slices.DeleteFunc(slices.Clone(all), isVoid); len(stock) >= c.MinDomains {
			shared = slices.DeleteFunc(slices.Clone(s.domains), isVoid)
			s.floor = c.lowest(shared, len(stock))
		}
	}
	if c.workload != nil && len(all) >= c.MinDomains {
		s.shared, s.liveFloor = shared, c.lowest(live, len(all))
		s.remaining = c.workload.size - c.tally.shares[c.workload.uid].count
		if !c.tally.get(c.self).counted {
			s.remaining--
		}
	}
	return s
}

// lowest returns the least count among the domains, or zero if fewer than minDomains are known.
func (c *Constraint) lowest(domains []string, known int) int {
	if known < c.MinDomains {
		return 0
	}
	least := math.MaxInt32
	for _, domain := range domains {
		least = min(least, c.Count(domain))
	}
	return least
}

// lowestWithNodes is lowest, of the domains that have a node. There may be thousands, so it visits none.
func (c *Constraint) lowestWithNodes() int {
	t, least, occupied := c.tally, math.MaxInt32, 0
	for count, domains := range t.levels {
		least, occupied = min(least, count), occupied+domains
	}
	if occupied < len(t.withNodes) || len(t.withNodes) < c.MinDomains {
		return 0
	}
	// The levels count the pod itself.
	if own := t.get(c.self); own.counted && t.withNodes.Has(own.domain) {
		least = min(least, c.Count(own.domain))
	}
	return least
}

// Allows reports whether the pod may enter the domain.
func (s *Skew) Allows(domain string) bool {
	c := s.c
	before := c.Count(domain)
	after := before + c.weight
	if after-min(s.floor, before) <= c.MaxSkew {
		return true
	}
	if s.shared == nil || after-min(s.liveFloor, before) > c.MaxSkew {
		return false
	}
	highest := after
	for _, other := range s.shared {
		highest = max(highest, c.Count(other))
	}
	others := slices.DeleteFunc(slices.Clone(s.shared), func(other string) bool { return other == domain })
	return max(0, highest-c.MaxSkew-after)+c.Shortfall(others, highest) <= s.remaining
}

// Shortfall returns how many replicas the domains lack to be within maxSkew of the highest count.
func (c *Constraint) Shortfall(domains []string, highest int) int {
	missing := 0
	for _, domain := range domains {
		missing += max(0, highest-c.MaxSkew-c.Count(domain))
	}
	return missing
}

// Zones returns the zones in which the constraint allows a new node for the pod. If only some domains pass, it returns
// those. If all pass or none does, it returns Anywhere, which includes zones that are not domains yet.
func (c *Constraint) Zones() zones.Set {
	if !c.tally.zonal {
		return zones.Any()
	}
	s := c.Skew()
	passing := slices.DeleteFunc(slices.Clone(s.domains), func(zone string) bool { return !s.Allows(zone) })
	if len(passing) > 0 && len(passing) < len(s.domains) {
		return zones.Only(passing...)
	}
	return s.anywhere()
}

// Anywhere returns the domains that pass, and also every other zone that would pass once it had a node.
func (c *Constraint) Anywhere() zones.Set {
	if !c.tally.zonal {
		return zones.Any()
	}
	return c.Skew().anywhere()
}

func (s *Skew) anywhere() zones.Set {
	c := s.c
	return zones.AllBut(slices.DeleteFunc(slices.Collect(maps.Keys(c.tally.counts)), func(zone string) bool {
		if !c.within.Has(zone) {
			return true
		}
		if slices.Contains(s.domains, zone) {
			return s.Allows(zone)
		}
		// A zone that is not a domain may still have replicas that are away. A node would make it a domain, so
		// evaluate it as one.
		joined := *c
		joined.offered = append(slices.Clip(c.offered), zone)
		return joined.Skew().Allows(zone)
	})...)
}

// YieldsTo reports whether a pod of that priority might lower a count by preemption.
func (c *Constraint) YieldsTo(priority int32) bool { return c.tally.lowest < priority }

// Policy returns what the pod has asked for while a domain is Unavailable.
func (c *Constraint) Policy() v1alpha1.UnavailablePolicy { return c.policy }

// IsZonal reports whether the constraint is on a zone key.
func (c *Constraint) IsZonal() bool { return c.tally.zonal }

// Selects returns the selector of the pods that the constraint counts, as kubectl's -l spells it.
func (c *Constraint) Selects() string { return c.tally.selector.String() }

// IsStock reports whether an autoscaler that knows about zones with no node, as Karpenter does, would count as
// zonewise does. It would if no replica is away and no zone is Unavailable.
func (c *Constraint) IsStock() bool {
	return len(c.unavailable) == 0 && len(c.tally.away) == 0
}

// String names a constraint on zones, with its numbers.
func (c *Constraint) String() string {
	counts := perZone(c.Skew().domains, func(zone string) string {
		if slices.Contains(c.unavailable, zone) {
			return fmt.Sprint(c.Count(zone), " (Unavailable)")
		}
		return fmt.Sprint(c.Count(zone))
	})
	text := fmt.Sprintf("the spread constraint on %s for %.200q has maxSkew %d", c.Key, c.tally.selector, c.MaxSkew)
	if known := len(c.KnownDomains()); known < c.MinDomains {
		text += fmt.Sprintf(" and minDomains %d, of which %d are known", c.MinDomains, known)
	}
	if counts == "" {
		return text
	}
	return text + ", and the replicas per zone are " + counts
}
