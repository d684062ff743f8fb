package upstream

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/zones"
	fx "zonewise.dev/zonewise/test/fixture"
)

func TestWhichPodsHaveAPreference(t *testing.T) {
	spread := func(key string, action v1.UnsatisfiableConstraintAction) *fx.PodBuilder {
		return fx.Pod("new").WithSpread(v1.TopologySpreadConstraint{TopologyKey: key, WhenUnsatisfiable: action, LabelSelector: fx.AppSelector("kv")})
	}
	with := func(affinity v1.Affinity) *fx.PodBuilder {
		return fx.Pod("new").With(func(pod *v1.Pod) { pod.Spec.Affinity = &affinity })
	}
	terms := []v1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: fx.Near("kv", fx.HostKey)}}
	for name, tc := range map[string]struct {
		pod  *fx.PodBuilder
		want bool
	}{
		"none":                    {pod: fx.Pod("new")},
		"required terms":          {pod: fx.Pod("new").WithNodeAffinity(fx.In("pool", "db")).WithAntiAffinity("kv", fx.HostKey).WithAffinityTerms(fx.Near("web", fx.HostKey))},
		"hard spread over nodes":  {pod: spread(fx.HostKey, v1.DoNotSchedule)},
		"soft spread over zones":  {pod: spread(fx.ZoneKey, v1.ScheduleAnyway)},
		"soft spread over nodes":  {pod: spread(fx.HostKey, v1.ScheduleAnyway), want: true},
		"preferred nodes":         {pod: fx.Pod("new").Preferring(fx.In("pool", "db")), want: true},
		"preferred affinity":      {pod: with(v1.Affinity{PodAffinity: &v1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}}), want: true},
		"preferred anti-affinity": {pod: with(v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}}), want: true},
	} {
		// The pod's own are cleared, as if they were its profile's defaults.
		constraints := tc.pod.Spec.TopologySpreadConstraints
		tc.pod.Spec.TopologySpreadConstraints = nil
		s := Sampling{Keys: zones.DefaultKeys(), ConstraintsOf: func(*v1.Pod) []v1.TopologySpreadConstraint { return constraints }}
		if got := s.hasPreference(tc.pod.Pod); got != tc.want {
			t.Errorf("%s: got %t, want %t", name, got, tc.want)
		}
	}
}
