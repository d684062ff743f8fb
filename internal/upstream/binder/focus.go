package binder

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/volume"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// focus is the pod and node that the stock binder is working on. The wrapped listers in this file use it to narrow
// their results, since the stock binder does not pass them either.
type focus struct {
	view *cluster.View
	// classIndex is the name of the stock binder's index of PVs by class. AddIndexers sets it while that binder is
	// constructed.
	classIndex string

	// pod and shown are used only during PreFilter. shown are the PVs that were returned to the stock binder for the
	// pod.
	pod   *v1.Pod
	shown []*v1.PersistentVolume

	// near are the CSIStorageCapacity objects for the node that is being filtered. Nodes are filtered in parallel, so
	// mu makes them take turns.
	mu   sync.Mutex
	near atomic.Pointer[[]*storagev1.CSIStorageCapacity]
}

// on makes the capacity lister return only the objects that may match the node, until the returned function is called.
func (f *focus) on(node *v1.Node, pools []cluster.CapacityFinder) (off func()) {
	var near []*storagev1.CSIStorageCapacity
	for _, finder := range pools {
		for _, pool := range finder.Near(labels.Set(node.Labels)) {
			near = append(near, matched(pool, node))
		}
	}
	f.mu.Lock()
	f.near.Store(&near)
	return func() {
		f.near.Store(nil)
		f.mu.Unlock()
	}
}

var everyNode = &metav1.LabelSelector{}

// matched returns a copy of the pool with an empty selector if its matchLabels match the node, and otherwise the pool
// itself. That saves the stock binder from parsing the selector, which is most of its work on a pool.
func matched(pool *storagev1.CSIStorageCapacity, node *v1.Node) *storagev1.CSIStorageCapacity {
	topology := pool.NodeTopology
	if topology == nil || len(topology.MatchExpressions) > 0 || !labels.ValidatedSetSelector(topology.MatchLabels).Matches(labels.Set(node.Labels)) {
		return pool
	}
	open := *pool
	open.NodeTopology = everyNode
	return &open
}

type capacityInformer struct {
	storageinformers.CSIStorageCapacityInformer
	focus *focus
}

func (i capacityInformer) Lister() storagelisters.CSIStorageCapacityLister {
	return capacityLister{i.CSIStorageCapacityInformer.Lister(), i.focus}
}

type capacityLister struct {
	storagelisters.CSIStorageCapacityLister
	focus *focus
}

func (l capacityLister) List(selector labels.Selector) ([]*storagev1.CSIStorageCapacity, error) {
	if near := l.focus.near.Load(); near != nil {
		return *near, nil
	}
	return l.CSIStorageCapacityLister.List(selector)
}

type volumeInformer struct {
	coreinformers.PersistentVolumeInformer
	focus *focus
}

func (i volumeInformer) Informer() cache.SharedIndexInformer {
	return volumeStore{i.PersistentVolumeInformer.Informer(), i.focus}
}

type volumeStore struct {
	cache.SharedIndexInformer
	focus *focus
}

func (s volumeStore) GetIndexer() cache.Indexer {
	return volumeIndexer{s.SharedIndexInformer.GetIndexer(), s.focus}
}

type volumeIndexer struct {
	cache.Indexer
	focus *focus
}

// AddIndexers learns the name of the index by which the stock binder lists a class's PVs, which is private to it.
func (x volumeIndexer) AddIndexers(indexers cache.Indexers) error {
	const class = "any"
	for name, indexOf := range indexers {
		if keys, err := indexOf(&v1.PersistentVolume{Spec: v1.PersistentVolumeSpec{StorageClassName: class}}); err == nil && slices.Equal(keys, []string{class}) {
			x.focus.classIndex = name
		}
	}
	return x.Indexer.AddIndexers(indexers)
}

// ByIndex returns the class's PVs, except those whose claimRef names a claim that is not the pod's. The stock binder
// would skip those anyway, whether they are Bound or Released.
func (x volumeIndexer) ByIndex(index, class string) ([]any, error) {
	f := x.focus
	if index != f.classIndex {
		// Fail, because PVs that are read through another index would be missing from shown, and cached results could
		// then be wrong.
		return nil, fmt.Errorf("the stock volume binder reads PVs by the index %q, which zonewise does not know; see docs/upgrading-kubernetes.md", index)
	}
	offered, seen := f.view.UnclaimedVolumes(class), map[string]bool{"": true}
	for i := range f.pod.Spec.Volumes {
		name := volumes.ClaimName(f.pod, &f.pod.Spec.Volumes[i])
		if seen[name] {
			continue
		}
		seen[name] = true
		for _, pv := range f.view.VolumesPromisedTo(f.pod.Namespace, name) {
			if volume.GetPersistentVolumeClass(pv) == class {
				offered = append(offered, pv)
			}
		}
	}
	f.shown = append(f.shown, offered...)
	items := make([]any, len(offered))
	for i, pv := range offered {
		items[i] = pv
	}
	return items, nil
}
