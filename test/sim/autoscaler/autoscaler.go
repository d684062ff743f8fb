// Package autoscaler is a small model of Cluster Autoscaler 1.36 with its default
// flags. It decides when a simulated cloud's groups grow and shrink, with the
// in-tree scheduler plugins and on a clock of its own.
//
// It leaves out DaemonSets, disruption budgets, minimum sizes and expanders:
// of the groups that help the most pods, the first listed grows. It also gives a new pod
// no grace, as the real one does not while an older pod waits. It shares no code with zonewise's rules.
package autoscaler

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
)

// The real autoscaler's names.
const (
	AnnotationScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	AnnotationSafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	TaintToBeDeleted            = "ToBeDeletedByClusterAutoscaler"

	EventTriggeredScaleUp  = "TriggeredScaleUp"
	EventNotTriggerScaleUp = "NotTriggerScaleUp"
	EventFailedScaleUp     = "FailedScaleUp"
)

// The real autoscaler's defaults.
const (
	// ScanInterval is the time between two of its loops.
	ScanInterval = 10 * time.Second

	priorityCutoff       = -10
	maxProvisionTime     = 15 * time.Minute
	backoffTime          = 5 * time.Minute
	unneededTime         = 10 * time.Minute
	unreadyTime          = 20 * time.Minute
	delayAfterAdd        = 10 * time.Minute
	utilizationThreshold = 0.5
)

// Model is one autoscaler. Only one goroutine may use it at a time.
type Model struct {
	// ScaleDown lets it remove nodes.
	ScaleDown bool

	kube  kubernetes.Interface
	cloud *sim.Cloud
	rules *rules

	// The model's clock starts at zero, and these are readings of it.
	now, addedUntil time.Duration
	backoffUntil    map[string]time.Duration // by group
	unreadySince    map[string]time.Duration // by node
	unneededSince   map[string]time.Duration // by node

	lastLive map[string]*v1.Node // by group; it is the template also after it has gone
	told     map[types.UID]string
}

// New returns a model that watches volumes until the context ends. It acts only in Scan.
func New(ctx context.Context, kube kubernetes.Interface, cloud *sim.Cloud) (*Model, error) {
	rules, err := newRules(ctx, kube)
	if err != nil {
		return nil, err
	}
	return &Model{
		kube: kube, cloud: cloud, rules: rules,
		backoffUntil: map[string]time.Duration{}, lastLive: map[string]*v1.Node{}, told: map[types.UID]string{},
	}, nil
}

// Run scans once in each period of real time until the context ends, and moves the clock
// on by ScanInterval each time. A scan that fails is reported, and the next one starts afresh.
func (m *Model) Run(ctx context.Context, period time.Duration, failed func(error)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if _, err := m.Scan(ctx, ScanInterval); err != nil && ctx.Err() == nil {
			failed(err)
		}
	}
}

// Scan moves the clock on and runs one loop. It is idle if it neither added nor removed a node, nor tried to.
func (m *Model) Scan(ctx context.Context, elapsed time.Duration) (idle bool, err error) {
	m.now += elapsed
	s, err := m.look(ctx)
	if err != nil {
		return false, err
	}
	// Pods that fit somewhere are the scheduler's business, and take up room for the rest of the scan.
	unhelped := slices.DeleteFunc(s.waiting, func(pod *v1.Pod) bool {
		return m.rules.place(ctx, &s.layout, pod, s.nodes) == nil
	})
	if grew, err := m.scaleUp(ctx, s, unhelped); grew || err != nil || !m.ScaleDown {
		return !grew, err
	}
	shrank, err := m.scaleDown(ctx, s)
	return !shrank, err
}

// Unneeded returns the nodes that the last scan would remove, were they to stay as they are.
func (m *Model) Unneeded() []string { return slices.Sorted(maps.Keys(m.unneededSince)) }

// A scan is what one loop sees. Its layout holds the ready nodes, and a copy of the template for each machine that is still to come.
type scan struct {
	layout
	waiting []*v1.Pod
	// members are the ready nodes of the cloud's groups, oldest first.
	members []*v1.Node

	groups    []sim.Group
	sizes     map[string]int
	templates map[string]*v1.Node
}

func (m *Model) look(ctx context.Context) (*scan, error) {
	machines, removed := m.cloud.Machines(), m.cloud.Removed()
	nodes, err := m.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	pods, err := m.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}

	s, ready := &scan{sizes: map[string]int{}}, map[string]*v1.Node{}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if sim.Started(node) && !slices.ContainsFunc(removed, func(m sim.Machine) bool { return m.Node == node.Name }) {
			ready[node.Name] = node
			s.nodes = append(s.nodes, node)
		}
	}
	m.addMachines(s, machines, ready)

	for i := range pods.Items {
		pod := &pods.Items[i]
		refusal := rig.Refusal(pod)
		switch {
		case corehelpers.PodPriority(pod) < priorityCutoff, pod.Status.Phase == v1.PodSucceeded, pod.Status.Phase == v1.PodFailed:
		case ready[pod.Spec.NodeName] != nil:
			s.pods = append(s.pods, pod)
		case pod.Spec.NodeName != "", pod.DeletionTimestamp != nil, refusal == nil, refusal.Reason != v1.PodReasonUnschedulable:
		case pod.Status.NominatedNodeName == "":
			s.waiting = append(s.waiting, pod)
		case ready[pod.Status.NominatedNodeName] != nil:
			s.pods = append(s.pods, on(pod, pod.Status.NominatedNodeName))
		}
	}
	return s, nil
}

// addMachines gives each group one template, and so one zone: its oldest ready
// node's, or else the first listed. The real one takes any ready node.
func (m *Model) addMachines(s *scan, machines []sim.Machine, ready map[string]*v1.Node) {
	for _, machine := range slices.Backward(machines) {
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

	unreadySince := map[string]time.Duration{}
	for _, machine := range machines {
		s.sizes[machine.Group]++
		if node := ready[machine.Node]; node != nil {
			s.members = append(s.members, node)
			continue
		}
		unreadySince[machine.Node] = m.since(m.unreadySince, machine.Node)
		if m.now-unreadySince[machine.Node] < maxProvisionTime {
			s.nodes = append(s.nodes, s.fresh(machine.Group, "upcoming-"+machine.Node))
		}
	}
	m.unreadySince = unreadySince
}

// since returns when a node entered a state: now, unless the last scan saw it so.
func (m *Model) since(last map[string]time.Duration, node string) time.Duration {
	if at, seen := last[node]; seen {
		return at
	}
	return m.now
}

// fresh returns a copy of the group's template under another name. No CSINode has that name, so it has no slot limit.
func (s *scan) fresh(group, name string) *v1.Node {
	node := s.templates[group].DeepCopy()
	node.Name, node.Labels[rig.HostKey] = name, name
	return node
}
