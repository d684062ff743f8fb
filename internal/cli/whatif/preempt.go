package whatif

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
)

// preempt lets waiting pods of one priority take the room of pods of lower priority, and reports whether any did. The
// victims are then replaced in their turn. Each node is taken by one pod at most in a call.
func (sim *simulation) preempt(moves []*move) bool {
	if moves = waiting(moves); len(moves) == 0 {
		return false
	}
	sim.Refresh()
	// DaemonSet pods would come straight back, and the new pods have no entry in owners.
	yields := func(pod *v1.Pod) bool {
		return int64(corev1.PodPriority(pod)) < moves[0].priority() && !simulator.IsDaemon(pod) && sim.owners[pod.UID] != nil
	}
	var emptied []*simulator.Node
	for _, node := range sim.Layout.Nodes {
		if n := sim.Node(node.Name); n.Phase == groups.Usable && slices.ContainsFunc(n.Pods, yields) {
			emptied = append(emptied, sim.Without(n, yields))
		}
	}

	d, taken, candidates := diagnose.New(sim.Snapshot), sets.New[string](), map[string]*[]*simulator.Node{}
	var victims []*move
	for _, m := range moves {
		if taken.Len() == min(len(emptied), batchSize) {
			break
		}
		p := d.AsItsSchedulerSees(m.next)
		if p.Problem != nil || !p.MayPreempt() {
			continue
		}
		if candidates[p.Shape] == nil {
			candidates[p.Shape] = new(slices.Clone(emptied))
		}
		allowed := sim.TopologyFilter(p)
		n := sim.First(p, candidates[p.Shape], func(n *simulator.Node) bool { return !taken.Has(n.Name) && allowed(n) })
		if n == nil {
			continue
		}
		n = sim.Node(n.Name)
		taken.Insert(n.Name)
		for _, pod := range sim.victimsOf(p, n, yields) {
			victim := sim.newMove(pod)
			victim.PreemptedBy = cluster.Key(m.old.Namespace, m.Name)
			victims = append(victims, victim)
		}
		sim.assume(m, p, n)
	}
	sim.bind(moves)
	for _, victim := range victims {
		sim.Delete(victim.old)
		sim.replace(victim)
	}
	return taken.Len() > 0
}

// victimsOf returns the pods that must leave the node. As kube-scheduler does, it starts from all that yield, and spares
// each that it can, the highest priority first.
func (sim *simulation) victimsOf(p *simulator.Pod, n *simulator.Node, yields func(*v1.Pod) bool) []*v1.Pod {
	victims := slices.DeleteFunc(slices.Clone(n.Pods), func(pod *v1.Pod) bool { return !yields(pod) })
	slices.SortFunc(victims, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(corev1.PodPriority(b), corev1.PodPriority(a)), cmp.Compare(a.Name, b.Name))
	})
	gone := sets.New(victims...)
	return slices.DeleteFunc(victims, func(pod *v1.Pod) bool {
		if gone.Delete(pod); sim.Filter(p, sim.Without(n, gone.Has)).Refuses() {
			gone.Insert(pod)
		}
		return !gone.Has(pod)
	})
}
