package autoscaler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
)

// A scan is what one loop sees. Its layout holds the ready nodes, and a copy of the template for each machine that is still to come.
type scan struct {
	layout
	inventory
	waiting []*v1.Pod
	// members are the ready nodes of the cloud's groups, oldest first.
	members []*v1.Node

	groups     []sim.Group
	daemonSets []appsv1.DaemonSet
	templates  map[string]*v1.Node
}

func (m *Model) look(ctx context.Context) (*scan, error) {
	believed, removed := m.refresh(), m.cloud.Removed()
	nodes, err := m.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	pods, err := m.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	daemonSets, err := m.kube.AppsV1().DaemonSets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}

	s, ready := &scan{inventory: believed, daemonSets: daemonSets.Items}, map[string]*v1.Node{}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if sim.Started(node) && !slices.ContainsFunc(removed, func(m sim.Machine) bool { return m.Node == node.Name }) {
			ready[node.Name] = node
			s.nodes = append(s.nodes, node)
		}
	}
	m.addTemplates(s, ready)
	m.addMachines(ctx, s, ready)

	for i := range pods.Items {
		pod := &pods.Items[i]
		condition := rig.Refusal(pod)
		switch {
		case corehelpers.PodPriority(pod) < priorityCutoff, pod.Status.Phase == v1.PodSucceeded, pod.Status.Phase == v1.PodFailed:
		case ready[pod.Spec.NodeName] != nil:
			s.pods = append(s.pods, pod)
		case pod.Spec.NodeName != "", pod.DeletionTimestamp != nil, condition == nil, condition.Reason != v1.PodReasonUnschedulable:
		case pod.Status.NominatedNodeName == "":
			s.waiting = append(s.waiting, pod)
		case ready[pod.Status.NominatedNodeName] != nil:
			s.pods = append(s.pods, on(pod, pod.Status.NominatedNodeName))
		}
	}
	return s, nil
}

// addTemplates gives each group one template, and so one zone: its oldest ready
// node's, or else the first listed. The real one takes any ready node.
func (m *Model) addTemplates(s *scan, ready map[string]*v1.Node) {
	for _, machine := range slices.Backward(s.machines) {
		if node := ready[machine.Node]; node != nil && !node.Spec.Unschedulable {
			m.lastLive[machine.Group] = node
		}
	}
	s.groups, s.templates = m.cloud.Groups(), maps.Clone(m.lastLive)
	for _, group := range s.groups {
		if s.templates[group.Name] == nil {
			s.templates[group.Name] = group.Node(group.Name, group.Zones[0]).Node
		}
	}
}

// addMachines adds the nodes that are still to come. The real one counts them only
// during a scale-up of its own, so an instance that somebody else has launched is no room until it is Ready.
func (m *Model) addMachines(ctx context.Context, s *scan, ready map[string]*v1.Node) {
	upcoming, unreadySince := maps.Clone(s.sizes), map[string]time.Duration{}
	for _, machine := range s.machines {
		if node := ready[machine.Node]; node != nil {
			s.members = append(s.members, node)
			upcoming[machine.Group]--
			continue
		}
		if unreadySince[machine.Node] = m.since(m.unreadySince, machine.Node); m.now-unreadySince[machine.Node] > maxProvisionTime {
			upcoming[machine.Group]--
		}
	}
	m.unreadySince = unreadySince

	for _, group := range s.groups {
		switch until, expected := m.expectedUntil[group.Name]; {
		case !expected, upcoming[group.Name] <= 0:
			delete(m.expectedUntil, group.Name)
		case m.now >= until:
			delete(m.expectedUntil, group.Name)
			m.backoffUntil[group.Name] = m.now + backoffTime
		case m.now >= m.backoffUntil[group.Name]:
			for i := range upcoming[group.Name] {
				m.addNode(ctx, s, &s.layout, group.Name, fmt.Sprintf("upcoming-%s-%d", group.Name, i))
			}
		}
	}
}

// since returns when a node entered a state: now, unless the last scan saw it so.
func (m *Model) since(last map[string]time.Duration, node string) time.Duration {
	if at, seen := last[node]; seen {
		return at
	}
	return m.now
}

// addNode adds a copy of the group's template to a layout, with a pod of each DaemonSet that would run there.
// No CSINode has its name, so it has no slot limit.
func (m *Model) addNode(ctx context.Context, s *scan, l *layout, group, name string) *v1.Node {
	node := s.templates[group].DeepCopy()
	node.Name, node.Labels[fx.HostKey] = name, name
	l.nodes = append(l.nodes, node)
	for i := range s.daemonSets {
		set := &s.daemonSets[i]
		pod := &v1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		pod.Namespace, pod.Name = set.Namespace, set.Name+"-"+name
		m.rules.place(ctx, l, pod, []*v1.Node{node})
	}
	return node
}
