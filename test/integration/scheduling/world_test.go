package scheduling_test

import (
	"context"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// stalled, as the labels of a claim, keeps the provisioner from it.
var stalled = fx.Labels{"stalled": "true"}

// follow passes on every version of every object of a core resource, from now until the test ends.
func follow[T client.Object](c *scene, resource string, saw func(T)) {
	source := cache.NewFilteredListWatchFromClient(cluster.Kube.CoreV1().RESTClient(), resource, metav1.NamespaceAll, func(*metav1.ListOptions) {})
	list, err := source.ListWithContext(c.Context(), metav1.ListOptions{})
	c.Must(err)
	watcher, err := watchtools.NewRetryWatcherWithContext(c.Context(), list.(metav1.ListInterface).GetResourceVersion(), source)
	c.Must(err)
	var running sync.WaitGroup
	running.Go(func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(T); ok {
				saw(object)
			}
		}
	})
	c.Cleanup(running.Wait)
}

// provision makes a disk for each claim that has a selected node. It leaves a pool's figure stale.
func (c *scene) provision() {
	follow(c, "persistentvolumeclaims", func(claim *v1.PersistentVolumeClaim) {
		if claim.Annotations[storagehelpers.AnnSelectedNode] == "" || claim.Spec.VolumeName != "" || maps.Equal(claim.Labels, stalled) {
			return
		}
		if err := makeDisk(c.Context(), claim); client.IgnoreNotFound(client.IgnoreAlreadyExists(err)) != nil && c.Context().Err() == nil {
			c.Errorf("provisioning %s: %v", claim.Name, err)
		}
	})
}

func makeDisk(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	var node v1.Node
	var class storagev1.StorageClass
	for name, object := range map[string]client.Object{claim.Annotations[storagehelpers.AnnSelectedNode]: &node, *claim.Spec.StorageClassName: &class} {
		if err := cluster.Client.Get(ctx, client.ObjectKey{Name: name}, object); err != nil {
			return err
		}
	}
	disk := fx.Disk(claim.Name, node.Labels[fx.ZoneKey]).InNamespace(claim.Namespace).
		WithClass(class.Name).WithDriver(class.Provisioner).WithSize(claim.Spec.Resources.Requests.Storage().String())
	if class.Provisioner == lvm {
		disk.WithTerms(fx.In(fx.HostKey, node.Name))
	}
	if err := cluster.Client.Create(ctx, disk.Volume); err != nil {
		return err
	}
	patch := client.MergeFrom(claim.DeepCopy())
	claim.Spec.VolumeName, claim.Annotations[storagehelpers.AnnBindCompleted] = disk.Volume.Name, "yes"
	return cluster.Client.Patch(ctx, claim, patch)
}

// A history has what a poll could miss.
type history struct {
	mu sync.Mutex
	// reasons has, by pod, the reasons for which it was refused, each change once.
	reasons map[string][]string
	// placeholders has the request of each, which gets a new one when its pods change.
	placeholders map[types.UID]string
	// exposed are the pods that an autoscaler could see at the same time as some placeholder.
	exposed []string
	visible map[string]bool
}

func (c *scene) record() *history {
	h := &history{reasons: map[string][]string{}, placeholders: map[types.UID]string{}, visible: map[string]bool{}}
	follow(c, "pods", h.add)
	return h
}

func (h *history) add(pod *v1.Pod) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if pod.Namespace == v1alpha1.PlaceholderNamespace {
		h.placeholders[pod.UID] = pod.Labels[v1alpha1.LabelPlaceholder]
		if reasonOf(pod) == v1.PodReasonUnschedulable && pod.DeletionTimestamp == nil {
			h.exposed = slices.AppendSeq(h.exposed, maps.Keys(h.visible))
		}
		return
	}
	reason := reasonOf(pod)
	if reason != "" {
		h.reasons[pod.Name] = slices.Compact(append(h.reasons[pod.Name], reason))
	}
	if delete(h.visible, pod.Name); reason == v1.PodReasonUnschedulable {
		h.visible[pod.Name] = true
	}
}

// reasonsOf returns the reasons that the pod has shown, in order.
func (h *history) reasonsOf(pod string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.reasons[pod])
}

// ordered returns how many requests have ever had a placeholder.
func (h *history) ordered() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(slices.Compact(slices.Sorted(maps.Values(h.placeholders))))
}

// made returns how many placeholders there have ever been.
func (h *history) made() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.placeholders)
}

// wasExposed reports whether the pod was Unschedulable when a placeholder turned so. An autoscaler buys a node for each.
func (h *history) wasExposed(pod string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Contains(h.exposed, pod)
}

func reasonOf(pod *v1.Pod) string {
	if refusal := rig.Refusal(pod); refusal != nil {
		return refusal.Reason
	}
	return ""
}
