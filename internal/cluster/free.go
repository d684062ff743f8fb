package cluster

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// freeIndex indexes the free PVs: those that are Available, have no claimRef and are not being deleted. A cluster with
// local disks has several on every node, so no pod may cost a visit to each.
type freeIndex struct {
	journal *Journal

	mu sync.RWMutex
	// classes has only those that someone has asked for.
	classes map[string]*freeClass
	// filed says where each of their PVs is, by its name.
	filed map[string]filing
}

type filing struct {
	class *freeClass
	batch *batch
	pv    *v1.PersistentVolume
}

// freeClass has the free PVs of one StorageClass.
type freeClass struct {
	// batches is sorted by key. byLabel has the same batches under their required labels.
	batches []*batch
	byLabel map[label][]*batch
	// keys counts the batches whose node affinity reads each label key.
	keys map[string]int
	// examples has a PV for each batchKey.kind. It may be free no longer.
	examples map[string]*v1.PersistentVolume
	// version counts the changes. changes has the batches of the latest ones, so that a Match can catch up.
	version int
	changes []batchKey
	matches map[request]*Match
}

// A batch is free PVs that differ in nothing that binding depends on, except their sizes and labels. The disks of one
// node are usually one batch.
type batch struct {
	key batchKey
	// volumes is sorted by size and name, and is never empty.
	volumes []sized
	// example is one PV of the batch's kind. Batches share it, so that it stays in the processor's cache.
	example *v1.PersistentVolume
	// nodes is the PVs' node affinity, parsed. It is nil if each of the required labels is enough for a node.
	nodes *nodeaffinity.LazyErrorNodeSelector
}

// sized is a PV and its capacity, which is slow to look up in the PV's map at each step of a search.
type sized struct {
	pv   *v1.PersistentVolume
	size resource.Quantity
}

func sizedOf(pv *v1.PersistentVolume) sized { return sized{pv, pv.Spec.Capacity[v1.ResourceStorage]} }

// batchKey has a batch's node affinity and the rest of what its PVs share, as text.
type batchKey struct{ affinity, kind string }

// label is a node label. The zero value stands for any node.
type label struct{ key, value string }

// freeClass brings the index up to date, and returns the class's part of it. The caller must hold the write lock.
func (v *View) freeClass(name string) *freeClass {
	x := &v.free
	changes, complete := x.journal.Drain()
	if !complete {
		x.classes, x.filed = map[string]*freeClass{}, map[string]filing{}
	}
	for _, change := range changes {
		if change.Kind == Volume {
			x.refile(change.Object.GetName(), v.Volumes.Get(change.Object.GetName()))
			continue
		}
		// NodeGroups tell which zones a label stands for, so a Match's Reach depends on them.
		for _, class := range x.classes {
			clear(class.matches)
		}
	}
	if x.classes[name] == nil {
		x.classes[name] = &freeClass{
			byLabel: map[label][]*batch{}, keys: map[string]int{}, examples: map[string]*v1.PersistentVolume{}, matches: map[request]*Match{},
		}
		for _, pv := range v.UnclaimedVolumes(name) {
			x.refile(pv.Name, pv)
		}
	}
	return x.classes[name]
}

// refile replaces the named PV with its current version, which is nil if it is gone.
func (x *freeIndex) refile(name string, pv *v1.PersistentVolume) {
	old, wasFiled := x.filed[name]
	if old.pv == pv {
		return
	}
	if wasFiled {
		old.class.remove(old.batch, old.pv)
		delete(x.filed, name)
	}
	if pv == nil || pv.Spec.ClaimRef != nil || pv.Status.Phase != v1.VolumeAvailable || pv.DeletionTimestamp != nil {
		return
	}
	if class := x.classes[volume.GetPersistentVolumeClass(pv)]; class != nil {
		x.filed[name] = filing{class, class.add(pv), pv}
	}
}

func (c *freeClass) noteChange(key batchKey) {
	// A Match that is further behind is made anew as quickly.
	if len(c.changes) > len(c.batches) {
		c.changes = c.changes[1:]
	}
	c.version, c.changes = c.version+1, append(c.changes, key)
}

func (c *freeClass) add(pv *v1.PersistentVolume) *batch {
	key := batchKeyOf(pv)
	c.noteChange(key)
	i, found := slices.BinarySearchFunc(c.batches, key, compareBatch)
	if !found {
		c.examples[key.kind] = cmp.Or(c.examples[key.kind], pv)
		c.batches = slices.Insert(c.batches, i, &batch{key: key, example: c.examples[key.kind], nodes: beyondRequiredLabels(pv)})
		for _, l := range requiredLabels(pv) {
			c.byLabel[l] = append(c.byLabel[l], c.batches[i])
		}
		for _, key := range AffinityKeysOf(pv) {
			c.keys[key]++
		}
	}
	b := c.batches[i]
	at, _ := slices.BinarySearchFunc(b.volumes, sizedOf(pv), compareVolumes)
	b.volumes = slices.Insert(b.volumes, at, sizedOf(pv))
	return b
}

