// Package zonesummary implements `kubectl zonewise zones`. It summarizes a cluster, or one workload, zone by zone.
package zonesummary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// State says whether pods can be expected to run in a zone.
type State string

// The states.
const (
	// Available means that the zone has a usable node.
	Available State = "Available"
	// Empty means that the zone has no usable node, but a NodeGroup could add one.
	Empty State = "Empty"
	// NoNode means that the zone has no usable node, and no NodeGroup lists it.
	NoNode State = "NoNode"
	// Unavailable means that the zone has failed or is disabled in every NodeGroup that lists it.
	Unavailable State = "Unavailable"
)

// Cluster summarizes every zone that has a node, a NodeGroup or a disk.
type Cluster struct {
	Zones []*Zone `json:"zones"`
	// WaitingElsewhere counts the pending pods that are in no zone's Waiting, because any zone would do or none would.
	WaitingElsewhere int `json:"waitingElsewhere"`
}

// Zone summarizes one zone. Nodes with no zone label are in a Zone whose Name is "".
type Zone struct {
	Name        string `json:"name"`
	State       State  `json:"state"`
	Nodes       int    `json:"nodes"`
	UsableNodes int    `json:"usableNodes"`
	// Slots sums the attachment slots over all nodes and CSI drivers. Where several limits
	// apply, it uses the one with the fewest free slots.
	Slots Usage `json:"slots"`
	// Bytes is the total size of the attached disks. Its Most is zero unless every node has a limit on bytes.
	Bytes Usage `json:"bytes"`
	// Disks counts the bound PersistentVolumes that are in exactly this zone, attached or not.
	Disks int `json:"disks"`
	// Waiting counts the pending pods that a new node in this zone would let run. A pod that
	// could use several zones counts in each.
	Waiting int      `json:"waiting"`
	Ordered int      `json:"ordered"`
	Notes   []string `json:"notes,omitempty"`

	uncapped bool
}

// Usage is how much of a limit is in use.
type Usage struct {
	Used int64 `json:"used"`
	Most int64 `json:"most,omitempty"`
}

func (s *Usage) add(used, most int64) {
	s.Used, s.Most = resources.Sum(s.Used, used), resources.Sum(s.Most, most)
}

type zonesByName map[string]*Zone

func (a zonesByName) zone(name string) *Zone {
	if a[name] == nil {
		a[name] = &Zone{Name: name, State: NoNode}
	}
	return a[name]
}

