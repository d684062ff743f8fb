package limits

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/problem"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// Need is what one pod's volumes require of a node. It is resolved once per pod, so that checking each node is cheap.
type Need struct {
	// Problem, if set, says which invalid StorageClass or VolumeLimit keeps the pod off every node, and how to fix it.
	Problem *problem.Problem
	// Requests are the pod's own resource requests, without the costs of its volumes.
	Requests resources.Amounts

	rules  *Rules
	disks  []volumes.Disk
	totals []total
	// drivers are the CSI drivers of the disks. awaited are the drivers that a node's CSINode must list, which are
	// those of the pod's that have a CSIDriver object.
	drivers, awaited []string
}

// Need resolves the pod's volumes.
func (r *Rules) Need(view *cluster.View, pod *v1.Pod) *Need {
	n := &Need{Requests: resources.OfPod(pod), rules: r}
	seen := map[volumes.DiskID]bool{}
	for disk := range DisksOf(view, pod) {
		if seen[disk.DiskID] {
			continue
		}
		seen[disk.DiskID] = true
		n.disks, n.totals = append(n.disks, disk), addTo(n.totals, disk)
		if c := r.classes[disk.Class]; c != nil && c.problem != nil {
			n.Problem = c.problem
		}
		if disk.Driver != "" && !slices.Contains(n.drivers, disk.Driver) {
			n.drivers = append(n.drivers, disk.Driver)
			n.await(view, disk.Driver)
			if broken := r.broken[disk.Driver]; broken != nil {
				n.Problem = broken
			}
		}
	}
	for _, vol := range pod.Spec.Volumes {
		if vol.CSI != nil {
			n.await(view, vol.CSI.Driver)
		}
	}
	return n
}

func (n *Need) await(view *cluster.View, driver string) {
	if view.CSIDrivers.Get(driver) != nil && !slices.Contains(n.awaited, driver) {
		n.awaited = append(n.awaited, driver)
	}
}

// Awaited returns the drivers that must have registered on a node.
func (n *Need) Awaited() []string { return n.awaited }

// IsNothing reports whether no limit applies to the pod, so that every node passes.
func (n *Need) IsNothing() bool {
	return len(n.disks) == 0 && len(n.awaited) == 0 && !n.rules.TakeResources()
}

// Size returns the pod's requests with what its volumes cost an empty node.
func (n *Need) Size() resources.Amounts { return n.SizeOn(nil) }

// SizeOn returns the pod's requests with what its volumes add to the costs of a node.
func (n *Need) SizeOn(usage *Usage) resources.Amounts {
	size := resources.Amounts{}
	size.Add(n.Requests)
	added := n.addedTo(usage)
	for _, name := range n.rules.costed {
		if _, more := n.rules.amounts(name, usage.sums(), added); more > 0 {
			size[name] = resources.Sum(size[name], more)
		}
	}
	return size
}

// SizeWithVolumes returns Size, plus the pod's attachment slots if it needs more than one, and its disks' bytes if a VolumeLimit
// caps those. It is the size that a zone's failure records, since either could be why no new node took the pod.
func (n *Need) SizeWithVolumes() resources.Amounts {
	bulk := n.Size()
	var slots, bytes int64
	for i, t := range n.totals {
		slots += n.rules.costsOf(t.class.Value()).slotsFor(t.count, !hasClass(n.totals[:i], t.class))
		if slices.ContainsFunc(n.rules.limits[t.driver.Value()], func(l *limit) bool { return l.bytes < resources.Unlimited }) {
			bytes = resources.Sum(bytes, t.bytes)
		}
	}
	if slots > 1 {
		bulk[v1.ResourceAttachableVolumesPrefix+"slots"] = slots
	}
	if bytes > 0 {
		bulk[v1.ResourceStorage] = bytes
	}
	return bulk
}

// Shape returns a cache key. Two needs with the same Shape and Requests get the same answer from any node that has
// none of their disks.
func (n *Need) Shape() string {
	var b strings.Builder
	for _, t := range n.totals {
		fmt.Fprintf(&b, "%s %s %d %d;", t.driver.Value(), t.class.Value(), t.count, t.bytes)
		if t.attributes != (volumes.Attributes{}) {
			fmt.Fprintf(&b, "%s;", t.attributes)
		}
	}
	return b.String() + strings.Join(n.awaited, " ")
}

// addedTo sums the disks that the node does not have yet.
func (n *Need) addedTo(usage *Usage) []total {
	if !slices.ContainsFunc(n.disks, func(d volumes.Disk) bool { return usage.has(d.DiskID) }) {
		return n.totals
	}
	var added []total
	for _, disk := range n.disks {
		if !usage.has(disk.DiskID) {
			added = addTo(added, disk)
		}
	}
	return added
}