func (c *freeClass) remove(b *batch, pv *v1.PersistentVolume) {
	c.noteChange(b.key)
	at, _ := slices.BinarySearchFunc(b.volumes, sizedOf(pv), compareVolumes)
	if b.volumes = slices.Delete(b.volumes, at, at+1); len(b.volumes) > 0 {
		return
	}
	i, _ := slices.BinarySearchFunc(c.batches, b.key, compareBatch)
	c.batches = slices.Delete(c.batches, i, i+1)
	for _, l := range requiredLabels(pv) {
		if c.byLabel[l] = slices.DeleteFunc(c.byLabel[l], func(other *batch) bool { return other == b }); len(c.byLabel[l]) == 0 {
			delete(c.byLabel, l)
		}
	}
	for _, key := range AffinityKeysOf(pv) {
		if c.keys[key]--; c.keys[key] == 0 {
			delete(c.keys, key)
		}
	}
}

func compareBatch(b *batch, key batchKey) int {
	return cmp.Or(strings.Compare(b.key.affinity, key.affinity), strings.Compare(b.key.kind, key.kind))
}

func compareVolumes(a, b sized) int {
	return cmp.Or(compareSize(a, b.size), strings.Compare(a.pv.Name, b.pv.Name))
}

func compareSize(s sized, size resource.Quantity) int { return s.size.Cmp(size) }

func batchKeyOf(pv *v1.PersistentVolume) batchKey {
	// The type of the source and its driver decide how the volume attaches.
	var sources []string
	for field, value := range reflect.ValueOf(&pv.Spec.PersistentVolumeSource).Elem().Fields() {
		if !value.IsZero() {
			sources = append(sources, field.Name)
		}
	}
	if pv.Spec.CSI != nil {
		sources = append(sources, pv.Spec.CSI.Driver)
	}
	return batchKey{
		affinity: fmt.Sprintf("%q", AffinityOf(pv)),
		kind:     fmt.Sprintf("%q %q %q %q", sources, pv.Spec.AccessModes, ptr.Deref(pv.Spec.VolumeMode, ""), ptr.Deref(pv.Spec.VolumeAttributesClassName, "")),
	}
}

// AffinityOf returns the terms of the PV's node affinity. There are none if it allows every node, since the API
// refuses an affinity with no term.
func AffinityOf(pv *v1.PersistentVolume) []v1.NodeSelectorTerm {
	if a := pv.Spec.NodeAffinity; a != nil && a.Required != nil {
		return a.Required.NodeSelectorTerms
	}
	return nil
}

// AffinityKeysOf returns the label keys that the PV's node affinity reads, with repeats.
func AffinityKeysOf(pv *v1.PersistentVolume) (keys []string) {
	for _, term := range AffinityOf(pv) {
		for _, r := range term.MatchExpressions {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

// requiredLabels returns labels of which every node that can use the PV has at least one. Of a term's requirements it
// prefers one that is not on a zone or a region, which many PVs share.
func requiredLabels(pv *v1.PersistentVolume) (required []label) {
	for _, term := range AffinityOf(pv) {
		var best *v1.NodeSelectorRequirement
		for i, r := range term.MatchExpressions {
			if r.Operator == v1.NodeSelectorOpIn && (best == nil || r.Key == v1.LabelHostname || strings.HasPrefix(best.Key, "topology.kubernetes.io/")) {
				best = &term.MatchExpressions[i]
			}
		}
		if best == nil {
			return []label{{}}
		}
		for _, value := range best.Values {
			required = append(required, label{best.Key, value})
		}
	}
	if len(required) == 0 {
		return []label{{}}
	}
	return required
}

// beyondRequiredLabels parses the PV's node affinity, or returns nil if that asks for no more than one of requiredLabels.
func beyondRequiredLabels(pv *v1.PersistentVolume) *nodeaffinity.LazyErrorNodeSelector {
	affinity := &v1.NodeSelector{NodeSelectorTerms: AffinityOf(pv)}
	if _, err := nodeaffinity.NewNodeSelector(affinity); err == nil && !slices.ContainsFunc(affinity.NodeSelectorTerms, func(term v1.NodeSelectorTerm) bool {
		return len(term.MatchExpressions) != 1 || term.MatchExpressions[0].Operator != v1.NodeSelectorOpIn
	}) {
		return nil
	}
	return nodeaffinity.NewLazyErrorNodeSelector(affinity)
}
