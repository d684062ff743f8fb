// Package binder makes the stock VolumeBinding plugin faster without changing its results. It shows the stock binder
// only the PVs and CSIStorageCapacity objects that could match. It also calls that binder once for all the nodes that
// have the same topology labels, instead of once per node.
package binder

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// Binder wraps a stock binder. Like that one, it expects one scheduling cycle at a time.
type Binder struct {
	volumebinding.SchedulerVolumeBinder
	view  *cluster.View
	focus *focus
	cycle *cycle

	mu sync.Mutex
	// assumed has, by claim, the provisioning decisions that the stock binder has assumed and not yet bound. Such a
	// claim is tied to one node, though the view may not show its selected-node annotation yet.
	assumed map[string][]*volumebinding.PodVolumes
}

// cycle is what is known of the pod that is being filtered.
type cycle struct {
	pod *v1.Pod
	// pools is not empty if a new claim's driver publishes its capacity.
	pools []cluster.CapacityFinder
	// keys are all the node labels that FindPodVolumes' result depends on. answers caches that result by their values,
	// and is nil if the result depends on more than labels.
	keys    []string
	mu      sync.RWMutex
	answers map[string]answer
}

type answer struct {
	volumes *volumebinding.PodVolumes
	reasons volumebinding.ConflictReasons
}

// New returns a Binder over the factory's informers, which must be the view's.
func New(logger klog.Logger, client kubernetes.Interface, features feature.Features, factory informers.SharedInformerFactory, view *cluster.View, timeout time.Duration) (*Binder, error) {
	core, storage := factory.Core().V1(), factory.Storage().V1()
	f := &focus{view: view}
	stock, err := volumebinding.NewVolumeBinder(logger, client, features,
		core.Pods(), core.Nodes(), storage.CSINodes(), core.PersistentVolumeClaims(),
		volumeInformer{core.PersistentVolumes(), f}, storage.StorageClasses(),
		volumebinding.CapacityCheck{CSIDriverInformer: storage.CSIDrivers(), CSIStorageCapacityInformer: capacityInformer{storage.CSIStorageCapacities(), f}},
		timeout)
	if err == nil && f.classIndex == "" {
		err = errors.New("the stock volume binder no longer indexes PVs by class; see docs/upgrading-kubernetes.md")
	}
	return &Binder{SchedulerVolumeBinder: stock, view: view, focus: f, assumed: map[string][]*volumebinding.PodVolumes{}}, err
}

// GetPodVolumeClaims is called in PreFilter, and so starts a new cycle.
func (b *Binder) GetPodVolumeClaims(logger klog.Logger, pod *v1.Pod) (*volumebinding.PodVolumeClaims, error) {
	before, wasAssumed := b.claimsOf(pod), b.isAssumed(pod)
	b.focus.pod, b.focus.shown = pod, nil
	claims, err := b.SchedulerVolumeBinder.GetPodVolumeClaims(logger, pod)
	c := &cycle{pod: pod}
	// The stock binder reads the claims itself. Cache its results only if the claims did not change meanwhile, so that
	// it saw the versions that study did.
	if b.study(c, before) && !wasAssumed && slices.Equal(before, b.claimsOf(pod)) {
		c.answers = map[string]answer{}
	}
	b.cycle = c
	return claims, err
}

func (b *Binder) claimsOf(pod *v1.Pod) []*v1.PersistentVolumeClaim {
	var claims []*v1.PersistentVolumeClaim
	for i := range pod.Spec.Volumes {
		if name := volumes.ClaimName(pod, &pod.Spec.Volumes[i]); name != "" {
			claims = append(claims, b.view.Claims.Get(cluster.Key(pod.Namespace, name)))
		}
	}
	return claims
}

// study fills in the cycle's keys and pools from the claims. It reports whether FindPodVolumes' result depends only on
// labels that nodes can share, so that it is worth caching.
func (b *Binder) study(c *cycle, claims []*v1.PersistentVolumeClaim) bool {
	byLabels := true
	for _, claim := range claims {
		switch {
		case claim == nil:
			byLabels = false
		case claim.Spec.VolumeName != "":
			// How an in-tree PV is matched depends on the CSI migration annotation of the node's CSINode, which is not
			// a label.
			pv := b.view.Volumes.Get(claim.Spec.VolumeName)
			byLabels = byLabels && pv != nil && volumes.IsNative(pv)
			c.dependOn(pv)
		default:
			class := b.view.Classes.Get(volume.GetPersistentVolumeClaimClass(claim))
			if _, selected := claim.Annotations[volume.AnnSelectedNode]; class == nil || selected {
				byLabels = false
			}
			if class == nil {
				continue
			}
			for _, term := range class.AllowedTopologies {
				for _, r := range term.MatchLabelExpressions {
					c.addKey(r.Key)
				}
			}
			if volumes.TracksCapacity(b.view, class) {
				byLabels = false
				if !slices.ContainsFunc(c.pools, func(f cluster.CapacityFinder) bool { return f.Class == class.Name }) {
					c.pools = append(c.pools, b.view.CapacitiesOf(class.Name))
				}
			}
		}
	}
	for _, pv := range b.focus.shown {
		c.dependOn(pv)
	}
	return byLabels && !slices.Contains(c.keys, v1.LabelHostname)
}

