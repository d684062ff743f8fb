package audit

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/limits"
	"zonewise.dev/zonewise/internal/volumes"
)

func (a *auditor) checkNodes() {
	for _, node := range a.Layout.Nodes {
		n := a.Node(node.Name)
		if a.Namespace != "" && !slices.ContainsFunc(n.Pods, func(pod *v1.Pod) bool { return a.covers(pod.Namespace) }) {
			continue
		}
		ours := a.isOursAlone(n)
		for _, gauge := range a.Gauges(n) {
			ref, message := workloads.RefTo(cluster.Node, node), fmt.Sprintf("It has %s.", gauge.Reading())
			switch {
			case gauge.Used > gauge.Most:
				a.find(NodePastLimit, ref, message, a.CureOverload(n, &gauge, ours))
			// zonewise fills a node up to its limits on purpose, and orders the next one.
			case a.isNear(&gauge) && (!ours || a.IsSupplied(&gauge)):
				a.find(NodeNearLimit, ref, message, "Add a node in its zone before more disks come. "+
					cmp.Or(a.Prevention(n, &gauge, ours), "For pods that zonewise schedules, it orders that node itself."))
			}
		}
	}
}

func (a *auditor) isNear(gauge *limits.Gauge) bool {
	return gauge.Used > 0 && 100*float64(gauge.Used) >= float64(a.NearPercent)*float64(gauge.Most)
}

// isOursAlone reports whether zonewise placed all of the node's pods that have disks.
func (a *auditor) isOursAlone(n *fit.Node) bool {
	withDisks := slices.DeleteFunc(slices.Clone(n.Pods), func(pod *v1.Pod) bool { return !volumes.Any(pod) || fit.IsDaemon(pod) })
	return len(withDisks) > 0 && !slices.ContainsFunc(withDisks, func(pod *v1.Pod) bool { return !a.IsOurs(pod) })
}
