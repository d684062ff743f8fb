package autoscaler_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/sim"
	"zonewise.dev/zonewise/test/sim/autoscaler"
	"zonewise.dev/zonewise/test/sim/aws"
)

func waiting(name, cpu string) *fx.PodBuilder {
	return refused(fx.Pod(name), v1.PodReasonUnschedulable).WithRequest(v1.ResourceCPU, cpu)
}

func TestTheChoiceOfGroup(t *testing.T) {
	groups := []sim.Group{
		{Name: "large", Zones: []string{"a"}, CPU: "32"}, {Name: "small", Zones: []string{"a"}, CPU: "2", MaxSize: 1}, {Name: "spot", Zones: []string{"b"}},
	}
	agents := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "agent"}}
	set := fx.StatefulSet(fx.Pod("agent"), 0)
	agents.Spec.Selector, agents.Spec.Template = set.Spec.Selector, set.Spec.Template
	tests := map[string]struct {
		priorities, noCapacity []string
		pods                   []fx.Fixture
		want                   []string
	}{
		"the least waste":         {pods: []fx.Fixture{waiting("one", "2")}, want: []string{"small"}},
		"priority before waste":   {priorities: []string{"sp", "small"}, pods: []fx.Fixture{waiting("one", "2")}, want: []string{"spot"}},
		"another at maximum size": {pods: []fx.Fixture{waiting("one", "2"), waiting("two", "2")}, want: []string{"small", "spot"}},
		"another in backoff": {
			priorities: []string{"spot", "large"}, noCapacity: []string{"b"}, pods: []fx.Fixture{waiting("one", "2")}, want: []string{"large"},
		},
		"room for a DaemonSet": {pods: []fx.Fixture{fx.Raw{agents}, waiting("one", "2")}, want: []string{"spot"}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			tr := start(t, groups)
			tr.model.Priorities = tt.priorities
			tr.world.SetFaults(sim.Faults{NoCapacity: tt.noCapacity})
			tr.Create(tt.pods...)
			tr.settle(0)
			var got []string
			for _, machine := range tr.cloud.Bought() {
				got = append(got, machine.Group)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("groups of the nodes added (-want +got):\n%s", diff)
			}
		})
	}
}

func TestADeclineIsRepeatedEveryFiveMinutes(t *testing.T) {
	tr := start(t, perZone)
	tr.Create(waiting("huge", "9"))
	for _, step := range []struct {
		elapsed   time.Duration
		wantCount string
	}{{0, "1"}, {4 * time.Minute, "1"}, {time.Minute, "2"}} {
		tr.settle(step.elapsed)
		got := tr.Kubectl("get", "events", "--field-selector=reason="+autoscaler.EventNotTriggerScaleUp, "--output=jsonpath={.items[*]['count','message']}")
		if want := step.wantCount + " pod didn't trigger scale-up: 3 Insufficient cpu"; got != want {
			t.Errorf("after another %s: got the events %q, want %q", step.elapsed, got, want)
		}
	}
}

func TestTheAWSProviderUndoesLaunchesThatItHasNotSeen(t *testing.T) {
	tests := map[string]struct {
		protected     bool
		elapsed       time.Duration
		wantUndrained int
	}{
		"within a minute":    {elapsed: 59 * time.Second, wantUndrained: 2},
		"after a minute":     {elapsed: time.Minute},
		"that are protected": {protected: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			tr := start(t, across)
			server := aws.Start(func(i aws.Instance) {
				_, err := tr.cloud.LaunchAs(i.ID, i.Group, i.Zone)
				tr.Must(err)
			})
			defer server.Close()
			server.OnTerminate(func(i aws.Instance) { tr.cloud.TerminateInstance(i.ID) })
			server.SetGroup(aws.Group{Name: "pool", Zones: across[0].Zones, MaxSize: 9, Protected: tt.protected})
			tr.model.AutoScaling = server
			tr.settle(time.Minute)

			server.Grow("pool", 3)
			tr.settle(0)
			for _, machine := range tr.cloud.Machines() {
				tr.Create(fx.Pod("on-"+machine.Node).OnNode(machine.Node).WithRequest(v1.ResourceCPU, "6"))
			}
			tr.Create(waiting("web", "6"))
			tr.settle(tt.elapsed)
			tr.Told("web", autoscaler.EventTriggeredScaleUp)
			if got := tr.cloud.Removed(); len(got) != tt.wantUndrained {
				t.Errorf("got the terminations %v, want %d", got, tt.wantUndrained)
			}
		})
	}
}

func ownedBy(kind string) func(*v1.Pod) {
	return func(p *v1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&metav1.ObjectMeta{Name: "owner", UID: "1"}, appsv1.SchemeGroupVersion.WithKind(kind))}
	}
}

func TestOneLoopRemovesEmptyNodesAndDrainsOne(t *testing.T) {
	tr := start(t, perZone, "a", "a", "b", "b", "c")
	tr.Create(fx.PriorityClass("expendable", -11))
	tr.Eventually(func() error { // Admission takes a moment to see a new class.
		return cluster.Create(t.Context(), fx.Pod("filler").OnNode("c-5").WithPriority("expendable").WithRequest(v1.ResourceCPU, "7900m"))
	})
	tr.Create(fx.Pod("one").OnNode("a-1").With(ownedBy("StatefulSet")), fx.Pod("two").OnNode("a-2").With(ownedBy("StatefulSet")),
		fx.Pod("agent").OnNode("b-3").With(ownedBy("DaemonSet")), fx.Pod("anchor").OnNode("c-5"))
	tr.model.ScaleDown = true
	tr.settle(0)
	_, err := tr.model.Scan(t.Context(), 10*time.Minute)
	tr.Must(err)
	if diff := cmp.Diff([]string{"a", "b", "b"}, zonesOf(tr.cloud.Removed())); diff != "" {
		t.Errorf("zones of the nodes removed (-want +got):\n%s", diff)
	}
}
