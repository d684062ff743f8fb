package plan

import (
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Forecast is the plan that a controller with the default arguments would make, from nothing but what the API shows.
func Forecast(m *fit.Model, pods []*Pod) *Plan {
	states := map[string]*GroupState{}
	for _, g := range m.Catalog.Groups {
		states[g.Name] = &GroupState{Requests: g.Status.Requests}
	}
	return Make(Input{
		Model: m, Pods: pods, Groups: states,
		Caps: Caps{Requests: 100, RequestsPerNamespace: 25, PriorityCutoff: -10},
		Leaves: func(g *groups.Group, unseen bool) bool {
			return g.Method == v1alpha1.MethodNone || g.Method == v1alpha1.MethodKarpenter && !unseen
		},
	})
}
