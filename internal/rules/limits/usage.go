package limits

import (
	"iter"
	"slices"
	"unique"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// Usage is the set of disks on one node. A disk that several pods share counts once. A Usage is immutable, and nil
// stands for a node with no disks.
type Usage struct {
	// disks is a list, since a node has a few dozen, and a simulation copies them for every pod that it moves.
	disks []volumes.Disk
	// totals has one entry per driver, class and attributes, so a check's cost does not grow with the disks.
	totals []total
	// first is the memory of a counted Usage's totals while there is one, so that a check fetches them together.
	first [1]total
	// settled is the usage once the attachments that no pod uses have gone. It is nil if there are none.
	settled *Usage
	// refused are the disks that their driver could not attach, because the node has no slot left.
	refused []volumes.DiskID
}

type total struct {
	// All nodes share one copy of each name. A pod is checked against hundreds of nodes, and on a large cluster it costs
	// more to fetch each node's own copy from memory than to do the check.
	driver, class unique.Handle[string]
	attributes    volumes.Attributes
	count, bytes  int64
}

func (u *Usage) add(disk volumes.Disk) {
	if u.has(disk.DiskID) {
		return
	}
	u.disks = append(u.disks, disk)
	u.totals = addTo(u.totals, disk)
}

func addTo(totals []total, disk volumes.Disk) []total {
	i := slices.IndexFunc(totals, func(t total) bool {
		return t.driver.Value() == disk.Driver && t.class.Value() == disk.Class && t.attributes == disk.Attributes
	})
	if i < 0 {
		i, totals = len(totals), append(totals, total{driver: unique.Make(disk.Driver), class: unique.Make(disk.Class), attributes: disk.Attributes})
	}
	totals[i].count++
	totals[i].bytes = resources.Sum(totals[i].bytes, disk.Bytes)
	return totals
}

func (u *Usage) has(id volumes.DiskID) bool {
	for i := 0; u != nil && i < len(u.disks); i++ {
		if u.disks[i].Handle == id.Handle && u.disks[i].Driver == id.Driver {
			return true
		}
	}
	return false
}

func (u *Usage) sums() []total {
	if u == nil {
		return nil
	}
	return u.totals
}

// clone returns a copy that has room for more disks.
func (u *Usage) clone(more int) *Usage {
	if u == nil {
		return &Usage{}
	}
	return &Usage{disks: append(make([]volumes.Disk, 0, len(u.disks)+more), u.disks...), totals: slices.Clone(u.totals), refused: u.refused}
}

// Disks returns the disks, in no order.
func (u *Usage) Disks() []volumes.Disk {
	if u == nil {
		return nil
	}
	return slices.Clone(u.disks)
}

// HasUnusedAttachment reports whether the node has a VolumeAttachment that none of its pods uses, as it does while a deleted pod's
// disk detaches.
func (u *Usage) HasUnusedAttachment() bool { return u != nil && u.settled != nil }

// Settled returns the usage as it will be once the attachments that no pod uses have gone.
func (u *Usage) Settled() *Usage {
	if u.HasUnusedAttachment() {
		return u.settled
	}
	return u
}

// With returns the usage once the pod that has this need runs on the node too.
func (u *Usage) With(need *Need) *Usage {
	if len(need.disks) == 0 {
		return u
	}
	next := u.clone(len(need.disks))
	for _, disk := range need.disks {
		next.add(disk)
	}
	if u.HasUnusedAttachment() {
		next.settled = u.settled.With(need)
	}
	return next
}

// Count computes a node's usage from its pods and VolumeAttachments, with no cache. It leaves out the attachments of
// the leaving disks, such as those of preemption victims, unless one of the pods uses them too.
func Count(view *cluster.View, node string, pods iter.Seq[*v1.Pod], leaving sets.Set[volumes.DiskID]) *Usage {
	return count(view, node, pods, leaving, func(source) {})
}

// source is a claim or a PV that a usage was read from.
type source struct {
	kind cluster.Kind
	key  string
}

func count(view *cluster.View, node string, pods iter.Seq[*v1.Pod], leaving sets.Set[volumes.DiskID], read func(source)) *Usage {
	attachments := view.AttachmentsOn(node)
	usage := &Usage{disks: make([]volumes.Disk, 0, len(attachments))}
	usage.totals = usage.first[:0]
	for pod := range pods {
		for disk := range disksOf(view, pod, read) {
			usage.add(disk)
		}
	}
	var refused []volumes.DiskID
	for _, attachment := range attachments {
		disk, claim := volumes.DiskOfAttachment(view, attachment)
		if pv := attachment.Spec.Source.PersistentVolumeName; pv != nil {
			read(source{cluster.Volume, *pv})
		}
		if claim != "" {
			read(source{cluster.Claim, claim})
		}
		if IsRefused(attachment) {
			refused = append(refused, disk.DiskID)
		}
		if usage.has(disk.DiskID) || leaving.Has(disk.DiskID) {
			continue
		}
		if usage.settled == nil {
			usage.settled = usage.clone(0)
		}
		usage.add(disk)
	}
	usage.refused, usage.Settled().refused = refused, refused
	return usage
}

// DisksOf returns the pod's disks. A claim that does not exist has none.
func DisksOf(view *cluster.View, pod *v1.Pod) iter.Seq[volumes.Disk] {
	return disksOf(view, pod, func(source) {})
}

func disksOf(view *cluster.View, pod *v1.Pod, read func(source)) iter.Seq[volumes.Disk] {
	return func(yield func(volumes.Disk) bool) {
		for i := range pod.Spec.Volumes {
			vol := &pod.Spec.Volumes[i]
			name := volumes.ClaimName(pod, vol)
			if name == "" {
				if disk, ok := volumes.DiskOfInline(pod, vol); ok && !yield(disk) {
					return
				}
				continue
			}
			key := cluster.Key(pod.Namespace, name)
			read(source{cluster.Claim, key})
			claim := view.Claims.Get(key)
			if claim == nil {
				continue
			}
			if claim.Spec.VolumeName != "" {
				read(source{cluster.Volume, claim.Spec.VolumeName})
			}
			if !yield(volumes.DiskOfClaim(view, claim)) {
				return
			}
		}
	}
}
