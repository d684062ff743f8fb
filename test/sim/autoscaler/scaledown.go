package autoscaler

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// scaleDown removes at most one node: one that has long been unready, or unneeded by the stock rules.
func (m *Model) scaleDown(ctx context.Context, s *scan) (shrank bool, err error) {
	for node, since := range m.unreadySince {
		if m.now-since >= unreadyTime {
			m.cloud.Terminate(node)
			return true, nil
		}
	}

	// Each unneeded node leaves the layout, so that two nodes cannot each count on the other.
	l, unneededSince := s.fork(), map[string]time.Duration{}
	var due *v1.Node
	for _, node := range s.members {
		if without := m.drain(ctx, l, node); without != nil {
			l, unneededSince[node.Name] = without, m.since(m.unneededSince, node.Name)
			if due == nil && m.now-unneededSince[node.Name] >= unneededTime {
				due = node
			}
		}
	}
	m.unneededSince = unneededSince
	if due == nil || m.now < m.addedUntil {
		return false, nil
	}
	return true, m.remove(ctx, due, s.pods)
}

// drain returns the layout without the node, or nil if the node is needed.
func (m *Model) drain(ctx context.Context, from *layout, node *v1.Node) *layout {
	l := &layout{}
	var evicted []*v1.Pod
	for _, pod := range from.pods {
		if pod.Spec.NodeName == node.Name {
			evicted = append(evicted, pod)
		} else {
			l.pods = append(l.pods, pod)
		}
	}
	if node.Annotations[AnnotationScaleDownDisabled] == "true" || utilization(node, evicted) >= utilizationThreshold {
		return nil
	}
	// While its pods look for a place, the node is still there, tainted, and so is its zone.
	others := slices.DeleteFunc(slices.Clone(from.nodes), func(n *v1.Node) bool { return n.Name == node.Name })
	l.nodes = append(slices.Clone(others), tainted(node))
	for _, pod := range evicted {
		if !evictable(pod) || m.rules.place(ctx, l, on(pod, ""), others) != nil {
			return nil
		}
	}
	l.nodes = others
	return l
}

func utilization(node *v1.Node, pods []*v1.Pod) float64 {
	var cpu, memory float64
	for _, pod := range pods {
		requests := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})
		cpu += requests.Cpu().AsApproximateFloat64()
		memory += requests.Memory().AsApproximateFloat64()
	}
	return max(cpu/node.Status.Allocatable.Cpu().AsApproximateFloat64(), memory/node.Status.Allocatable.Memory().AsApproximateFloat64())
}

func evictable(pod *v1.Pod) bool {
	safe := pod.Annotations[AnnotationSafeToEvict]
	return safe == "true" || safe != "false" && metav1.GetControllerOf(pod) != nil
}

func tainted(node *v1.Node) *v1.Node {
	node = node.DeepCopy()
	node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: TaintToBeDeleted, Effect: v1.TaintEffectNoSchedule})
	return node
}

func (m *Model) remove(ctx context.Context, node *v1.Node, pods []*v1.Pod) error {
	// After a conflict the next scan looks again: the change may have been a mark against scale-down.
	if _, err := m.kube.CoreV1().Nodes().Update(ctx, tainted(node), metav1.UpdateOptions{}); apierrors.IsConflict(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer m.cloud.Terminate(node.Name)
	for _, pod := range pods {
		if pod.Spec.NodeName == node.Name && pod.Status.StartTime != nil {
			if err := m.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}
