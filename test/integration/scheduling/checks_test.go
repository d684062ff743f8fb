package scheduling_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

const (
	waitingForNode = v1alpha1.PodReasonWaitingForNode
	unschedulable  = v1.PodReasonUnschedulable
	unbound        = rig.Unbound
)

// perZone counts pods by zone, or as unbound.
type perZone = map[string]int

// is holds when read returns want.
func is[T any](what string, want T, read func() T) rig.Condition {
	return rig.Equal(what, want, func() (T, error) { return read(), nil })
}

// all holds when each of the conditions does, so that they can be watched in one go.
func all(conditions ...rig.Condition) rig.Condition {
	return func() error {
		for _, condition := range conditions {
			if err := condition(); err != nil {
				return err
			}
		}
		return nil
	}
}

func same[T any](c *scene, what string, want, got T) {
	c.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		c.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// refused waits until the scheduler has tried the pod in vain.
func (c *scene) refused(pod string) {
	c.Helper()
	c.Eventually(func() error {
		switch p := rig.Get[v1.Pod](c.Case, pod); {
		case p.Spec.NodeName != "":
			return rig.Final(fmt.Errorf("%s is bound to %s, want it refused", pod, p.Spec.NodeName))
		case rig.Refusal(p) == nil:
			return fmt.Errorf("%s has not been tried", pod)
		}
		return nil
	})
}

// pods lists those of the default namespace.
func (c *scene) pods() []v1.Pod {
	c.Helper()
	var list v1.PodList
	c.Must(cluster.Client.List(c.Context(), &list, client.InNamespace(v1.NamespaceDefault)))
	return list.Items
}

// spreadIs holds when so many of the pods are in each zone, and the unbound ones have all been tried.
func (c *scene) spreadIs(want perZone, pods ...string) rig.Condition {
	return is("pods per zone of "+pods[0]+" and its like", want, func() perZone {
		got := perZone{}
		for _, pod := range c.pods() {
			switch {
			case !slices.Contains(pods, pod.Name):
			case pod.Spec.NodeName != "":
				got[pod.Spec.NodeName[:1]]++ // A node is named for its zone.
			case rig.Refusal(&pod) != nil:
				got[unbound]++
			default:
				got["not tried"]++
			}
		}
		return got
	})
}

func (c *scene) reasonIs(pod, reason string) rig.Condition {
	return rig.PodIs(c.Case, pod, "reason", reason, reasonOf)
}

// demandIs holds when the pod has just these annotations of demand. Empty means absent.
func (c *scene) demandIs(pod, zones string, reason v1alpha1.NeededReason) rig.Condition {
	want := map[string]string{}
	if zones != "" {
		want = map[string]string{v1alpha1.AnnotationNeededZones: zones, v1alpha1.AnnotationNeededReason: string(reason)}
	}
	return rig.PodIs(c.Case, pod, "demand", want, func(p *v1.Pod) map[string]string {
		got := map[string]string{}
		for key, value := range p.Annotations {
			if strings.HasPrefix(key, "zonewise.dev/needed-") {
				got[key] = value
			}
		}
		return got
	})
}

func (c *scene) placeholders() []v1.Pod {
	c.Helper()
	pods, err := cluster.Placeholders(c.Context())
	c.Must(err)
	return pods
}

// anyZone is what a placeholder asks for that names no zone.
const anyZone = ""

// asked holds when there is just one placeholder for each entry, and autoscalers can see them all.
func (c *scene) asked(zones ...string) rig.Condition {
	return is("zones of the placeholders", slices.Sorted(slices.Values(zones)), func() (got []string) {
		for _, pod := range c.placeholders() {
			zone := pod.Spec.NodeSelector[fx.ZoneKey]
			if reasonOf(&pod) != unschedulable {
				zone += " (not Unschedulable)"
			}
			got = append(got, zone)
		}
		return slices.Sorted(slices.Values(got))
	})
}

// placeholder waits until there is one placeholder, and returns it.
func (c *scene) placeholder(zone string) *v1.Pod {
	c.Helper()
	var pods []v1.Pod
	c.Eventually(all(c.asked(zone), is("placeholders", 1, func() int {
		pods = c.placeholders()
		return len(pods)
	})))
	return &pods[0]
}

func (c *scene) everOrdered(want int) rig.Condition {
	return is("requests ever made", want, c.history.ordered)
}

func (c *scene) status(group string) *v1alpha1.NodeGroupStatus {
	c.Helper()
	return &rig.Get[v1alpha1.NodeGroup](c.Case, group).Status
}

func (c *scene) zoneIs(group, zone string, want v1alpha1.ZoneState) rig.Condition {
	return is("state of "+group+" in "+zone, want, func() v1alpha1.ZoneState {
		if status := c.status(group).Zone(zone); status != nil {
			return status.State
		}
		return ""
	})
}

// failuresAre holds when the group's zone has failures of just these reasons.
func (c *scene) failuresAre(group, zone string, want ...v1alpha1.FailureReason) rig.Condition {
	return is("failures of "+group+" in "+zone, want, func() (got []v1alpha1.FailureReason) {
		if status := c.status(group).Zone(zone); status != nil {
			for _, failure := range status.Failures {
				got = append(got, failure.Reason)
			}
		}
		return slices.Compact(got)
	})
}

func (c *scene) editGroup(name string, edit func(*v1alpha1.NodeGroupSpec)) {
	c.Helper()
	group := rig.Get[v1alpha1.NodeGroup](c.Case, name)
	patch := client.MergeFrom(group.DeepCopy())
	edit(&group.Spec)
	c.Must(cluster.Client.Patch(c.Context(), group, patch))
}

// finishBooting makes a node that was built with Booting usable.
func (c *scene) finishBooting(name string) {
	c.Helper()
	node := rig.Get[v1.Node](c.Case, name)
	patch := client.MergeFrom(node.DeepCopy())
	node.Status.Conditions[0].Status = v1.ConditionTrue
	c.Must(cluster.Client.Status().Patch(c.Context(), node, patch))
	rig.Edit(c.Case, name, func(n *v1.Node) { n.Spec.Taints = nil })
}
