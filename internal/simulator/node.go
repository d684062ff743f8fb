package simulator

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/resources"
)

// Node is a real or planned node, with what its pods use of it.
type Node struct {
	*v1.Node
	Zone string
	// Group is the first NodeGroup that the node is a member of, or nil.
	Group *groups.Group
	Phase groups.Phase
	// Pods are those that are bound to it or assumed on it.
	Pods []*v1.Pod

	room    func(v1.ResourceName) int64
	drivers limits.Drivers
	unknown func(string) bool
	// actual is the load of Pods. simulated also has the pods that the model has placed here. It is a pointer so that
	// the copy which Booted returns shares it.
	actual    load
	simulated *load
}

// load is what a set of pods uses of a node. It is immutable.
type load struct {
	requested resources.Amounts
	usage     *limits.Usage
	ports     []v1.ContainerPort
}

func (l load) with(need *limits.Need, ports []v1.ContainerPort) load {
	requested := resources.Amounts{v1.ResourcePods: 1}
	requested.Add(l.requested)
	requested.Add(need.Requests)
	return load{requested, l.usage.With(need), slices.Concat(l.ports, ports)}
}

// Node returns the named node, or nil.
func (m *Model) Node(name string) *Node {
	if n := m.nodes[name]; n != nil {
		return n
	}
	o := m.occupancyOf(name)
	if o == nil {
		return nil
	}
	usage, drivers := m.usage.Read(name, o.generation, slices.Values(o.pods))
	n := &Node{
		Node: o.node, Zone: m.View.Keys.Of(o.node), Group: m.Catalog.First(o.node), Pods: o.pods,
		room:    func(name v1.ResourceName) int64 { return o.allocatable[name] },
		drivers: drivers, actual: load{o.requested, usage, o.ports},
	}
	n.Phase = n.Group.PhaseOf(o.node, m.Now)
	for _, pod := range m.podsOn(name) {
		// The scheduler may also have a pod that the view knows to be gone.
		if !slices.ContainsFunc(o.pods, func(bound *v1.Pod) bool { return bound.UID == pod.UID }) && m.View.HasPod(pod) {
			n.Pods = append(slices.Clip(n.Pods), pod)
			n.actual = n.actual.with(m.Rules.Need(m.View, pod), resources.HostPorts(pod))
		}
	}
	n.simulated = new(n.actual)
	m.nodes[name] = n
	return n
}

// Limits returns the node as package limits sees it, with the pods that it really has.
func (n *Node) Limits() *limits.Node { return n.limits(&n.actual) }

func (n *Node) limits(l *load) *limits.Node {
	return &limits.Node{
		Labels: labels.Set(n.Labels), Unknown: n.unknown, Drivers: n.drivers, Usage: l.usage,
		Free: func(name v1.ResourceName) int64 { return n.room(name) - l.requested[name] },
	}
}

// HasRoomFor reports whether the requests fit beside those of the node's real pods. Like an autoscaler, it ignores
// what volumes cost.
func (n *Node) HasRoomFor(requests resources.Amounts) bool { return n.lacks(&n.actual, requests) == "" }

// IsKnownToHave reports whether the node has a known amount of each resource that is requested. A planned node may not.
func (n *Node) IsKnownToHave(requests resources.Amounts) bool {
	for name, value := range requests {
		if value > 0 && n.room(name) == resources.Unlimited {
			return false
		}
	}
	return true
}

func (n *Node) lacks(l *load, requests resources.Amounts) v1.ResourceName {
	if l.requested[v1.ResourcePods] >= n.room(v1.ResourcePods) {
		return v1.ResourcePods
	}
	var lacking v1.ResourceName
	for name, value := range requests {
		if value > 0 && value > n.room(name)-l.requested[name] && (lacking == "" || name < lacking) {
			lacking = name
		}
	}
	return lacking
}

// Booted returns a copy of a young node as it is expected to be after booting: with its CSI drivers, their labels and
// its devices, and without its startup taints. It returns nil for a node that is Unusable, or past its group's
// BootDeadline.
func (m *Model) Booted(n *Node) *Node {
	if n.Phase == groups.Unusable || !m.Now.Before(n.Group.BootDeadline(n.Node)) {
		return nil
	}
	booted := *n
	booted.Phase = groups.Booting
	booted.Node = &v1.Node{ObjectMeta: n.ObjectMeta, Spec: n.Spec}
	booted.Labels = m.View.Keys.Labels(n.Zone)
	maps.Copy(booted.Labels, n.Labels)
	booted.Spec.Taints = slices.DeleteFunc(slices.Clone(n.Spec.Taints), n.Group.IsStartupTaint)

	expected := func(string) (int64, bool) { return resources.Unlimited, true }
	if g := n.Group; g != nil {
		if n.Phase == groups.Booting {
			booted.Spec.Taints = g.Taints
		}
		template := m.templateOf(g)
		expected = driversOf(g, template)
		booted.room = func(name v1.ResourceName) int64 {
			_, stated := g.Allocatable[name]
			switch has := n.room(name); {
			case has > 0:
				return has
			case template != nil && !stated:
				return template.room(name)
			case stated || n.Phase == groups.Booting:
				return g.Room(name)
			default:
				return 0
			}
		}
	}
	booted.drivers = func(driver string) (int64, bool) {
		if slots, registered := n.drivers(driver); registered {
			return slots, true
		}
		return expected(driver)
	}
	return &booted
}

// Without returns the node as it would be without some of its pods, and their attachments.
func (m *Model) Without(n *Node, gone func(*v1.Pod) bool) *Node {
	rest := *n
	rest.Pods, rest.actual = slices.DeleteFunc(slices.Clone(n.Pods), gone), load{}
	for _, pod := range rest.Pods {
		rest.actual = rest.actual.with(m.Rules.Need(m.View, pod), resources.HostPorts(pod))
	}
	rest.simulated = new(rest.actual)
	return &rest
}

// IsDaemon reports whether the pod is a DaemonSet's pod or a static pod, and so comes and goes with its node.
func IsDaemon(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}
