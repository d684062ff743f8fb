package audit

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/simulator"
)

func (a *auditor) checkNodes() {
	for _, node := range a.Layout.Nodes {
		n := a.Node(node.Name)
		if a.Namespace != "" && !slices.ContainsFunc(n.Pods, func(pod *v1.Pod) bool { return a.covers(pod.Namespace) }) {
			continue
		}
		ours := a.isOursAlone(n)
		for _, limit := range a.Usages(n) {
			ref, message := workloads.RefTo(cluster.Node, node), fmt.Sprintf("It has %s.", limit.Reading())
			switch {
			case limit.Used > limit.Most:
				a.find(NodePastLimit, ref, message, a.CureOverload(n, &limit, ours))
			// A nearly full node is normal if zonewise placed its pods and knows the limit, because
			// zonewise then orders the next node itself.
			case a.isNear(&limit) && (!ours || a.IsSupplied(&limit)):
				a.find(NodeNearLimit, ref, message, "Add a node in its zone before more disks come. "+
					cmp.Or(a.Prevention(n, &limit, ours), "For pods that zonewise schedules, it orders that node itself."))
			}
		}
	}
}

func (a *auditor) isNear(limit *limits.LimitUsage) bool {
	return limit.Used > 0 && 100*float64(limit.Used) >= float64(a.NearPercent)*float64(limit.Most)
}

// isOursAlone reports whether zonewise placed all of the node's pods that have disks.
func (a *auditor) isOursAlone(n *simulator.Node) bool {
	withDisks := slices.DeleteFunc(slices.Clone(n.Pods), func(pod *v1.Pod) bool { return !volumes.Any(pod) || simulator.IsDaemon(pod) })
	return len(withDisks) > 0 && !slices.ContainsFunc(withDisks, func(pod *v1.Pod) bool { return !a.IsOurs(pod) })
}
