// Package scaledown stops autoscalers from removing nodes that zonewise would have to order again. It does so with a
// mark: the autoscaler's own annotation against scale-down. An autoscaler simulates a removal with the stock
// scheduler's rules. So it may, for example, evict a pod in the belief that it fits on a node where a VolumeLimit
// refuses it.
//
// The package simulates a consolidation with zonewise's rules, and marks the remaining nodes that hold or would receive
// such a pod. The autoscaler can then safely remove all the others at once. The package also marks one node in each of
// a group's keepZones, the nodes that keep an Auto Scaling group's zones even, the nodes of a walk in progress, and
// Ready nodes on which pods wait for a CSI driver.
package scaledown

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// ProfileOf returns a pod's scheduling profile, and whether zonewise may order nodes for the pod.
type ProfileOf func(*v1.Pod) (simulator.Profile, bool)

// reasons says, by node name, why each node is to be marked.
type reasons map[string]string

// neededNodes returns the nodes to mark because a pod needs them for a reason that the stock rules do not show. It
// assumes that the keepers (see keepersOf) will stay.
func neededNodes(m *simulator.Model, profileOf ProfileOf, keepers reasons) reasons {
	if len(m.Catalog.Groups) == 0 {
		return nil
	}
	hidesLimit := mayHideLimit(m)
	if !hidesLimit && !slices.ContainsFunc(m.View.Pods.List(), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && profileOf.spreads(m.View, pod) }) {
		return nil
	}
	s := newSimulation(m, profileOf, keepers)
	s.consolidate()
	if hidesLimit {
		maps.Copy(s.limited, limitedPods(m, profileOf, keepers))
	}
	// The order of the reasons matters. Once a zone has one node that stays, the stock rules count that zone, and it
	// needs no further mark.
	needed := reasons{}
	for _, why := range []func(*node, *v1.Pod) string{s.limitReason, s.zoneReason, s.spreadReason} {
		for _, n := range s.nodes {
			for i := 0; n.isDestination() && !n.stays && i < len(n.load); i++ {
				if reason := why(n, n.load[i]); reason != "" {
					needed[n.Name] = describe(n.load[i], n) + ", and " + reason
					s.keep(n)
				}
			}
		}
	}
	return needed
}

func describe(pod *v1.Pod, n *node) string {
	if pod.Spec.NodeName == n.Name || pod.Spec.NodeName == "" {
		return fmt.Sprintf("pod %s/%s runs here", pod.Namespace, pod.Name)
	}
	return fmt.Sprintf("pod %s/%s would move here from node %s", pod.Namespace, pod.Name, pod.Spec.NodeName)
}

// mayHideLimit reports whether the cluster has any hidden limit, which is one that the stock scheduler does not count:
//   - a VolumeLimit that can be reached;
//   - a StorageClass whose volumes take node resources;
//   - a node that lacks a CSI driver, or has refused an attach.
func mayHideLimit(m *simulator.Model) bool {
	hasCosts := func(class *storagev1.StorageClass) bool {
		return metav1.HasAnnotation(class.ObjectMeta, v1alpha1.AnnotationNodeResources)
	}
	drivers := m.View.CSIDrivers.List()
	lacksDriver := func(node *v1.Node) bool {
		registered := limits.DriversOf(m.View.CSINodes.Get(node.Name))
		return slices.ContainsFunc(drivers, func(driver *storagev1.CSIDriver) bool {
			_, has := registered(driver.Name)
			return !has
		})
	}
	return m.Rules.CanBeReached(m.View) || slices.ContainsFunc(m.View.Classes.List(), hasCosts) || slices.ContainsFunc(m.Layout.Nodes, lacksDriver) ||
		slices.ContainsFunc(m.View.Attachments.List(), limits.IsRefused)
}

// spreads reports whether zonewise may order nodes for the pod, and a hard zone spread constraint would apply to the
// pod if it were evicted.
func (profileOf ProfileOf) spreads(view *cluster.View, pod *v1.Pod) bool {
	profile, orders := profileOf(pod)
	return orders && profile.IsHeldBySpread(view, pod)
}

// limitReason says why the node must stay if a hidden limit keeps the pod off some other node, or returns "".
func (s *simulation) limitReason(n *node, pod *v1.Pod) string {
	if reason := s.limited[pod.UID]; reason != "" {
		return reason
	}
	// Karpenter may also replace a node with the smallest one that fits the pods' own requests, which leave out what
	// their volumes take.
	if n.Group.Method == v1alpha1.MethodKarpenter && s.Rules.TakeResources() && volumes.Any(pod) {
		if p := s.resolve(pod); !p.Need.Requests.Covers(p.Need.Size()) && mayOrder(p) {
			return "Karpenter does not count what its volumes take of a node"
		}
	}
	return ""
}

// zoneReason says why the node must stay if the pod's spread needs the node's zone, or returns "". The stock rules stop
// counting a zone when its last node is gone.
func (s *simulation) zoneReason(n *node, pod *v1.Pod) string {
	if !s.profileOf.spreads(s.View, pod) {
		return ""
	}
	p := s.resolve(pod)
	for _, c := range p.Spread.Constraints {
		if c.NeedsEveryZone() && s.mayForget(p, c, n.Zone) {
			return fmt.Sprintf("its spread needs zone %s, where no other node is sure to stay", n.Zone)
		}
	}
	return ""
}

// spreadReason says why the node must stay if the stock rules would move the pod to a zone that zonewise's spread
// refuses, or returns "".
func (s *simulation) spreadReason(_ *node, pod *v1.Pod) string {
	if !s.profileOf.spreads(s.View, pod) {
		return ""
	}
	p := s.resolve(pod)
	for _, c := range p.Spread.Constraints {
		unknown := slices.DeleteFunc(slices.Clone(p.Eligibility.Zones), func(zone string) bool { return !s.mayForget(p, c, zone) })
		if c.StockAllowsMore(unknown) && mayOrder(p) {
			return "its spread counts an empty zone or a replica that is away, which the stock scheduler does not"
		}
	}
	return ""
}

// mayForget reports whether the autoscaler could stop counting a zone in which the pod could order a node, because no
// node there is sure to stay. Karpenter knows its zones even when they have no nodes.
func (s *simulation) mayForget(p *simulator.Pod, c *spread.Constraint, zone string) bool {
	return !slices.ContainsFunc(s.staying[zone], c.Includes) && slices.ContainsFunc(p.Eligibility.Offers, func(o groups.Offer) bool {
		return o.Group.Method != v1alpha1.MethodKarpenter && mayOrderIn(o, zone)
	})
}

// mayOrder reports whether the pod, once evicted, could get a node ordered.
func mayOrder(p *simulator.Pod) bool {
	return p.Profile.ZoneDemand && slices.ContainsFunc(p.Eligibility.Offers, func(o groups.Offer) bool {
		return slices.ContainsFunc(p.Volumes.Zones().Among(o.Zones), func(zone string) bool { return mayOrderIn(o, zone) })
	})
}

func mayOrderIn(o groups.Offer, zone string) bool {
	return o.Barred == "" && slices.Contains(o.Zones, zone) && !o.Group.IsDisabled(zone)
}
