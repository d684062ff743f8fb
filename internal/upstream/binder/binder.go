// Package binder makes the stock VolumeBinding plugin faster without changing its results.
//
// For an unbound claim the stock binder walks every PV and CSIStorageCapacity on each node. This one applies the same
// rules to those that an index has for the node. It leaves bound claims to the stock binder, which it asks once for all
// the nodes that have the same topology labels. Assuming and binding are stock's too.
package binder

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding/metrics"

	"zonewise.dev/zonewise/internal/cluster"
)

// Binder wraps a stock binder. Like that one, it expects one scheduling cycle at a time.
type Binder struct {
	volumebinding.SchedulerVolumeBinder
	view    *cluster.View
	private privateFields
	assumed assumedVolumes
	cycle   *cycle
}

// cycle is what is known of the pod that is being filtered.
type cycle struct {
	pod *v1.Pod
	// bound is nil if the pod has no bound claim.
	bound   *boundClaims
	unbound []unboundClaim
	// err says why an unbound claim cannot be matched on any node.
	err error
}

// New returns a Binder over the factory's informers, which must be the view's.
func New(logger klog.Logger, client kubernetes.Interface, features feature.Features, factory informers.SharedInformerFactory, view *cluster.View, timeout time.Duration) (*Binder, error) {
	core, storage := factory.Core().V1(), factory.Storage().V1()
	stock, err := volumebinding.NewVolumeBinder(logger, client, features,
		core.Pods(), core.Nodes(), storage.CSINodes(), core.PersistentVolumeClaims(), unlisted{core.PersistentVolumes()}, storage.StorageClasses(),
		volumebinding.CapacityCheck{CSIDriverInformer: storage.CSIDrivers(), CSIStorageCapacityInformer: storage.CSIStorageCapacities()},
		timeout)
	if err != nil {
		return nil, err
	}
	b := &Binder{SchedulerVolumeBinder: stock, view: view}
	if err := b.private.find(stock); err != nil {
		return nil, err
	}
	b.assumed = assumedVolumes{cache: *b.private.pvCache.of(stock), byClaim: map[string][]string{}}
	return b, nil
}

// GetPodVolumeClaims is called in PreFilter, and so starts a new cycle.
func (b *Binder) GetPodVolumeClaims(logger klog.Logger, pod *v1.Pod) (*volumebinding.PodVolumeClaims, error) {
	claims, err := b.SchedulerVolumeBinder.GetPodVolumeClaims(logger, pod)
	if err == nil {
		b.cycle = b.study(logger, pod, claims)
	}
	return claims, err
}

// study does the work that is the same for every node.
func (b *Binder) study(logger klog.Logger, pod *v1.Pod, claims *volumebinding.PodVolumeClaims) *cycle {
	c := &cycle{pod: pod}
	c.unbound, c.err = b.studyUnbound(*b.private.unbound.of(claims))
	if bound := *b.private.bound.of(claims); len(bound) > 0 {
		only := &volumebinding.PodVolumeClaims{}
		*b.private.bound.of(only) = bound
		c.bound = newBoundClaims(b.view, bound, func(node *v1.Node) (volumebinding.ConflictReasons, error) {
			_, reasons, err := b.SchedulerVolumeBinder.FindPodVolumes(logger, pod, only, node)
			return reasons, err
		})
	}
	return c
}

// FindPodVolumes may be called for several nodes at once.
func (b *Binder) FindPodVolumes(logger klog.Logger, pod *v1.Pod, claims *volumebinding.PodVolumeClaims, node *v1.Node) (found *volumebinding.PodVolumes, reasons volumebinding.ConflictReasons, err error) {
	c := b.cycle
	if c == nil || c.pod != pod {
		c = b.study(logger, pod, claims)
	}
	if c.bound != nil {
		reasons, err = c.bound.check(node)
	}
	if err == nil && c.err != nil {
		err = c.err
		metrics.VolumeSchedulingStageFailed.WithLabelValues("predicate").Inc()
	}
	if err != nil {
		return nil, nil, err
	}
	found, reason := b.findUnbound(c.unbound, node)
	switch {
	case reason == "":
		return found, reasons, nil
	case slices.Contains(reasons, volumebinding.ErrReasonPVNotExist):
		return nil, append(volumebinding.ConflictReasons{reason}, reasons...), nil // That is stock's order.
	default:
		return nil, append(slices.Clip(reasons), reason), nil
	}
}

// AssumePodVolumes also records which claims the chosen PVs are for.
func (b *Binder) AssumePodVolumes(logger klog.Logger, pod *v1.Pod, node string, found *volumebinding.PodVolumes) (bool, error) {
	allBound, err := b.SchedulerVolumeBinder.AssumePodVolumes(logger, pod, node, found)
	if err == nil && !allBound {
		for _, binding := range found.StaticBindings {
			b.assumed.add(*b.private.volume.of(binding))
		}
	}
	return allBound, err
}
