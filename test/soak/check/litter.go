package check

import (
	"time"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/soak/history"
)

// spareGoroutines allows for those that come and go in an idle leader.
const spareGoroutines = 3

func (c *Checker) litter(name, format string, args ...any) {
	c.report(NoLitter, time.Time{}, []string{name}, format, args...)
}

func (c *Checker) checkAnnotations() {
	for _, pod := range c.pods.at(latest) {
		for _, key := range []string{v1alpha1.AnnotationNeededZones, v1alpha1.AnnotationNeededReason} {
			if value, ok := pod.Annotations[key]; ok && pod.Spec.NodeName != "" {
				c.litter(pod.Name, "%s/%s is bound, and still has %s=%s", pod.Namespace, pod.Name, key, value)
			}
		}
	}
}

func (c *Checker) checkLitter(vitals history.Vitals) {
	for _, pod := range c.pods.at(latest) {
		if isPlaceholder(pod) {
			c.litter(pod.Name, "placeholder %s outlasts every pod", pod.Name)
		}
	}
	for _, group := range c.groups.at(latest) {
		for _, request := range outstanding(group) {
			// An instance may be on its way that no reply told of. Such a request is given up only after ten minutes.
			if !c.mayStillJoin(group, request) {
				c.litter(group.Name, "request %s of NodeGroup %s is still %s", request.ID, group.Name, request.State)
			}
		}
		// Refusals are meant to outlast their pods, by an hour.
		if group.Status.WaitingPods > 0 {
			c.litter(group.Name, "NodeGroup %s still reports %d waiting pods", group.Name, group.Status.WaitingPods)
		}
	}
	for _, node := range c.nodes.at(latest) {
		// In a soak nobody else marks a node.
		for _, key := range []string{
			v1alpha1.AnnotationScaleDownMark, v1alpha1.LabelRefused, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt",
		} {
			_, annotated := node.Annotations[key]
			if _, labelled := node.Labels[key]; annotated || labelled {
				c.litter(node.Name, "node %s is empty, and still has %s", node.Name, key)
			}
		}
	}
	if vitals.Holds > 0 {
		c.litter("", "the leader still holds %d claims against their pools", vitals.Holds)
	}
	if vitals.Goroutines > vitals.IdleGoroutines+spareGoroutines {
		c.litter("", "the leader has %d goroutines in scheduler code, and had %d before there was work", vitals.Goroutines, vitals.IdleGoroutines)
	}
}
