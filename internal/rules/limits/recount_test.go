package limits_test

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

// This file is the design's section on limits, read as plainly as can be. It shares no code with the product.

// price is what a class's annotation says.
type price struct{ slots, memory, nodeMemory int64 }

var prices = map[string]price{
	"":          {slots: 1},
	"malformed": {slots: 1},
	"- {name: attachable-volumes-x, quantity: 2}":                                  {slots: 2},
	"[{name: attachable-volumes-x, quantity: 0}, {name: memory, quantity: 6Gi}]":   {memory: 6 << 30},
	"[{name: memory, quantity: 1Gi}, {name: memory, quantity: 12Gi, per: 'node'}]": {slots: 1, memory: 1 << 30, nodeMemory: 12 << 30},
}

type naiveDisk struct {
	Driver, Class string
	Bytes         int64
}

// recount returns the disks that a node has with these pods, by a name that tells them apart.
func recount(view *cluster.View, node string, pods []*v1.Pod) map[string]naiveDisk {
	disks := map[string]naiveDisk{}
	ofPV := func(pv *v1.PersistentVolume) naiveDisk {
		disk := naiveDisk{Driver: fx.EBS, Class: pv.Spec.StorageClassName, Bytes: pv.Spec.Capacity.Storage().Value()}
		for _, claim := range view.Claims.List() {
			if claim.Spec.VolumeName == pv.Name {
				disk.Bytes = max(disk.Bytes, claim.Spec.Resources.Requests.Storage().Value())
			}
		}
		if pv.Spec.NFS != nil {
			disk.Driver = ""
		}
		return disk
	}
	for _, pod := range pods {
		for _, vol := range pod.Spec.Volumes {
			if inline := vol.AWSElasticBlockStore; inline != nil {
				disks[inline.VolumeID] = naiveDisk{Driver: fx.EBS}
				continue
			}
			name := pod.Name + "-" + vol.Name
			if vol.Ephemeral == nil {
				name = vol.PersistentVolumeClaim.ClaimName
			}
			claim := view.Claims.Get(pod.Namespace + "/" + name)
			if claim == nil {
				continue
			}
			disk := naiveDisk{Class: *claim.Spec.StorageClassName, Bytes: claim.Spec.Resources.Requests.Storage().Value()}
			if pv := view.Volumes.Get(claim.Spec.VolumeName); pv != nil {
				disk = ofPV(pv)
			} else if class := view.Classes.Get(disk.Class); class != nil {
				disk.Driver = class.Provisioner
			}
			if claim.Spec.VolumeName != "" {
				name = claim.Spec.VolumeName
			}
			disks[disk.Driver+" "+name] = disk
		}
	}
	for _, attachment := range view.Attachments.List() {
		name, disk := *attachment.Spec.Source.PersistentVolumeName, naiveDisk{}
		if pv := view.Volumes.Get(name); pv != nil {
			disk = ofPV(pv)
		}
		disk.Driver = attachment.Spec.Attacher
		if _, used := disks[disk.Driver+" "+name]; !used && attachment.Spec.NodeName == node {
			disks[disk.Driver+" "+name] = disk
		}
	}
	return disks
}

// level is how much of one limit is in use.
type level struct{ used, most int64 }

// levels returns every limit on a node that has these pods.
func levels(view *cluster.View, node *v1.Node, pods []*v1.Pod) map[string]level {
	disks := recount(view, node.Name, pods)
	describe := func(class string) (price, string) {
		if object := view.Classes.Get(class); object != nil {
			return prices[object.Annotations[v1alpha1.AnnotationNodeResources]], object.Parameters["type"]
		}
		return prices[""], ""
	}
	sum := func(types []string) (count, slots, bytes int64) {
		for _, disk := range disks {
			if cost, diskType := describe(disk.Class); disk.Driver == fx.EBS && (types == nil || slices.Contains(types, diskType)) {
				count, slots, bytes = count+1, slots+cost.slots, bytes+disk.Bytes
			}
		}
		return count, slots, bytes
	}

	all := map[string]level{}
	_, everySlot, _ := sum(nil)
	published := int64(*view.CSINodes.Get(node.Name).Spec.Drivers[0].Allocatable.Count)
	all["CSINode"] = level{everySlot, published}
	for _, limit := range view.VolumeLimits.List() {
		s := limit.Spec
		if s.NodeSelector != nil && string(s.NodeSelector.MatchLabels[fx.HostKey]) != node.Name {
			continue
		}
		count, slots, bytes := sum(s.Parameters["type"])
		all[fmt.Sprint("CSINode less ", limit.Name)] = level{everySlot, published - int64(s.ReservedVolumes)}
		switch {
		case s.MaxVolumes == nil:
		case *s.MaxVolumes <= s.ReservedVolumes:
			all["disks of "+limit.Name] = level{count, 0}
		default:
			all["slots of "+limit.Name] = level{slots, int64(*s.MaxVolumes - s.ReservedVolumes)}
		}
		if s.MaxBytes != nil {
			all["bytes of "+limit.Name] = level{bytes, s.MaxBytes.Value() - s.ReservedBytes.Value()}
		}
	}

	var memory int64
	mounted := map[string]bool{}
	for _, disk := range disks {
		cost, _ := describe(disk.Class)
		if memory += cost.memory; !mounted[disk.Class] {
			memory, mounted[disk.Class] = memory+cost.nodeMemory, true
		}
	}
	// Where volumes take no memory, the pods' own requests are NodeResourcesFit's to judge.
	most := node.Status.Allocatable.Memory().Value()
	if memory == 0 {
		most = 1 << 62
	}
	for _, pod := range pods {
		memory += pod.Spec.Containers[0].Resources.Requests.Memory().Value()
	}
	all["memory"] = level{memory, most}
	return all
}