func (c *cycle) dependOn(pv *v1.PersistentVolume) {
	if pv == nil || pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return
	}
	for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, r := range term.MatchExpressions {
			c.addKey(r.Key)
		}
		if len(term.MatchFields) > 0 {
			c.addKey(v1.LabelHostname)
		}
	}
}

func (c *cycle) addKey(key string) {
	if !slices.Contains(c.keys, key) {
		c.keys = append(c.keys, key)
	}
}

// topologyOf returns the node's cache key, which is its values for the cycle's keys. An absent label gives another key
// than an empty one.
func (c *cycle) topologyOf(node *v1.Node) string {
	var b strings.Builder
	for _, key := range c.keys {
		value, present := node.Labels[key]
		if !present {
			value = "?"
		}
		if len(c.keys) == 1 {
			return value
		}
		b.WriteString(value + ",")
	}
	return b.String()
}

// FindPodVolumes returns the same PodVolumes for all nodes with the same topology. Sharing it is safe, because it is
// changed only for the one node that is chosen.
func (b *Binder) FindPodVolumes(logger klog.Logger, pod *v1.Pod, claims *volumebinding.PodVolumeClaims, node *v1.Node) (*volumebinding.PodVolumes, volumebinding.ConflictReasons, error) {
	c := b.cycle
	if c == nil || c.pod != pod {
		c = &cycle{}
		b.study(c, b.claimsOf(pod))
	}
	if len(c.pools) > 0 {
		defer b.focus.on(node, c.pools)()
	}
	if c.answers == nil {
		return b.SchedulerVolumeBinder.FindPodVolumes(logger, pod, claims, node)
	}

	topology := c.topologyOf(node)
	c.mu.RLock()
	known, ok := c.answers[topology]
	c.mu.RUnlock()
	if ok {
		return known.volumes, known.reasons, nil
	}
	found, reasons, err := b.SchedulerVolumeBinder.FindPodVolumes(logger, pod, claims, node)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.answers[topology] = answer{found, reasons}
	}
	return found, reasons, err
}

// AssumePodVolumes also records the claims that are now to be provisioned for the node. See Binder.assumed.
func (b *Binder) AssumePodVolumes(logger klog.Logger, pod *v1.Pod, node string, found *volumebinding.PodVolumes) (bool, error) {
	allBound, err := b.SchedulerVolumeBinder.AssumePodVolumes(logger, pod, node, found)
	if err == nil && !allBound {
		b.note(found, true)
	}
	return allBound, err
}

// RevertAssumedPodVolumes also drops what AssumePodVolumes recorded.
func (b *Binder) RevertAssumedPodVolumes(found *volumebinding.PodVolumes) {
	b.SchedulerVolumeBinder.RevertAssumedPodVolumes(found)
	b.note(found, false)
}

// BindPodVolumes also drops what AssumePodVolumes recorded, if it succeeds. After a failure, the plugin calls
// RevertAssumedPodVolumes.
func (b *Binder) BindPodVolumes(ctx context.Context, pod *v1.Pod, found *volumebinding.PodVolumes) error {
	err := b.SchedulerVolumeBinder.BindPodVolumes(ctx, pod, found)
	if err == nil {
		b.note(found, false)
	}
	return err
}

func (b *Binder) note(found *volumebinding.PodVolumes, assumed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, provision := range found.DynamicProvisions {
		key := cluster.Key(provision.PVC.Namespace, provision.PVC.Name)
		if assumed {
			b.assumed[key] = append(b.assumed[key], found)
		} else if b.assumed[key] = slices.DeleteFunc(b.assumed[key], func(other *volumebinding.PodVolumes) bool { return other == found }); len(b.assumed[key]) == 0 {
			delete(b.assumed, key)
		}
	}
}

func (b *Binder) isAssumed(pod *v1.Pod) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(pod.Spec.Volumes, func(vol v1.Volume) bool {
		return len(b.assumed[cluster.Key(pod.Namespace, volumes.ClaimName(pod, &vol))]) > 0
	})
}
