package plan_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/rules/zones"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

func pool(name string, edits ...fx.GroupEdit) *fx.GroupBuilder {
	return fx.Group(name, abc...).Apply(edits...).Apply(sized).WithLabels(fx.Labels{"pool": name})
}

// admits reports whether the request's placeholder could get a node with the labels.
func admits(r *method.Request, labels fx.Labels) bool {
	pod := fx.Pod("placeholder").WithNodeSelector(r.NodeSelector)
	if len(r.Terms) > 0 {
		pod.WithNodeAffinity(r.Terms...)
	}
	return zones.MatchesAny(zones.PodTerms(pod.Stored()), fx.BareNode("new", r.Zone).WithLabels(labels).Stored())
}

func TestWhichGroupsAPlaceholderAdmits(t *testing.T) {
	onlyGold := func(g *fx.GroupBuilder) { g.Spec.ScaleUp.NamespaceSelector = fx.Selector(fx.Labels{"tier": "gold"}) }
	one := waking(1, "c")
	for name, tc := range map[string]struct {
		objects fx.Objects
		// want has the pools that each request admits.
		want [][]string
	}{
		"all that are eligible":          {fx.Objects{pool("x"), pool("y"), one}, [][]string{{"x", "y"}}},
		"not one that the pod avoids":    {fx.Objects{pool("x"), pool("y"), pool("z"), waking(1, "c", func(p *fx.PodBuilder) { p.WithNodeAffinity(fx.NotIn("pool", "y")) })}, [][]string{{"x", "z"}}},
		"not one of other namespaces":    {fx.Objects{pool("x"), pool("y", onlyGold), one}, [][]string{{"x"}}},
		"not one with the zone disabled": {fx.Objects{pool("x"), pool("y").WithDisabledZones("c"), one}, [][]string{{"x"}}},
		"not one that has failed":        {fx.Objects{pool("x"), pool("y").WithFailure("c", "1m"), one}, [][]string{{"x"}}},
		"only as often as its caps let":  {fx.Objects{pool("x"), pool("y", atMost(1)), waking(2, "c", sixCPU)}, [][]string{{"x"}, {"x", "y"}}},
		"any other, with no labels":      {fx.Objects{fx.Group("all", abc...), pool("y", onlyGold), one}, [][]string{{"x", "z"}}},
	} {
		t.Run(name, func(t *testing.T) {
			in := inputOf(fx.View(fx.Class(fx.DefaultClass), fx.All(tc.objects...)).View, caps, nil)
			var got [][]string
			for _, order := range plan.Make(in).Orders {
				request := order.Request(in.Model)
				got = append(got, slices.DeleteFunc([]string{"x", "y", "z"}, func(name string) bool { return !admits(request, fx.Labels{"pool": name}) }))
			}
			slices.SortFunc(got, slices.Compare)
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("admitted pools (-want +got):\n%s", diff)
			}
		})
	}
}

func TestGroupsThatDifferInOneLabelShareATerm(t *testing.T) {
	in := inputOf(fx.View(fx.Class(fx.DefaultClass), pool("x"), pool("y"), waking(1, "c")).View, caps, nil)
	if diff := cmp.Diff([]v1.NodeSelectorTerm{fx.In("pool", "x", "y")}, plan.Make(in).Orders[0].Request(in.Model).Terms); diff != "" {
		t.Errorf("terms (-want +got):\n%s", diff)
	}
}

// Whichever groups the autoscaler picks, no cap is passed, and a placeholder admits just the groups that were counted.
func TestCapsHoldWhicheverGroupAnswers(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		view, caps := drawCluster(t, true)
		in := inputOf(view.View, caps, nil)
		p := plan.Make(in)
		for _, g := range in.Model.Catalog.Groups {
			most := 0
			for _, order := range p.Orders {
				admitted := admits(order.Request(in.Model), g.NodeLabels)
				if admitted != slices.Contains(order.Groups(), g) {
					t.Fatalf("a request from %s admits %s: %t", order.Source(), g.Name, admitted)
				}
				if admitted {
					most++
				}
			}
			if most > g.NodesPerHour || g.Spec.MaxNodes != nil && most > 0 && most+len(in.Model.Members(g)) > int(*g.Spec.MaxNodes) {
				t.Fatalf("%s could get %d nodes from %s", ordersOf(p), most, g.Name)
			}
		}
		return slices.ContainsFunc(p.Orders, func(order *plan.Order) bool { return len(order.Groups()) > 1 })
	})
}
