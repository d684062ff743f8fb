package sim

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A machine is guarded by the cloud's lock.
type machine struct {
	Machine
	// group and faults are as they were at the launch.
	group    Group
	faults   Faults
	launched time.Time
	// registered is set once the cache has shown its node, and erased once it has been removed without trace.
	registered, erased bool
}

func (m *machine) changing(bootHeld bool) bool {
	switch {
	case m.Removed:
		return !m.erased
	case m.faults.NeverReady, bootHeld && !m.Seeded:
		return !m.registered
	}
	return !m.Booted
}

// boot moves each machine on by a step. It holds no lock during a request.
func (c *Cloud) boot(ctx context.Context, r *round) {
	var changing []*machine
	c.mu.Lock()
	for _, m := range c.machines {
		node := r.nodes[m.Node]
		m.Removed = m.Removed || m.registered && node == nil
		m.registered = m.registered || node != nil
		m.Booted = m.Booted || node != nil && Started(node) && hasDrivers(r.csiNodes[m.Node])
		if m.changing(r.faults.HoldBoot) {
			changing = append(changing, m)
		}
	}
	c.mu.Unlock()

	for _, live := range changing {
		r.wake() // Time passes without any event.
		c.mu.Lock()
		m := *live
		c.mu.Unlock()
		if !m.Removed {
			r.bootMachine(ctx, &m)
		} else if r.eraseMachine(ctx, &m) {
			c.mu.Lock()
			live.erased = true
			c.mu.Unlock()
		}
	}
}

// bootMachine keeps a real machine's order, on which a scheduler's wake-ups
// depend: the node, an empty CSINode, the driver unless it is late, and then readiness.
func (r *round) bootMachine(ctx context.Context, m *machine) {
	age, delay := time.Since(m.launched), m.group.BootDelay
	built := m.group.Node(m.Node, m.Zone)
	built.Spec.ProviderID = "aws:///" + m.Zone + "/" + m.ID

	nodes, node := r.kube.CoreV1().Nodes(), r.nodes[m.Node].DeepCopy()
	csiNodes, csiNode := r.kube.StorageV1().CSINodes(), r.csiNodes[m.Node].DeepCopy()
	switch {
	case age < delay:
	case m.Seeded:
		r.wrote(csiNodes.Create(ctx, built.CSINode, metav1.CreateOptions{}))
		r.wrote(nodes.Create(ctx, built.Node, metav1.CreateOptions{}))
	case node == nil:
		r.wrote(nodes.Create(ctx, built.Booting().Node, metav1.CreateOptions{}))
	case csiNode == nil:
		built.CSINode.Spec.Drivers = nil
		r.wrote(csiNodes.Create(ctx, built.CSINode, metav1.CreateOptions{}))
	case age < 2*delay || m.faults.NeverReady || r.faults.HoldBoot:
	case !hasDrivers(csiNode) && age >= 2*delay+m.faults.DriverDelay:
		csiNode.Spec = built.CSINode.Spec
		r.wrote(csiNodes.Update(ctx, csiNode, metav1.UpdateOptions{}))
	case !ready(node):
		node.Status.Conditions = built.Status.Conditions
		r.wrote(nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{}))
	case booting(node):
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isNotReady)
		r.wrote(nodes.Update(ctx, node, metav1.UpdateOptions{}))
	}
}

func (r *round) eraseMachine(ctx context.Context, m *machine) (erased bool) {
	failures := len(r.errs)
	r.check(r.kube.CoreV1().Nodes().Delete(ctx, m.Node, metav1.DeleteOptions{}))
	r.check(r.kube.StorageV1().CSINodes().Delete(ctx, m.Node, metav1.DeleteOptions{}))
	return len(r.errs) == failures
}

// Started reports whether a node is Ready, and has lost the taint that says otherwise.
func Started(node *v1.Node) bool { return ready(node) && !booting(node) }

func ready(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
}

func booting(node *v1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isNotReady) }

func isNotReady(taint v1.Taint) bool { return taint.Key == v1.TaintNodeNotReady }

func hasDrivers(node *storagev1.CSINode) bool { return node != nil && len(node.Spec.Drivers) > 0 }
