package cluster

import (
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// Match is the free PVs that suit a claim. Claims that ask for the same share one, so it must not be changed.
type Match struct {
	// Volumes has the smallest few of each set of PVs that differ only in size and labels.
	Volumes []*v1.PersistentVolume
	*Affinities

	// batches has the batch of each of the Volumes, and is sorted by key.
	batches []*batch
	version int
	layout  *Layout
}

// request is all that a Match depends on, of the claim and of the caller.
type request struct {
	size, access, selector, attributes string
	mode                               v1.PersistentVolumeMode
	most                               int
}

var noMatch = &Match{Affinities: &Affinities{}}

// FreeVolumesFor returns the PVs without a claimRef that the claim could bind to on some node. Of those that differ only
// in size and labels, it returns the smallest, and no more than most.
func (v *View) FreeVolumesFor(claim *v1.PersistentVolumeClaim, most int) *Match {
	v.free.mu.Lock()
	defer v.free.mu.Unlock()
	class := v.freeClass(volume.GetPersistentVolumeClaimClass(claim))
	if len(class.batches) == 0 {
		return noMatch
	}
	selector, valid := selectorOf(claim)
	if !valid {
		return noMatch
	}
	r := request{
		size: claim.Spec.Resources.Requests.Storage().String(), selector: selector.String(), most: most,
		attributes: ptr.Deref(claim.Spec.VolumeAttributesClassName, ""), mode: ptr.Deref(claim.Spec.VolumeMode, ""),
	}
	for _, mode := range claim.Spec.AccessModes {
		r.access += string(mode) + ","
	}
	layout, last := v.Layout(), class.matches[r]
	var changed []batchKey
	switch {
	case last == nil || last.layout != layout || class.version-last.version > len(class.changes):
		last = noMatch
		for _, b := range class.batches {
			changed = append(changed, b.key)
		}
	case last.version == class.version:
		return last
	default:
		changed = class.changes[len(class.changes)-(class.version-last.version):]
	}

	m := last.updated(class, changed, func(b *batch) (smallest []*v1.PersistentVolume) {
		for s := range b.fitting(claim, selector) {
			if smallest = append(smallest, s.pv); len(smallest) == most {
				break
			}
		}
		return smallest
	})
	if len(class.matches) == memos {
		clear(class.matches)
	}
	m.layout, class.matches[r] = layout, m
	return m
}

// updated returns a copy of the Match in which the changed batches have the PVs that now fit.
func (m *Match) updated(class *freeClass, changed []batchKey, fitting func(*batch) []*v1.PersistentVolume) *Match {
	next := &Match{Volumes: slices.Clone(m.Volumes), batches: slices.Clone(m.batches), version: class.version}
	for _, key := range changed {
		from, _ := slices.BinarySearchFunc(next.batches, key, compareBatch)
		to := from
		for to < len(next.batches) && next.batches[to].key == key {
			to++
		}
		var volumes []*v1.PersistentVolume
		var batches []*batch
		if i, exists := slices.BinarySearchFunc(class.batches, key, compareBatch); exists {
			volumes = fitting(class.batches[i])
			batches = slices.Repeat(class.batches[i:i+1], len(volumes))
		}
		next.Volumes, next.batches = slices.Replace(next.Volumes, from, to, volumes...), slices.Replace(next.batches, from, to, batches...)
	}
	next.Volumes = slices.Clip(next.Volumes)
	next.Affinities = m.Affinities.updated(changed, func(affinity string) *v1.PersistentVolume {
		if i, _ := slices.BinarySearchFunc(next.batches, batchKey{affinity: affinity}, compareBatch); i < len(next.batches) && next.batches[i].key.affinity == affinity {
			return next.Volumes[i]
		}
		return nil
	})
	return next
}

func selectorOf(claim *v1.PersistentVolumeClaim) (selector labels.Selector, valid bool) {
	if claim.Spec.Selector == nil {
		return labels.Everything(), true
	}
	selector, err := metav1.LabelSelectorAsSelector(claim.Spec.Selector)
	return selector, err == nil
}

// fitting yields those of the batch's PVs that suit the claim, from the smallest up, by the rules of volume.FindMatchingVolume.
func (b *batch) fitting(claim *v1.PersistentVolumeClaim, selector labels.Selector) iter.Seq[*sized] {
	return func(yield func(*sized) bool) {
		if volume.CheckVolumeModeMismatches(&claim.Spec, &b.example.Spec) || !volume.CheckAccessModes(claim, b.example) ||
			ptr.Deref(claim.Spec.VolumeAttributesClassName, "") != ptr.Deref(b.example.Spec.VolumeAttributesClassName, "") {
			return
		}
		first, _ := slices.BinarySearchFunc(b.volumes, claim.Spec.Resources.Requests[v1.ResourceStorage], compareSize)
		for i := first; i < len(b.volumes); i++ {
			if s := &b.volumes[i]; selector.Matches(labels.Set(s.pv.Labels)) && !yield(s) {
				return
			}
		}
	}
}

// allows reports whether the batch's PVs can attach to a node with these labels, as volume.CheckNodeAffinity would. The
// node must have one of their required labels.
func (b *batch) allows(node labels.Set) bool {
	if b.nodes == nil {
		return true
	}
	matches, _ := b.nodes.Match(&v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node}}) // A term that does not parse matches no node.
	return matches
}

// VolumeFinder finds the PVs without a claimRef that one claim could bind to on a node.
type VolumeFinder struct {
	index    *freeIndex
	class    *freeClass
	claim    *v1.PersistentVolumeClaim
	selector labels.Selector
	// keys are the node labels that the node affinities of the class's free PVs read, after "", which stands for any node.
	keys []string
}

// FindVolumesFor returns a finder for the claim, or nil if there is nothing to find. The finder may miss PVs that become
// free later, so use it for one scheduling cycle only.
func (v *View) FindVolumesFor(claim *v1.PersistentVolumeClaim) *VolumeFinder {
	v.free.mu.Lock()
	defer v.free.mu.Unlock()
	class := v.freeClass(volume.GetPersistentVolumeClaimClass(claim))
	selector, valid := selectorOf(claim)
	if len(class.batches) == 0 || !valid {
		return nil
	}
	return &VolumeFinder{index: &v.free, class: class, claim: claim, selector: selector, keys: append([]string{""}, slices.Sorted(maps.Keys(class.keys))...)}
}

// Smallest returns the smallest PV that suits the claim, allows a node with these labels and is not taken, or nil.
func (f *VolumeFinder) Smallest(node labels.Set, isTaken func(*v1.PersistentVolume) bool) *v1.PersistentVolume {
	f.index.mu.RLock()
	defer f.index.mu.RUnlock()
	var best sized
	for b := range f.batchesOn(node) {
		for s := range b.fitting(f.claim, f.selector) {
			if best.pv != nil && compareSize(*s, best.size) >= 0 {
				break
			}
			if !isTaken(s.pv) {
				best = *s
			}
		}
	}
	return best.pv
}

// batchesOn yields the batches whose PVs can attach to a node with these labels.
func (f *VolumeFinder) batchesOn(node labels.Set) iter.Seq[*batch] {
	return func(yield func(*batch) bool) {
		for _, key := range f.keys {
			value, present := node[key]
			for _, b := range f.class.byLabel[label{key, value}] {
				if (present || key == "") && b.allows(node) && !yield(b) {
					return
				}
			}
		}
	}
}
