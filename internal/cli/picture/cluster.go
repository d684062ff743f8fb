// Package picture sums up a cluster, or one workload, zone by zone. It imports
// the rules, diagnose, screen, snapshot and workloads.
package picture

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
	// Available has a usable node.
	Available State = "Available"
	// Empty has none, but a NodeGroup could deliver one.
	Empty State = "Empty"
	// NoNode has none, and no NodeGroup lists it.
	NoNode State = "NoNode"
	// Unavailable has failed, or is disabled in, every NodeGroup that lists it.
	Unavailable State = "Unavailable"
)

// Cluster is every zone that has a node, a group or a disk.
type Cluster struct {
	Zones []*Zone `json:"zones"`
	// WaitingElsewhere counts the pods that are not bound, and need no particular zone or could use none.
	WaitingElsewhere int `json:"waitingElsewhere"`
}

// Zone is one zone. The nodes that have none are under the name "".
type Zone struct {
	Name        string `json:"name"`
	State       State  `json:"state"`
	Nodes       int    `json:"nodes"`
	UsableNodes int    `json:"usableNodes"`
	// Slots sums, over nodes and drivers, the limit that has least left.
	Slots Share `json:"slots"`
	// Bytes is all that is attached. Its Most is zero unless every node has a cap.
	Bytes Share `json:"bytes"`
	// Disks counts the claimed volumes that are in this zone alone, attached or not.
	Disks int `json:"disks"`
	// Waiting counts the pods that a node here would let run. A pod with a choice counts in each of its zones.
	Waiting int      `json:"waiting"`
	Ordered int      `json:"ordered"`
	Notes   []string `json:"notes,omitempty"`

	uncapped bool
}

// Share is what is in use of a limit.
type Share struct {
	Used int64 `json:"used"`
	Most int64 `json:"most,omitempty"`
}

func (s *Share) add(used, most int64) {
	s.Used, s.Most = resources.Sum(s.Used, used), resources.Sum(s.Most, most)
}

type atlas map[string]*Zone

func (a atlas) zone(name string) *Zone {
	if a[name] == nil {
		a[name] = &Zone{Name: name, State: NoNode}
	}
	return a[name]
}

// OfCluster draws the snapshot.
func OfCluster(s *snapshot.Snapshot) *Cluster {
	c, all, doctor := &Cluster{Zones: []*Zone{}}, atlas{}, diagnose.New(s)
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
		needed := demand.Of(s.Model, s.Pod(pod, doctor.ProfileOf(pod))).Needed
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

func (a atlas) addGroup(g *groups.Group) {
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
			gauges := s.Machines.UsagesOf(load, driver.Name)
			if g := tightest(gauges, limits.Slots); g != nil {
				z.Slots.add(g.Used, g.Most)
			}
			if g := tightest(gauges, limits.Bytes); g != nil {
				z.Bytes.add(0, g.Most)
				capped = true
			}
		}
	}
	z.uncapped = z.uncapped || !capped
}

// tightest returns the limit of the kind that has least left, or nil. It passes over one that only bars a type of disk.
func tightest(gauges []limits.LimitUsage, kind limits.Kind) *limits.LimitUsage {
	var least *limits.LimitUsage
	for i := range gauges {
		if g := &gauges[i]; g.Kind == kind && g.Most+g.Used > 0 && (least == nil || g.Most-g.Used < least.Most-least.Used) {
			least = g
		}
	}
	return least
}

var stateStyles = map[State]screen.Style{Available: screen.Green, Empty: screen.Plain, NoNode: screen.Yellow, Unavailable: screen.Red}

// Print writes a line for each zone, and then what needs words.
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

// noZone stands for the zone "".
const noZone = "(none)"

func (z *Zone) row() []screen.Span {
	nodes, slots, bytes, waiting := fmt.Sprint(z.Nodes), screen.Plain.Of("-"), "-", screen.Plain
	if z.UsableNodes < z.Nodes {
		nodes = fmt.Sprintf("%d/%d", z.UsableNodes, z.Nodes)
	}
	if z.Slots != (Share{}) {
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
