package simulator_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/simulator"
	fx "zonewise.dev/zonewise/test/fixture"
)

func TestTheShapeLimitIsPerNamespace(t *testing.T) {
	view := fx.View().View
	m := simulator.NewCluster(view, groups.NewRegistry(view), limits.NewLedger(view, clock.RealClock{})).Model(fx.Now)
	m.ShapeLimit = 2
	for _, step := range []struct {
		namespace, cpu string
		want           bool
	}{{"flood", "1", true}, {"flood", "2", true}, {"flood", "3", false}, {"flood", "1", true}, {"quiet", "3", true}} {
		pod := fx.Pod("p").InNamespace(step.namespace).WithRequest(v1.ResourceCPU, step.cpu).Stored()
		if got := m.Pod(pod, simulator.FullProfile()) != nil; got != step.want {
			t.Errorf("a pod of %s CPUs in %s is resolved: %t, want %t", step.cpu, step.namespace, got, step.want)
		}
	}
}
