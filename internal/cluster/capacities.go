package cluster

import (
	"maps"
	"slices"
	"sync"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// capacityIndex indexes the CSIStorageCapacity objects by class and topology. A driver of local disks publishes one for
// every node, so no pod may cost a visit to each.
type capacityIndex struct {
	journal *Journal

	mu      sync.RWMutex
	classes map[string]*capacityClass
	filed   map[string]*storagev1.CSIStorageCapacity
}

// capacityClass has the objects of one StorageClass.
type capacityClass struct {
	// byLabel has each object under the anchor of its nodeTopology. keys counts the objects by that label's key.
	byLabel map[label][]reachable
	keys    map[string]int
}

// reachable is an object, and a selector for the nodes that reach it among those that have its anchor.
type reachable struct {
	object *storagev1.CSIStorageCapacity
	nodes  labels.Selector
}

// readCapacities calls read with the class's part of the index, which is up to date. It does not if the class has no object.
func (v *View) readCapacities(class string, read func(*capacityClass)) {
	x := &v.capacities
	if !x.journal.IsEmpty() {
		x.update(v.Capacities)
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	if c := x.classes[class]; c != nil {
		read(c)
	}
}

func (x *capacityIndex) update(store Store[*storagev1.CSIStorageCapacity]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	changes, complete := x.journal.Drain()
	if !complete {
		x.classes, x.filed = map[string]*capacityClass{}, map[string]*storagev1.CSIStorageCapacity{}
		for _, object := range store.List() {
			x.add(object)
		}
	}
	for _, change := range changes {
		key := Key(change.Object.GetNamespace(), change.Object.GetName())
		if old := x.filed[key]; old != nil {
			x.remove(old)
		}
		if object := store.Get(key); object != nil {
			x.add(object)
		}
	}
}

func (x *capacityIndex) add(object *storagev1.CSIStorageCapacity) {
	c := x.classes[object.StorageClassName]
	if c == nil {
		c = &capacityClass{byLabel: map[label][]reachable{}, keys: map[string]int{}}
		x.classes[object.StorageClassName] = c
	}
	nodes, err := metav1.LabelSelectorAsSelector(object.NodeTopology)
	if err != nil {
		nodes = labels.Nothing()
	}
	key, value := anchor(object.NodeTopology)
	if requirements, _ := nodes.Requirements(); key != "" && len(requirements) == 1 {
		nodes = labels.Everything()
	}
	c.byLabel[label{key, value}] = append(c.byLabel[label{key, value}], reachable{object, nodes})
	c.keys[key]++
	x.filed[Key(object.Namespace, object.Name)] = object
}

func (x *capacityIndex) remove(object *storagev1.CSIStorageCapacity) {
	c := x.classes[object.StorageClassName]
	key, value := anchor(object.NodeTopology)
	l := label{key, value}
	if c.byLabel[l] = slices.DeleteFunc(c.byLabel[l], func(r reachable) bool { return r.object == object }); len(c.byLabel[l]) == 0 {
		delete(c.byLabel, l)
	}
	if c.keys[key]--; c.keys[key] == 0 {
		delete(c.keys, key)
	}
	if len(c.keys) == 0 {
		delete(x.classes, object.StorageClassName)
	}
	delete(x.filed, Key(object.Namespace, object.Name))
}

// CapacityFinder finds the CSIStorageCapacity objects of one class that a node can reach.
type CapacityFinder struct {
	view  *View
	class string
	// Keys has one label key from the nodeTopology of each of those objects. It has "" if some nodeTopology requires
	// no particular label.
	Keys []string
}

// CapacitiesOf returns a finder for the class. Its Keys are read once, so use it for one scheduling cycle only.
func (v *View) CapacitiesOf(class string) CapacityFinder {
	finder := CapacityFinder{view: v, class: class}
	v.readCapacities(class, func(c *capacityClass) { finder.Keys = slices.Sorted(maps.Keys(c.keys)) })
	return finder
}

// On returns the objects whose nodeTopology matches a node with these labels.
func (f CapacityFinder) On(node labels.Set) (found []*storagev1.CSIStorageCapacity) {
	f.view.readCapacities(f.class, func(c *capacityClass) {
		for _, key := range f.Keys {
			value, present := node[key]
			for _, r := range c.byLabel[label{key, value}] {
				if (present || key == "") && r.nodes.Matches(node) {
					found = append(found, r.object)
				}
			}
		}
	})
	return found
}