// OfCluster summarizes the whole snapshot.
func OfCluster(s *snapshot.Snapshot) *Cluster {
	c, all, diagnoser := &Cluster{Zones: []*Zone{}}, zonesByName{}, diagnose.New(s)
	for _, g := range s.Catalog.Groups {
		all.addGroup(g)
	}
	for _, node := range s.Layout.Nodes {
		n := s.Node(node.Name)
		all.zone(n.Zone).addNode(s, n)
	}
	for _, claim := range s.View.Claims.List() {
		if v := volumes.OfClaim(s.View, claim); v.PV != nil {
			if zone, fixed := v.Zones.Single(); fixed {
				all.zone(zone).Disks++
			}
		}
	}
	for _, pod := range s.View.UnboundPods() {
		if !isWaiting(pod) {
			continue
		}
		needed := demand.Of(s.Model, s.Pod(pod, diagnoser.ProfileOf(pod))).Needed
		if len(needed) == 0 {
			c.WaitingElsewhere++
		}
		for _, zone := range needed {
			all.zone(zone).Waiting++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		zone := all[name]
		if zone.uncapped {
			zone.Bytes.Most = 0
		}
		c.Zones = append(c.Zones, zone)
	}
	return c
}

func isWaiting(pod *v1.Pod) bool {
	return cluster.IsSchedulable(pod) && !workloads.IsPlaceholder(pod)
}

func (a zonesByName) addGroup(g *groups.Group) {
	for _, name := range g.Spec.Zones {
		zone, why := a.zone(name), g.WhyUnavailable(name, g.Status.Zone(name))
		if why != "" {
			zone.Notes = append(zone.Notes, screen.Sentence(fmt.Sprintf("Unavailable for NodeGroup %s: %s", g.Name, why)))
		}
		if why == "" {
			zone.State = Empty
		} else if zone.State == NoNode {
			zone.State = Unavailable
		}
	}
	for _, request := range slices.DeleteFunc(slices.Clone(g.Status.Requests), func(r v1alpha1.Request) bool { return !r.Outstanding() }) {
		a.zone(request.Zone).Ordered++
	}
}

func (z *Zone) addNode(s *snapshot.Snapshot, n *simulator.Node) {
	z.Nodes++
	if n.Phase == groups.Usable {
		if z.UsableNodes++; z.State != Unavailable {
			z.State = Available
		}
	}
	load := n.Limits()
	for _, disk := range load.Usage.Disks() {
		if disk.Driver != "" {
			z.Bytes.add(disk.Bytes, 0)
		}
	}
	capped := false
	if csiNode := s.View.CSINodes.Get(n.Name); csiNode != nil {
		for _, driver := range csiNode.Spec.Drivers {
			usages := s.KnownLimits.UsagesOf(load, driver.Name)
			if limit := tightest(usages, limits.Slots); limit != nil {
				z.Slots.add(limit.Used, limit.Most)
			}
			if limit := tightest(usages, limits.Bytes); limit != nil {
				z.Bytes.add(0, limit.Most)
				capped = true
			}
		}
	}
	z.uncapped = z.uncapped || !capped
}

// tightest returns the limit of the given kind that has the least room left, or nil. It
// skips an unused limit of zero, which only forbids a type of disk.
func tightest(usages []limits.LimitUsage, kind limits.Kind) *limits.LimitUsage {
	var least *limits.LimitUsage
	for i := range usages {
		if limit := &usages[i]; limit.Kind == kind && limit.Most+limit.Used > 0 && (least == nil || limit.Most-limit.Used < least.Most-least.Used) {
			least = limit
		}
	}
	return least
}

var stateStyles = map[State]screen.Style{Available: screen.Green, Empty: screen.Plain, NoNode: screen.Yellow, Unavailable: screen.Red}

// Print writes a table with one row per zone, followed by notes on the zones that need explaining.
func (c *Cluster) Print(s *screen.Screen) {
	if len(c.Zones) == 0 {
		s.Text(0, "The cluster has no node, NodeGroup or zonal disk.")
	} else {
		rows := [][]screen.Span{screen.Row(screen.Faint, "ZONE", "NODES", "SLOTS", "BYTES", "WAITING", "STATE")}
		for _, z := range c.Zones {
			rows = append(rows, z.row())
		}
		s.Table(0, 2, rows...)
	}
	var notes [][]screen.Span
	for _, z := range c.Zones {
		for _, note := range z.allNotes() {
			notes = append(notes, screen.Row(screen.Plain, cmp.Or(z.Name, noZone)+":", note))
		}
	}
	if len(notes) > 0 || c.WaitingElsewhere > 0 {
		s.Blank()
		s.Table(0, 1, notes...)
	}
	if c.WaitingElsewhere > 0 {
		s.Text(0, fmt.Sprintf("Waiting, but for no particular zone: %s.", screen.Count(c.WaitingElsewhere, "pod")))
	}
}

// noZone is printed in place of the empty zone name.
const noZone = "(none)"

func (z *Zone) row() []screen.Span {
	nodes, slots, bytes, waiting := fmt.Sprint(z.Nodes), screen.Plain.Of("-"), "-", screen.Plain
	if z.UsableNodes < z.Nodes {
		nodes = fmt.Sprintf("%d/%d", z.UsableNodes, z.Nodes)
	}
	if z.Slots != (Usage{}) {
		slots = screen.Green.Of(fmt.Sprintf("%s %d/%d", screen.Bar(z.Slots.Used, z.Slots.Most), z.Slots.Used, z.Slots.Most))
		if z.Slots.Used >= z.Slots.Most {
			slots.Style = screen.Red
		}
	}
	if z.Nodes > 0 {
		bytes = screen.Bytes(z.Bytes.Used)
	}
	if z.Bytes.Most > 0 {
		bytes += "/" + screen.Bytes(z.Bytes.Most)
	}
	if z.Waiting > 0 {
		waiting = screen.Yellow
	}
	return []screen.Span{
		screen.Bold.Of(cmp.Or(z.Name, noZone)), screen.Plain.Of(nodes), slots, screen.Plain.Of(bytes),
		waiting.Of(fmt.Sprint(z.Waiting)), stateStyles[z.State].Of(string(z.State)),
	}
}

func (z *Zone) allNotes() []string {
	notes := slices.Clone(z.Notes)
	if z.UsableNodes == 0 && z.Disks > 0 {
		notes = append(notes, fmt.Sprintf("%s, and no usable node.", screen.Count(z.Disks, "disk")))
	}
	if z.Ordered > 0 {
		notes = append(notes, screen.Count(z.Ordered, "node")+" on order.")
	}
	return notes
}
