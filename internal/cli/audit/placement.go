package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
)

// placement describes how a workload's existing disks distribute its replicas over zones.
type placement struct {
	*workloads.Workload
	// next is the pod that the workload would create for a new replica, which has no disk yet.
	next *v1.Pod
	// perZone counts, by zone, the replicas whose own disks tie them to that one zone. total is the sum of the counts.
	perZone map[string]int
	total   int
	// byAffinity is the zones that the pod's node selector and affinity allow. byClass is the
	// zones in which its StorageClasses can provision.
	byAffinity, byClass zones.Set
}

func (a *auditor) placementOf(w *workloads.Workload) *placement {
	p := &placement{Workload: w, next: w.NextPod(nil), perZone: map[string]int{}}
	// Default constraints go by a pod's controller, which only a real pod has.
	if i := slices.IndexFunc(w.Replicas, func(r workloads.Replica) bool { return r.Pod != nil }); i >= 0 && a.IsOurs(p.next) && len(p.next.Spec.TopologySpreadConstraints) == 0 {
		sibling, profile := *w.Replicas[i].Pod, a.ProfileFor(p.next)
		sibling.Spec.TopologySpreadConstraints = nil
		p.next.Spec.TopologySpreadConstraints = profile.ConstraintsOf(&sibling)
	}
	p.byAffinity = a.View.Keys.InTerms(zones.PodTerms(p.next))
	seen := sets.New[string]()
	for i := range w.Replicas {
		r := &w.Replicas[i]
		// Count only the disks that hold this replica's own data. A shared claim counts for the first pod
		// that uses it, and an ephemeral volume is deleted with its pod, so it ties the replica to no zone.
		own := slices.DeleteFunc(slices.Clone(r.Volumes), func(v volumes.Volume) bool {
			return v.PV == nil || seen.Has(v.ClaimName) || workloads.IsEphemeral(r.Pod, &v)
		})
		for j := range own {
			seen.Insert(own[j].ClaimName)
			p.byClass = p.byClass.Intersect(volumes.ZonesOfClass(a.View.Keys, own[j].Class))
		}
		if zone, fixed := own.Zones().Single(); fixed {
			p.perZone[zone]++
			p.total++
		}
	}
	return p
}

// checkPlacement reports a workload whose disks are spread so badly that it would not survive the loss of a zone.
func (a *auditor) checkPlacement(w *workloads.Workload) {
	if len(w.Replicas) < 2 || w.Kind == "Job" {
		return
	}
	p := a.placementOf(w)
	if _, chosen := p.byAffinity.Single(); chosen || p.total < 2 {
		return
	}
	if len(p.perZone) == 1 {
		a.checkOneZone(p)
		return
	}
	next := a.Pod(p.next, a.ProfileFor(p.next))
	isHeld := false
	for _, c := range next.Spread.Constraints {
		if isHeld = isHeld || c.IsZonal(); c.IsZonal() && (a.checkSkew(p, c) || a.checkTwoZones(p, c, next)) {
			return
		}
	}
	if !isHeld {
		a.checkMajority(p)
	}
}

// zonesFor returns the zones that the cluster shows, and in which the workload's pods and StorageClasses allow a disk.
func (a *auditor) zonesFor(p *placement) []string {
	offered, _ := p.byClass.Names()
	names, _ := zones.Only(p.byAffinity.Intersect(p.byClass).Among(slices.Concat(a.KnownZones(), offered))...).Names()
	return names
}

func (a *auditor) checkOneZone(p *placement) {
	zone := slices.Collect(maps.Keys(p.perZone))[0]
	isOther := func(name string) bool { return name != zone }
	others := slices.DeleteFunc(a.zonesFor(p), func(name string) bool { return name == zone })
	isOnlyZone := len(others) == 0 && !slices.ContainsFunc(a.KnownZones(), isOther)
	asks, isConfined := a.asksForSpread(p.next), p.byAffinity.Intersect(p.byClass).Intersect(zones.AllBut(zone)).IsEmpty()
	if isOnlyZone && a.SingleZone || isConfined && !asks {
		return
	}
	message, first := fmt.Sprintf("The disks of %d replicas are all in zone %s", p.total, zone), ""
	switch {
	case isConfined:
		message += ", though it asks to be spread across zones. Its StorageClass allows no other."
		first = "Give it a StorageClass without allowedTopologies."
	case asks:
		message += ", though it asks to be spread across zones."
	case len(others) > 0:
		message += fmt.Sprintf(", though the cluster also has %s.", strings.Join(others, ", "))
		first = "If that is meant, say so with a nodeSelector on the zone."
	default:
		message += ", so an outage of that zone stops them all."
	}
	if isOnlyZone {
		message += " No node or NodeGroup shows another zone."
		first = "If the cluster is meant to have one zone, pass --single-zone. " + first
	}
	a.findBadlyPlaced(DisksInOneZone, p, message, first)
}

