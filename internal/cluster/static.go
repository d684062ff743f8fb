package cluster

import (
	"reflect"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"zonewise.dev/zonewise/internal/rules/zones"
)

// Static is a View that is filled by calls to Put instead of by informers. The kubectl plugin and tests use it.
type Static struct{ *View }

// NewStatic returns an empty View.
func NewStatic(keys zones.Keys) Static {
	view, err := newView(keys, func(*v1.Pod) string { return "" }, func(Kind) cache.Indexer {
		return cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	})
	utilruntime.Must(err) // New indexers have no index to clash with.
	return Static{view}
}

// Put adds or replaces typed objects. It ignores kinds that no rule reads.
func (s Static) Put(objects ...runtime.Object) {
	for _, object := range objects {
		if pod, ok := object.(*v1.Pod); ok && (pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed) {
			s.Remove(pod)
		} else if indexer := s.indexers[kindOf(object)]; indexer != nil {
			utilruntime.Must(indexer.Add(object))
		}
	}
}

// Remove deletes objects.
func (s Static) Remove(objects ...runtime.Object) {
	for _, object := range objects {
		if indexer := s.indexers[kindOf(object)]; indexer != nil {
			utilruntime.Must(indexer.Delete(object))
		}
	}
}

// kindOf goes by the Go type, since typed clients leave TypeMeta empty.
func kindOf(object runtime.Object) Kind { return Kind(reflect.TypeOf(object).Elem().Name()) }
