package check

import (
	"math"
	"slices"
	"sort"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/soak/history"
)

// latest is later than every write, and never is later still.
const (
	latest history.Revision = math.MaxInt64 - 1
	never  history.Revision = math.MaxInt64
)

// A span is the revisions of one resource at which a cache may have stood.
type span struct{ from, to history.Revision }

// A life is the versions of one object, by UID.
type life[T metav1.Object] struct {
	versions  []T
	revisions []history.Revision
	times     []time.Time
	ended     history.Revision
	endedAt   time.Time
}

// first is for what never changes.
func (l *life[T]) first() T { return l.versions[0] }

// during returns the versions that a cache may have held. A nil life has none.
func (l *life[T]) during(s span) []T {
	if l == nil || l.ended <= s.from {
		return nil
	}
	after := func(r history.Revision) int {
		return sort.Search(len(l.revisions), func(i int) bool { return l.revisions[i] > r })
	}
	return l.versions[max(0, after(s.from)-1):after(s.to)]
}

// may reports whether a cache may have held a version that passes the test.
func (l *life[T]) may(s span, test func(T) bool) bool { return slices.ContainsFunc(l.during(s), test) }

// must reports whether a cache certainly held such a version.
func (l *life[T]) must(s span, test func(T) bool) bool {
	return l != nil && l.revisions[0] <= s.from && l.ended > s.to && !l.may(s, func(version T) bool { return !test(version) })
}

func exists[T metav1.Object](T) bool { return true }

func staying[T metav1.Object](object T) bool { return object.GetDeletionTimestamp() == nil }

// A table is the lives of one resource, oldest first.
type table[T metav1.Object] struct {
	all    []*life[T]
	byUID  map[types.UID]*life[T]
	byName map[types.NamespacedName][]*life[T]
}

func newTable[T metav1.Object](writes []history.Write) table[T] {
	t := table[T]{byUID: map[types.UID]*life[T]{}, byName: map[types.NamespacedName][]*life[T]{}}
	for _, w := range writes {
		object, ok := w.Object.(T)
		if !ok {
			continue
		}
		l := t.byUID[object.GetUID()]
		if l == nil {
			l = &life[T]{ended: never}
			name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
			t.all, t.byUID[object.GetUID()], t.byName[name] = append(t.all, l), l, append(t.byName[name], l)
		}
		if w.Deleted {
			l.ended, l.endedAt = w.Revision, w.At
		}
		if !w.Deleted || len(l.versions) == 0 {
			l.versions, l.revisions, l.times = append(l.versions, object), append(l.revisions, w.Revision), append(l.times, w.At)
		}
	}
	return t
}

// get returns the last life of that name, or nil. The soak reuses only the names of pods and NodeGroups.
func (t table[T]) get(namespace, name string) *life[T] {
	if lives := t.byName[types.NamespacedName{Namespace: namespace, Name: name}]; len(lives) > 0 {
		return lives[len(lives)-1]
	}
	return nil
}

// at returns the objects as of one revision.
func (t table[T]) at(revision history.Revision) []T {
	var objects []T
	for _, l := range t.all {
		objects = append(objects, l.during(span{revision, revision})...)
	}
	return objects
}

type store struct {
	pods         table[*v1.Pod]
	nodes        table[*v1.Node]
	namespaces   table[*v1.Namespace]
	events       table[*v1.Event]
	claims       table[*v1.PersistentVolumeClaim]
	volumes      table[*v1.PersistentVolume]
	classes      table[*storagev1.StorageClass]
	csiNodes     table[*storagev1.CSINode]
	attachments  table[*storagev1.VolumeAttachment]
	statefulSets table[*appsv1.StatefulSet]
	deployments  table[*appsv1.Deployment]
	groups       table[*v1alpha1.NodeGroup]
	limits       table[*v1alpha1.VolumeLimit]
}

func newStore(w []history.Write) store {
	return store{
		newTable[*v1.Pod](w), newTable[*v1.Node](w), newTable[*v1.Namespace](w), newTable[*v1.Event](w),
		newTable[*v1.PersistentVolumeClaim](w), newTable[*v1.PersistentVolume](w), newTable[*storagev1.StorageClass](w),
		newTable[*storagev1.CSINode](w), newTable[*storagev1.VolumeAttachment](w),
		newTable[*appsv1.StatefulSet](w), newTable[*appsv1.Deployment](w),
		newTable[*v1alpha1.NodeGroup](w), newTable[*v1alpha1.VolumeLimit](w),
	}
}
