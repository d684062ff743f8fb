// Package cluster is a read-only, indexed view of the Kubernetes objects that zonewise's rules read. The scheduler
// fills it from informers, and the kubectl plugin from lists or a dump, so that both run the same rules. The package
// makes no decisions.
package cluster

import (
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"

	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Kind is a kind of object that the rules read.
type Kind string

// The kinds in a View.
const (
	Namespace       Kind = "Namespace"
	Node            Kind = "Node"
	Pod             Kind = "Pod"
	Claim           Kind = "PersistentVolumeClaim"
	Volume          Kind = "PersistentVolume"
	Class           Kind = "StorageClass"
	AttributesClass Kind = "VolumeAttributesClass"
	CSINode         Kind = "CSINode"
	CSIDriver       Kind = "CSIDriver"
	Attachment      Kind = "VolumeAttachment"
	Capacity        Kind = "CSIStorageCapacity"
	StatefulSet     Kind = "StatefulSet"
	ReplicaSet      Kind = "ReplicaSet"
	Deployment      Kind = "Deployment"
	NodeGroup       Kind = "NodeGroup"
	VolumeLimit     Kind = "VolumeLimit"
)

// View reads a cluster's objects. It is safe for concurrent use, and what it returns must not be changed.
// Pods that have succeeded or failed are not in it.
type View struct {
	Namespaces        Store[*v1.Namespace]
	Nodes             Store[*v1.Node]
	Pods              Store[*v1.Pod]
	Claims            Store[*v1.PersistentVolumeClaim]
	Volumes           Store[*v1.PersistentVolume]
	Classes           Store[*storagev1.StorageClass]
	AttributesClasses Store[*storagev1.VolumeAttributesClass]
	CSINodes          Store[*storagev1.CSINode]
	CSIDrivers        Store[*storagev1.CSIDriver]
	Attachments       Store[*storagev1.VolumeAttachment]
	Capacities        Store[*storagev1.CSIStorageCapacity]
	StatefulSets      Store[*appsv1.StatefulSet]
	ReplicaSets       Store[*appsv1.ReplicaSet]
	Deployments       Store[*appsv1.Deployment]
	NodeGroups        Store[*v1alpha1.NodeGroup]
	VolumeLimits      Store[*v1alpha1.VolumeLimit]

	// Keys are the labels that mean "zone".
	Keys zones.Keys
	// Now is the clock by which departures are timed.
	Now func() time.Time

	assumed    Assumed
	indexers   map[Kind]cache.Indexer
	journals   journals
	departures departureLog

	layoutMu      sync.Mutex
	layout        *Layout
	layoutJournal *Journal

	free       freeIndex
	capacities capacityIndex
}

// Assumed returns the node on which the scheduler has assumed a pod, or "". An assumed pod is one whose node has been
// chosen, but whose binding the API does not show yet.
type Assumed func(*v1.Pod) string

func newView(keys zones.Keys, assumed Assumed, indexerOf func(Kind) cache.Indexer) (*View, error) {
	v := &View{Keys: keys, Now: time.Now, assumed: assumed, indexers: map[Kind]cache.Indexer{}}
	v.departures.store = newDepartureStore()
	for kind, slot := range map[Kind]*cache.Indexer{
		Namespace: &v.Namespaces.indexer, Node: &v.Nodes.indexer, Pod: &v.Pods.indexer,
		Claim: &v.Claims.indexer, Volume: &v.Volumes.indexer, Class: &v.Classes.indexer, AttributesClass: &v.AttributesClasses.indexer,
		CSINode: &v.CSINodes.indexer, CSIDriver: &v.CSIDrivers.indexer,
		Attachment: &v.Attachments.indexer, Capacity: &v.Capacities.indexer,
		StatefulSet: &v.StatefulSets.indexer, ReplicaSet: &v.ReplicaSets.indexer, Deployment: &v.Deployments.indexer,
		NodeGroup: &v.NodeGroups.indexer, VolumeLimit: &v.VolumeLimits.indexer,
	} {
		*slot = indexerOf(kind)
		v.indexers[kind] = *slot
		indexes := indexesOf(kind, keys)
		indexes[journalIndex] = v.journals.hook(kind)
		if kind == Pod {
			indexes[departureIndex] = index(v.departures.touch)
		}
		if err := (*slot).AddIndexers(indexes); err != nil {
			return nil, fmt.Errorf("indexing %s objects: %w", kind, err)
		}
	}
	v.layoutJournal = v.NewJournal(Node)
	v.free.journal = v.NewJournal(Volume, NodeGroup)
	v.capacities.journal = v.NewJournal(Capacity)
	return v, nil
}

// NodeNameOf returns the node that the pod is bound to or assumed on, or "".
func (v *View) NodeNameOf(pod *v1.Pod) string {
	if pod.Spec.NodeName != "" {
		return pod.Spec.NodeName
	}
	if node := v.assumed(pod); node != "" {
		return node
	}
	// The pod may have been bound since the caller read it, and so be assumed no longer. The store is updated before
	// the scheduler's cache is, so in that case it already has the node's name.
	if now := v.latest(pod); now != nil {
		return now.Spec.NodeName
	}
	return ""
}

// Store holds the objects of one kind.
type Store[T any] struct{ indexer cache.Indexer }

// Get returns the object with the given key, or nil. The key is the object's name, or Key(namespace, name) for a
// namespaced kind.
func (s Store[T]) Get(key string) T {
	item, _, _ := s.indexer.GetByKey(key) // An indexer's look-up cannot fail.
	object, _ := item.(T)
	return object
}

// List returns all objects, in no order.
func (s Store[T]) List() []T { return typed[T](s.indexer.List()) }

func (s Store[T]) by(index, value string) []T {
	items, _ := s.indexer.ByIndex(index, value) // It fails only for an index that indexesOf lacks.
	return typed[T](items)
}

func typed[T any](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	return objects
}

// Key names a namespaced object in a Store.
func Key(namespace, name string) string { return namespace + "/" + name }
