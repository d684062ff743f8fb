package rig

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

// Unbound is the key under which Placed counts pods that have no node.
const Unbound = "unbound"

// PodIs holds when read finds want on the pod.
func PodIs[T any](c *Case, pod, what string, want T, read func(*v1.Pod) T) Condition {
	return func() error {
		var p v1.Pod
		if err := c.Cluster.Client.Get(c.Context(), Key(pod), &p); err != nil {
			return err
		}
		err := Equal(what+" of "+pod, want, func() (T, error) { return read(&p), nil })()
		if refusal := Refusal(&p); err != nil && refusal != nil {
			return fmt.Errorf("%w (%s: %s)", err, refusal.Reason, refusal.Message)
		}
		return err
	}
}

// Bound waits until the pod is bound to the node.
func (c *Case) Bound(pod, node string) {
	c.Helper()
	c.Eventually(PodIs(c, pod, "node", node, func(p *v1.Pod) string { return p.Spec.NodeName }))
}

// Held waits until a scheduler has refused the pod, and requires that it stays unbound.
func (c *Case) Held(pod string) {
	c.Helper()
	c.Stays(PodIs(c, pod, "state", "held", func(p *v1.Pod) string {
		switch {
		case p.Spec.NodeName != "":
			return "bound to " + p.Spec.NodeName
		case Refusal(p) == nil:
			return "not tried"
		}
		return "held"
	}))
}

// Reason waits until the pod is refused for the reason, such as WaitingForNode.
func (c *Case) Reason(pod, reason string) {
	c.Helper()
	c.Eventually(PodIs(c, pod, "reason", reason, func(p *v1.Pod) string {
		if refusal := Refusal(p); refusal != nil {
			return refusal.Reason
		}
		return ""
	}))
}

// Needs waits until the pod's needed-zones annotation lists the zones. With none, it must stay absent.
func (c *Case) Needs(pod string, zones ...string) {
	c.Helper()
	c.expect(len(zones) == 0, PodIs(c, pod, "needed zones", strings.Join(zones, ","), func(p *v1.Pod) string {
		return p.Annotations[v1alpha1.AnnotationNeededZones]
	}))
}

// Placed waits until so many of the pods are in each zone. A count of Unbound pods must last.
func (c *Case) Placed(want map[string]int, pods ...string) {
	c.Helper()
	c.expect(want[Unbound] > 0, Equal("pods per zone", want, func() (map[string]int, error) {
		got := map[string]int{}
		for _, ref := range pods {
			var pod v1.Pod
			if err := c.Cluster.Client.Get(c.Context(), Key(ref), &pod); err != nil {
				return nil, err
			}
			if pod.Spec.NodeName == "" {
				got[Unbound]++
			} else {
				got[Get[v1.Node](c, pod.Spec.NodeName).Labels[fx.ZoneKey]]++
			}
		}
		return got, nil
	}))
}

// Requested requires that the placeholders come to ask for just these zones, one entry each. One that names no zone is "".
func (c *Case) Requested(zones ...string) {
	c.Helper()
	c.Stays(Equal("zones of the placeholders", slices.Sorted(slices.Values(zones)), func() ([]string, error) {
		pods, err := c.Cluster.Placeholders(c.Context())
		var got []string
		for i := range pods {
			got = append(got, pods[i].Spec.NodeSelector[fx.ZoneKey])
		}
		slices.Sort(got)
		return got, err
	}))
}

// Told waits until the reason and message of one event on the named object hold all the words.
func (c *Case) Told(object string, words ...string) {
	c.Helper()
	c.Eventually(func() error {
		events, err := c.Cluster.Events(c.Context(), Key(object).Name)
		if err != nil {
			return err
		}
		var seen []string
		for i := range events {
			text := events[i].Reason + ": " + events[i].Message
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
				return nil
			}
			seen = append(seen, text)
		}
		return fmt.Errorf("no event on %s holds %q; its events are:\n%s", object, words, strings.Join(seen, "\n"))
	})
}

// expect waits for the condition, and watches it for a while if it may be true only because nothing has happened yet.
func (c *Case) expect(lasting bool, condition Condition) {
	c.Helper()
	if lasting {
		c.Stays(condition)
	} else {
		c.Eventually(condition)
	}
}
