package scaleup

import (
	"slices"

	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// gauges remembers which series it has set, so that it can remove those that have ended.
type gauges struct{ waiting, unavailable metrics.Series }

func (gs *gauges) measure(r *round, methods []v1alpha1.Method) {
	waiting, blocked, known := map[[2]string]int{}, 0, r.model.KnownZones()
	for _, p := range r.pods {
		if p.Demand.Obstacle != nil {
			blocked++
		}
		other := false
		for _, zone := range p.Demand.Needed {
			if _, ok := slices.BinarySearch(known, zone); ok {
				waiting[[2]string{zone, string(p.Demand.Reason)}]++
			} else if !other {
				waiting[[2]string{metrics.OtherZone, string(p.Demand.Reason)}]++
				other = true
			}
		}
	}
	unavailable, outstanding := map[[2]string]int{}, map[v1alpha1.Method]int{}
	for _, g := range r.model.Catalog.Groups {
		for _, z := range r.drafts[g.Name].Status.Zones {
			if unavailable[[2]string{g.Name, z.Name}] = 0; z.State == v1alpha1.ZoneUnavailable {
				unavailable[[2]string{g.Name, z.Name}] = 1
			}
		}
		for _, request := range r.requestsOf(g) {
			if request.Outstanding() {
				outstanding[g.Method]++
			}
		}
	}
	gs.waiting.Replace(metrics.WaitingPods, waiting)
	gs.unavailable.Replace(metrics.ZoneUnavailable, unavailable)
	for _, method := range append(methods, v1alpha1.MethodNone) {
		metrics.OutstandingRequests.WithLabelValues(string(method)).Set(float64(outstanding[method]))
	}
	metrics.BlockedPods.Set(float64(blocked))
	metrics.PoolHolds.Set(float64(r.model.PoolHolds))
}
