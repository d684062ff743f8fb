package cluster

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Live is a View that informers keep current.
type Live struct {
	*View
	informers map[Kind]cache.SharedIndexInformer
	// missed is called after a deletion that the watch missed has been put into the journals.
	missed atomic.Pointer[func()]

	mu        sync.RWMutex
	followers map[Kind][]Changed
}

// NewLive returns a View over the factories' informers, which must not have started.
func NewLive(keys zones.Keys, assumed Assumed, builtin informers.SharedInformerFactory, custom dynamicinformer.DynamicSharedInformerFactory) (*Live, error) {
	core, storage, apps := builtin.Core().V1(), builtin.Storage().V1(), builtin.Apps().V1()
	all := map[Kind]cache.SharedIndexInformer{
		Namespace:       core.Namespaces().Informer(),
		Node:            core.Nodes().Informer(),
		Pod:             core.Pods().Informer(),
		Claim:           core.PersistentVolumeClaims().Informer(),
		Volume:          core.PersistentVolumes().Informer(),
		Class:           storage.StorageClasses().Informer(),
		AttributesClass: storage.VolumeAttributesClasses().Informer(),
		CSINode:         storage.CSINodes().Informer(),
		CSIDriver:       storage.CSIDrivers().Informer(),
		Attachment:      storage.VolumeAttachments().Informer(),
		Capacity:        storage.CSIStorageCapacities().Informer(),
		StatefulSet:     apps.StatefulSets().Informer(),
		ReplicaSet:      apps.ReplicaSets().Informer(),
		Deployment:      apps.Deployments().Informer(),
		NodeGroup:       custom.ForResource(v1alpha1.NodeGroups).Informer(),
		VolumeLimit:     custom.ForResource(v1alpha1.VolumeLimits).Informer(),
	}
	if err := errors.Join(
		all[NodeGroup].SetTransform(toTyped[v1alpha1.NodeGroup]),
		all[VolumeLimit].SetTransform(toTyped[v1alpha1.VolumeLimit]),
	); err != nil {
		return nil, err
	}
	view, err := newView(keys, assumed, func(kind Kind) cache.Indexer { return all[kind].GetIndexer() })
	if err != nil {
		return nil, err
	}
	live := &Live{View: view, informers: all, followers: map[Kind][]Changed{}}
	for kind, informer := range all {
		if _, err := informer.AddEventHandler(live.handlerOf(kind)); err != nil {
			return nil, err
		}
	}
	// A departure is timed when it is first read, so read it now. A standby, or a scheduler with nothing to do, would not.
	live.OnChange(Pod, func(before, after metav1.Object) {
		if after == nil {
			view.departures.touch(before.(*v1.Pod))
			view.Departures()
		}
	})
	return live, nil
}

// OnMissedDeletion calls missed when a relist shows that an object was deleted while the watch was down. The deletion
// is in the journals by then.
//
// Every other change is in the journals before any event handler runs. A missed deletion reaches them through an event
// handler, so the scheduling queue may hear of it first, and retry a pod against stale caches. The callback should
// have such pods tried again.
func (l *Live) OnMissedDeletion(missed func()) { l.missed.Store(&missed) }

// Changed is told of a change to an object. For an addition before is nil, and for a deletion after is. The View already
// shows the change.
type Changed func(before, after metav1.Object)

// OnChange calls changed after each later change to an object of the kind. All callers share one goroutine for each
// kind, so changed must not block.
func (l *Live) OnChange(kind Kind, changed Changed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.followers[kind] = append(l.followers[kind], changed)
}

// OnEach is like OnChange, but first reports each existing object as an addition. In a large cluster that is costly.
func (l *Live) OnEach(kind Kind, changed Changed) error {
	_, err := l.informers[kind].AddEventHandler(changed.handler())
	return err
}

func (l *Live) handlerOf(kind Kind) cache.ResourceEventHandler {
	handler := Changed(func(before, after metav1.Object) {
		l.mu.RLock()
		followers := l.followers[kind]
		l.mu.RUnlock()
		for _, changed := range followers {
			changed(before, after)
		}
	}).handler()
	deleted := handler.DeleteFunc
	handler.DeleteFunc = func(object any) {
		// When an informer relists, its store does not call the index functions for the objects that have gone. So those
		// deletions are put into the journals from here.
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			l.journals.record(kind, tombstone.Obj.(metav1.Object))
			if missed := l.missed.Load(); missed != nil {
				(*missed)()
			}
		}
		deleted(object)
	}
	return handler
}

func (changed Changed) handler() cache.ResourceEventHandlerFuncs {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, object.(metav1.Object)) },
		UpdateFunc: func(before, after any) { changed(before.(metav1.Object), after.(metav1.Object)) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			changed(object.(metav1.Object), nil)
		},
	}
}

// IsIrrelevantUpdate reports whether an update that OnChange delivered can be ignored, because nothing that the rules read
// has changed. Of the built-in kinds that have a generation, the rules read only the spec, and the revisions in a
// StatefulSet's status.
func IsIrrelevantUpdate(before, after metav1.Object) bool {
	if before == nil || after == nil || after.GetGeneration() == 0 || after.GetGeneration() != before.GetGeneration() || after.GetUID() != before.GetUID() {
		return false
	}
	is, isSet := after.(*appsv1.StatefulSet)
	was, _ := before.(*appsv1.StatefulSet)
	return !isSet || is.Status.CurrentRevision == was.Status.CurrentRevision && is.Status.UpdateRevision == was.Status.UpdateRevision
}

func toTyped[T any](object any) (any, error) {
	raw, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	raw.SetManagedFields(nil)
	out := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, out); err != nil {
		return nil, fmt.Errorf("%s %s does not fit this version's CRD; apply manifests/crds: %w", raw.GetKind(), raw.GetName(), err)
	}
	return out, nil
}
