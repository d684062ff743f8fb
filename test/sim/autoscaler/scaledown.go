package autoscaler

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// scaleDown removes the nodes that have long been unready, or unneeded by the stock rules.
// It removes empty nodes and drains another in the same loop, so an empty node is no home for that one's pods.
func (m *Model) scaleDown(ctx context.Context, s *scan) (shrank bool, err error) {
	for node, since := range m.unreadySince {
		if m.now-since >= unreadyTime {
			m.terminate(node)
			shrank = true
		}
	}

	var empty, occupied []*v1.Node
	for _, node := range s.members {
		pods := s.podsOn(node)
		switch cpu, memory := shares(node, pods); {
		case node.Annotations[AnnotationScaleDownDisabled] == "true", max(cpu, memory) >= utilizationThreshold:
		case len(slices.DeleteFunc(pods, isDaemon)) == 0:
			empty = append(empty, node)
		default:
			occupied = append(occupied, node)
		}
	}

	// Each unneeded node leaves the layout, so that two nodes cannot each count on the other.
	l, unneededSince := s.fork(), map[string]time.Duration{}
	removals, drains := 0, 0
	for i, node := range slices.Concat(empty, occupied) {
		without := m.drain(ctx, l, node)
		if without == nil {
			continue
		}
		l, unneededSince[node.Name] = without, m.since(m.unneededSince, node.Name)
		if m.now-unneededSince[node.Name] < unneededTime || m.now < m.addedUntil || removals == maxRemovals || drains == maxDrains {
			continue
		}
		if removals++; i >= len(empty) {
			drains++
		}
		err = errors.Join(err, m.remove(ctx, node, s.podsOn(node)))
	}
	m.unneededSince = unneededSince
	return shrank || removals > 0, err
}

// drain returns the layout without the node, or nil if one of its pods cannot move.
func (m *Model) drain(ctx context.Context, from *layout, node *v1.Node) *layout {
	evicted := slices.DeleteFunc(from.podsOn(node), isDaemon)
	l := &layout{pods: slices.DeleteFunc(slices.Clone(from.pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName == node.Name })}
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

// shares returns the fractions of a node's CPU and memory that the pods request.
func shares(node *v1.Node, pods []*v1.Pod) (cpu, memory float64) {
	for _, pod := range pods {
		requests := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})
		cpu += requests.Cpu().AsApproximateFloat64()
		memory += requests.Memory().AsApproximateFloat64()
	}
	return cpu / node.Status.Allocatable.Cpu().AsApproximateFloat64(), memory / node.Status.Allocatable.Memory().AsApproximateFloat64()
}

func isDaemon(pod *v1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet"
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
	defer m.terminate(node.Name)
	for _, pod := range pods {
		if pod.Status.StartTime != nil && !isDaemon(pod) {
			if err := m.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}
