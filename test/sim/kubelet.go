package sim

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What a pod says while it waits for its disks.
const (
	ReasonContainerCreating = "ContainerCreating"
	EventFailedAttach       = "FailedAttachVolume"
)

// runPods plays every ready node's kubelet, and the controller that deletes the pods of a node that has gone.
func (r *round) runPods(ctx context.Context) {
	attachments := map[place]*storagev1.VolumeAttachment{}
	for _, attachment := range r.attachments {
		attachments[placeOf(attachment)] = attachment
	}
	for _, pod := range r.pods {
		pods := r.kube.CoreV1().Pods(pod.Namespace)
		switch node := r.nodes[pod.Spec.NodeName]; {
		case pod.Spec.NodeName == "":
		case node == nil:
			if r.gone(r.kube.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})) {
				r.check(pods.Delete(ctx, pod.Name, atOnce(pod)))
			}
		case !ready(node):
		case pod.DeletionTimestamp != nil:
			r.check(pods.Delete(ctx, pod.Name, atOnce(pod)))
		case pod.Status.Phase != v1.PodPending:
		case r.mount(ctx, pod, attachments):
			r.wrote(pods.UpdateStatus(ctx, withContainers(pod, true), metav1.UpdateOptions{}))
		case len(pod.Status.ContainerStatuses) == 0:
			r.wrote(pods.UpdateStatus(ctx, withContainers(pod, false), metav1.UpdateOptions{}))
		}
	}
}

// mount reports whether all the pod's disks are attached, and tells the pod of one that cannot be.
func (r *round) mount(ctx context.Context, pod *v1.Pod, attachments map[place]*storagev1.VolumeAttachment) bool {
	places, mounted := r.placesOf(pod)
	for _, at := range places {
		attachment := attachments[at]
		mounted = mounted && attachment != nil && attachment.Status.Attached
		if attachment != nil && attachment.Status.AttachError != nil {
			r.warn(ctx, "Pod", pod, EventFailedAttach, fmt.Sprintf("Cannot attach to %s: %s", at.node, attachment.Status.AttachError.Message))
		}
	}
	return mounted
}

// withContainers returns a copy of the pod whose containers run, or are being created.
func withContainers(pod *v1.Pod, running bool) *v1.Pod {
	pod, now := pod.DeepCopy(), metav1.Now()
	state, readiness := v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: ReasonContainerCreating}}, v1.ConditionFalse
	if running {
		state, readiness = v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: now}}, v1.ConditionTrue
		pod.Status.Phase = v1.PodRunning
	}
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = &now
	}
	pod.Status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
			v1.ContainerStatus{Name: container.Name, Image: container.Image, State: state, Ready: running, Started: &running})
	}
	pod.Status.Conditions = append(
		slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady }),
		v1.PodCondition{Type: v1.PodReady, Status: readiness, LastTransitionTime: now})
	return pod
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}
