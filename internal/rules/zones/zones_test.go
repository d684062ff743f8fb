package zones_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/rules/zones"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

const azure = "topology.disk.csi.azure.com/zone"

func TestSetsKeepTheLawsOfSets(t *testing.T) {
	sets := rapid.Custom(func(t *rapid.T) zones.Set {
		names := rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "b", "c"}), 0, 4).Draw(t, "names")
		if rapid.Bool().Draw(t, "finite") {
			return zones.Only(names...)
		}
		return zones.AllBut(names...)
	})
	seeded.Check(t, func(t *rapid.T) bool {
		x, y := sets.Draw(t, "x"), sets.Draw(t, "y")
		all := []string{"", "a", "b", "c", "unnamed"}
		for _, zone := range all {
			if x.Intersect(y).Has(zone) != (x.Has(zone) && y.Has(zone)) || x.Union(y).Has(zone) != (x.Has(zone) || y.Has(zone)) {
				t.Fatalf("zone %q: the intersection is %s and the union %s", zone, x.Intersect(y), x.Union(y))
			}
		}
		_, single := x.Single()
		if members := len(x.Among(all)); x.IsEmpty() != (members == 0) || x.IsAny() != (members == len(all)) || single != (members == 1 && !x.Has("unnamed")) {
			t.Fatalf("%s has %d of the zones, but empty, any, single = %t, %t, %t", x, members, x.IsEmpty(), x.IsAny(), single)
		}
		return !x.IsEmpty() && !y.IsEmpty()
	})
}

func TestInTerms(t *testing.T) {
	type terms = []v1.NodeSelectorTerm
	for name, tc := range map[string]struct {
		terms terms
		want  string
	}{
		"no terms":               {nil, "any zone"},
		"an empty term":          {terms{{}}, "no zone"},
		"terms are ORed":         {terms{fx.In(fx.ZoneKey, "b"), fx.In("topology.gke.io/zone", "a", "b")}, "one of the zones a, b"},
		"requirements are ANDed": {terms{fx.Term(zones.In(fx.ZoneKey, "a", "b"), zones.In(v1.LabelFailureDomainBetaZone, "b", "c"))}, "zone b"},
		"NotIn":                  {terms{fx.NotIn(fx.ZoneKey, "a")}, "any zone but a"},
		"Exists":                 {terms{fx.Term(fx.Is(fx.ZoneKey, v1.NodeSelectorOpExists))}, "any zone"},
		"one term on other keys": {terms{fx.In(fx.ZoneKey, "a"), fx.In("pool", "db")}, "any zone"},
		"a key that args added":  {terms{fx.In("example.com/zone", "a")}, "zone a"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := zones.DefaultKeys().With("example.com/zone").InTerms(tc.terms).String(); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func TestANodesZone(t *testing.T) {
	for name, tc := range map[string]struct {
		labels      fx.Labels
		want        string
		wantCertain bool
	}{
		"none":                {},
		"the standard key":    {fx.Labels{fx.ZoneKey: "a"}, "a", true},
		"keys that agree":     {fx.Labels{fx.ZoneKey: "a", azure: "a"}, "a", true},
		"only a driver's key": {fx.Labels{azure: "a"}, "a", false},
		"non-zonal on Azure":  {fx.Labels{fx.ZoneKey: "0", azure: ""}, "0", false},
	} {
		t.Run(name, func(t *testing.T) {
			keys, node := zones.DefaultKeys(), fx.BareNode("n", "").WithLabels(tc.labels).Stored()
			if _, certain := keys.Certain(node); keys.Of(node) != tc.want || certain != tc.wantCertain {
				t.Errorf("zone, certain = %q, %t, want %q, %t", keys.Of(node), certain, tc.want, tc.wantCertain)
			}
		})
	}
}