// asksForSpread reports whether the pod has a constraint or an anti-affinity term on zones, hard or soft.
func (a *auditor) asksForSpread(pod *v1.Pod) bool {
	var keys []string
	for _, c := range pod.Spec.TopologySpreadConstraints {
		keys = append(keys, c.TopologyKey)
	}
	for _, term := range cluster.AntiAffinityOf(pod) {
		keys = append(keys, term.TopologyKey)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		for _, term := range affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			keys = append(keys, term.PodAffinityTerm.TopologyKey)
		}
	}
	return slices.ContainsFunc(keys, a.View.Keys.Has)
}

// checkSkew reports the workload if its disks violate maxSkew by more than the replicas that
// have no disk yet could even out. It returns whether that is so.
func (a *auditor) checkSkew(p *placement, c *spread.Constraint) bool {
	domains, _ := zones.Only(slices.AppendSeq(p.byClass.Among(c.KnownDomains()), maps.Keys(p.perZone))...).Names()
	highest := 0
	for _, zone := range domains {
		highest = max(highest, c.Count(zone))
	}
	var counts []string
	for _, zone := range domains {
		counts = append(counts, fmt.Sprintf("%s=%d", zone, c.Count(zone)))
	}
	if c.Shortfall(domains, highest) <= max(0, p.Size-p.total) {
		return false
	}
	a.findBadlyPlaced(DisksUneven, p, fmt.Sprintf("It asks for a maxSkew of %d, and its disks hold the replicas at %s.", c.MaxSkew, strings.Join(counts, ", ")), "")
	return true
}

// checkTwoZones reports a workload that is spread over only two zones, with most of its replicas in
// one, and returns whether that is so. kube-scheduler produces this when a third zone has no node:
// maxSkew is met between the two zones, and no object shows that a third exists. It reports nothing
// if the user has stated the zones, by affinity, allowedTopologies, minDomains or a NodeGroup.
func (a *auditor) checkTwoZones(p *placement, c *spread.Constraint, next *simulator.Pod) bool {
	_, listed := p.byAffinity.Intersect(p.byClass).Names()
	if saysTwo := listed || c.MinDomains > 1 || len(next.Eligibility.Offers) > 0; saysTwo || len(p.perZone) != 2 || len(c.KnownDomains()) > 2 {
		return false
	}
	zone, hasMajority := p.majority()
	if hasMajority {
		a.findBadlyPlaced(MajorityInOneZone, p,
			fmt.Sprintf("It asks to be spread across zones, but has only two, and %d of its %d replicas have their disks in zone %s.", p.perZone[zone], p.total, zone),
			"If two zones are all that you have, say so with minDomains: 2 or a NodeGroup. If not, add a node in a third.")
	}
	return hasMajority
}

// checkMajority is for a workload with no hard constraint on zones. It reports one that has most of its replicas in one
// zone, though it could use three or more.
func (a *auditor) checkMajority(p *placement) {
	zone, hasMajority := p.majority()
	if usable := a.zonesFor(p); hasMajority && len(usable) > 2 {
		a.findBadlyPlaced(MajorityInOneZone, p,
			fmt.Sprintf("%d of its %d replicas have their disks in zone %s, though it could use %s.", p.perZone[zone], p.total, zone, strings.Join(usable, ", ")), "")
	}
}

// majority returns the zone that has the disks of most replicas. There is none while some replica has no disk yet.
func (p *placement) majority() (string, bool) {
	for zone, replicas := range p.perZone {
		if 2*replicas > p.total && p.total >= p.Size {
			return zone, true
		}
	}
	return "", false
}

// findBadlyPlaced reports the workload's disks, with a cure that starts with the sentences first. The cure never says to
// replace a claim. That loses a replica's data, and only rebalance checks that the new disk would land somewhere better.
func (a *auditor) findBadlyPlaced(check Check, p *placement, message, first string) {
	var spreadNew string
	switch ours, offered := a.IsOurs(p.next), a.groupsOfferAllZones(p); {
	case ours && offered:
	case ours:
		spreadNew = "To spread new disks, see that an eligible NodeGroup lists all zones."
	case offered:
		spreadNew = fmt.Sprintf("To spread new disks, %s.", diagnose.SwitchSchedulerAdvice("it"))
	default:
		spreadNew = fmt.Sprintf("To spread new disks, %s, with a NodeGroup that lists all zones (kubectl zonewise init).", diagnose.SwitchSchedulerAdvice("it"))
	}
	a.add(Finding{
		Check: check, Object: p.Ref, Message: message,
		Cure:    strings.Join(strings.Fields(first+" "+spreadNew+" For the disks that it has, kubectl zonewise rebalance prints a plan, and changes nothing."), " "),
		Command: commandLine("rebalance", p.Namespace, strings.ToLower(string(p.Kind))+"/"+p.Name, a.Source),
	})
}

// groupsOfferAllZones reports whether the workload could use three or more zones, and has an eligible NodeGroup in each.
// With fewer, the groups may well lack a zone that nothing in the cluster shows.
func (a *auditor) groupsOfferAllZones(p *placement) bool {
	offered, usable := sets.New[string](), a.zonesFor(p)
	for _, offer := range a.Pod(p.next, a.ProfileFor(p.next)).Eligibility.Offers {
		offered.Insert(offer.Zones...)
	}
	return len(usable) > 2 && offered.HasAll(usable...)
}
