package cluster

import (
	"errors"
	"math"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim has the informers drop large fields that no rule reads, such as managedFields, and keep others in a form that is
// faster to read. Call it before they start, and only if no third-party plugin shares them, since that might need those fields.
func (l *Live) Trim() error {
	return errors.Join(
		l.informers[Deployment].SetTransform(trim),
		l.informers[Attachment].SetTransform(trim),
		l.informers[Node].SetTransform((&sharedLabels{}).transform),
		l.informers[CSINode].SetTransform(dropManagedFields),
		l.informers[Claim].SetTransform(dropManagedFields),
		l.informers[Volume].SetTransform(dropManagedFields),
		l.informers[Capacity].SetTransform(inWholeBytes),
	)
}

// dropManagedFields removes managedFields to save memory. The volume binder writes cached objects back to the API
// server, but loses nothing by this: an unbound claim is left as it is, and the API server keeps the managedFields of
// a PV if an update has none.
func dropManagedFields(object any) (any, error) {
	switch claim, ok := object.(*v1.PersistentVolumeClaim); {
	case !ok:
		object.(metav1.Object).SetManagedFields(nil)
	case claim.Spec.VolumeName != "":
		claim.ManagedFields = WriteTimes(claim)
	}
	return object, nil
}

// WriteTimes returns the object's managedFields with everything removed but the timestamps. limits.Ledger reads those
// to tell when a claim or a CSIStorageCapacity was last written.
func WriteTimes(object metav1.Object) []metav1.ManagedFieldsEntry {
	var times []metav1.ManagedFieldsEntry
	for _, entry := range object.GetManagedFields() {
		times = append(times, metav1.ManagedFieldsEntry{Time: entry.Time})
	}
	return times
}

// trim drops the bulk that no rule reads.
func trim(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
		meta.SetAnnotations(nil)
	}
	if deployment, ok := object.(*appsv1.Deployment); ok {
		claims := slices.DeleteFunc(slices.Clone(deployment.Spec.Template.Spec.Volumes), func(vol v1.Volume) bool { return vol.PersistentVolumeClaim == nil })
		deployment.Spec.Template = v1.PodTemplateSpec{Spec: v1.PodSpec{Volumes: claims}}
	}
	return object, nil
}

// inWholeBytes stores a pool's sizes as integers. One like 100Ti is parsed into a big decimal, which VolumeBinding would
// divide out again on every node.
func inWholeBytes(object any) (any, error) {
	pool := object.(*storagev1.CSIStorageCapacity)
	for _, size := range []*resource.Quantity{pool.Capacity, pool.MaximumVolumeSize} {
		if size != nil && size.CmpInt64(math.MaxInt64) < 0 {
			size.Set(size.Value())
		}
	}
	return pool, nil
}

// mostShared bounds a sharedLabels, since some labels have another value on every node.
const mostShared = 1 << 14

// sharedLabels has all nodes use one copy of each label's key and value. A pod is checked against hundreds of nodes, and
// on a large cluster it costs more to fetch each node's own copies from memory than to do the check.
type sharedLabels struct {
	mu     sync.Mutex
	copies map[string]string
}

func (s *sharedLabels) transform(object any) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node := object.(*v1.Node)
	if s.copies == nil || len(s.copies) > mostShared {
		s.copies = map[string]string{}
	}
	share := func(text string) string {
		if text == node.Name {
			return node.Name
		}
		if _, known := s.copies[text]; !known {
			s.copies[text] = text
		}
		return s.copies[text]
	}
	shared := make(map[string]string, len(node.Labels))
	for key, value := range node.Labels {
		shared[share(key)] = share(value)
	}
	node.Labels = shared
	return dropManagedFields(node)
}
