package scaleup

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// watch starts a round whenever an input has changed. While no pod waits, only nodes, groups, namespaces and placeholders are inputs.
func (c *Controller) watch() {
	c.Live.OnChange(cluster.Pod, func(before, after metav1.Object) {
		was, _ := before.(*v1.Pod)
		is, _ := after.(*v1.Pod)
		c.podChanged(was, is)
	})
	c.Live.OnChange(cluster.Node, func(before, after metav1.Object) {
		if before == nil || after == nil || !sameNode(before.(*v1.Node), after.(*v1.Node)) {
			c.ScaleDown.Changed()
			c.Wake()
		}
	})
	c.Live.OnChange(cluster.NodeGroup, func(_, _ metav1.Object) {
		c.ScaleDown.Changed()
		c.Wake()
	})
	for _, kind := range []cluster.Kind{
		cluster.Namespace, cluster.Claim, cluster.Volume, cluster.Class, cluster.CSINode, cluster.CSIDriver, cluster.Attachment,
		cluster.Capacity, cluster.VolumeLimit, cluster.StatefulSet, cluster.ReplicaSet, cluster.Deployment,
	} {
		c.Live.OnChange(kind, func(before, after metav1.Object) {
			if !cluster.IsIrrelevantUpdate(before, after) && (!c.busy.Load() || !isNobodysDisk(c.Shared.View, before, after)) {
				c.inputChanged(kind == cluster.Namespace)
			}
		})
	}
	// The scale-down controller may have taken its first step before this.
	c.ScaleDown.Changed()
}

// isNobodysDisk reports whether the change is to a claim, or to a claim's PV, that no pod or replica has.
func isNobodysDisk(view *cluster.View, before, after metav1.Object) bool {
	for _, version := range []metav1.Object{before, after} {
		var use *replicas.ClaimUse
		switch object := version.(type) {
		case nil:
			continue
		case *v1.PersistentVolumeClaim:
			// A claim that is being provisioned holds a share of a storage pool.
			if !metav1.HasAnnotation(object.ObjectMeta, volume.AnnSelectedNode) {
				use = replicas.UseOf(view, object.Namespace, object.Name, object)
			}
		case *v1.PersistentVolume:
			// A PV that is deleted or resized may be attached to a node, and count against its limits.
			if ref := object.Spec.ClaimRef; ref != nil && before == nil {
				use = replicas.UseOf(view, ref.Namespace, ref.Name)
			}
		}
		if use == nil || len(use.Users) > 0 || view.HasUnboundClone(use.Namespace, use.Name) {
			return false
		}
		if slices.ContainsFunc(view.UnboundPods(), use.MayBeOf) {
			return false
		}
	}
	return true
}

func (c *Controller) inputChanged(evenIfIdle bool) {
	c.ScaleDown.Changed()
	if evenIfIdle || c.busy.Load() {
		c.Wake()
	}
}

func (c *Controller) podChanged(before, after *v1.Pod) {
	pod := cmp.Or(after, before)
	profile := c.Shared.Profiles[pod.Spec.SchedulerName]
	switch {
	case pod.Namespace == v1alpha1.PlaceholderNamespace:
		c.Wake()
	case pod.Spec.NodeName == "":
		// Another scheduler's pod matters only if it may be assisted, or if it counts in some waiting pod's spread.
		if c.busy.Load() || cluster.Refusal(pod) != nil && (profile != nil || plan.MayAssist(c.Shared.View, pod)) {
			c.Wake()
		}
	case before == nil || after == nil || before.UID != after.UID || before.Spec.NodeName == "" || before.Generation != after.Generation ||
		!before.DeletionTimestamp.Equal(after.DeletionTimestamp) || !maps.Equal(before.Labels, after.Labels):
		c.inputChanged(false)
	}
}

// sameNode reports whether a node update, such as a heartbeat, changed nothing that the controllers read.
func sameNode(a, b *v1.Node) bool {
	return cluster.SamePlace(a, b) && maps.Equal(a.Annotations, b.Annotations) && a.DeletionTimestamp.Equal(b.DeletionTimestamp) &&
		a.Spec.Unschedulable == b.Spec.Unschedulable && a.Spec.ProviderID == b.Spec.ProviderID &&
		groups.Readiness(a).Status == groups.Readiness(b).Status && equality.Semantic.DeepEqual(a.Status.Allocatable, b.Status.Allocatable)
}
