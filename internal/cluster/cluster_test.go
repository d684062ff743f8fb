package cluster_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	fx "zonewise.dev/zonewise/test/fixture"
)

func TestNodeNameOfAPodThatWasReadBeforeItsBinding(t *testing.T) {
	for name, tc := range map[string]struct {
		now  fx.Objects
		want string
	}{
		"it is bound since":          {fx.Objects{fx.Pod("web").OnNode("a1")}, "a1"},
		"it still waits":             {fx.Objects{fx.Pod("web")}, ""},
		"it has gone":                {nil, ""},
		"another pod has taken over": {fx.Objects{fx.Pod("web").OnNode("a1").With(func(p *v1.Pod) { p.UID = "other" })}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got := fx.View(tc.now...).NodeNameOf(fx.Pod("web").Stored()); got != tc.want {
				t.Errorf("its node is %q, want %q", got, tc.want)
			}
		})
	}
}

func TestIsIrrelevantUpdate(t *testing.T) {
	for name, tc := range map[string]struct {
		edit func(*appsv1.StatefulSet)
		want bool
	}{
		"a replica gets ready": {func(s *appsv1.StatefulSet) { s.Status.ReadyReplicas++ }, true},
		"the spec changes":     {func(s *appsv1.StatefulSet) { s.Generation++ }, false},
		"it is made again":     {func(s *appsv1.StatefulSet) { s.UID = "other" }, false},
		"a rollout begins":     {func(s *appsv1.StatefulSet) { s.Status.UpdateRevision = "new" }, false},
		"a rollout ends":       {func(s *appsv1.StatefulSet) { s.Status.CurrentRevision = "new" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			before := fx.StatefulSet(fx.Pod("db"), 3).With(func(s *appsv1.StatefulSet) { s.Generation = 1 }).Stored()
			after := before.DeepCopy()
			if tc.edit(after); cluster.IsIrrelevantUpdate(before, after) != tc.want {
				t.Errorf("got %t, want %t", !tc.want, tc.want)
			}
		})
	}
}
