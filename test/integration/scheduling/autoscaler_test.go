package scheduling_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// The tests in this file are about what zonewise leaves to the autoscaler.

func TestADiskInAnEmptyZoneIsLeftToTheAutoscaler(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a", "b"), node("a1"))
	c.Create(mounting(fx.Disk("db", "b")))
	c.Told("db", string(v1alpha1.EventLeftToAutoscaler), "NodeGroup all")
	c.Stays(all(c.demandIs("db", "b", forVolume), c.reasonIs("db", unschedulable)))

	c.Create(node("b1").WithoutDriver().Booting())
	c.Told("db", "b1 is booting")
	c.Stays(c.reasonIs("db", unschedulable))

	// Once the node is Ready, the autoscaler would take the waiting pod for a reason to add another.
	c.finishBooting("b1")
	c.Reason("db", waitingForNode)
	c.Create(fx.Raw{fx.CSINode("b1", fx.EBS, fx.DefaultSlots)})
	c.Bound("db", "b1")
	same(c, "reasons", []string{unschedulable, waitingForNode}, c.history.reasonsOf("db"))
	same(c, "placeholders and requests", []int{0, 0}, []int{c.history.made(), len(c.status("all").Requests)})
}

func TestAPodThatTheAutoscalerDeclinesGetsAPlaceholder(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a", "b"), node("a1"))
	c.Create(mounting(fx.Disk("declined", "b")))
	c.Told("declined", string(v1alpha1.EventLeftToAutoscaler))
	c.decline(rig.Get[v1.Pod](c.Case, "declined"), "1 node(s) had volume node affinity conflict")
	c.Eventually(all(c.asked("b"), c.reasonIs("declined", waitingForNode)))
	same(c, "the pod was visible beside its placeholder", false, c.history.wasExposed("declined"))
}

func TestTheAutoscalerChoosesTheGroup(t *testing.T) {
	c := start(t)
	of := func(group string) *fx.NodeBuilder { return node("b1").WithLabels(pool(group)) }
	group := func(name string) *fx.GroupBuilder { return sized(name, "b").WithLabels(pool(name)) }
	c.given(group("first"), group("second"), group("reserved").With(forTeam))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	placeholder := c.placeholder("b")
	for name, want := range map[string]bool{"first": true, "second": true, "reserved": false, "unknown": false} {
		c.accepts(placeholder, of(name).Node, want)
	}
	same(c, "the placeholder's group", "first", placeholder.OwnerReferences[0].Name)

	c.Create(of("second"))
	c.Bound("db", "b1")
	c.Stays(all(c.asked(), c.everOrdered(1)))
	request := c.status("first").Requests[0]
	same(c, "the request's state, node and group", []string{string(v1alpha1.RequestDelivered), "b1", "second"},
		[]string{string(request.State), request.Node, request.NodeGroup})
}

func TestAPlaceholderReachesTheCutoffUnderALowDefaultPriority(t *testing.T) {
	const cutoff = -10
	c := start(t)
	low := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "low"}, Value: -100, GlobalDefault: true}
	c.given(fx.Group("all", "b"), fx.Raw{low}, fx.PriorityClass("normal", 100))
	c.Eventually(rig.Equal("the priority of a pod with no class", low.Value, func() (int32, error) {
		pod := fx.Pod("classless").Pod
		err := cluster.Client.Create(c.Context(), pod, client.DryRunAll)
		return ptr.Deref(pod.Spec.Priority, 0), err
	}))
	c.Create(mounting(fx.CostlyDisk("db", "b"), func(p *fx.PodBuilder) { p.WithPriority("normal") }))
	if priority := *c.placeholder("b").Spec.Priority; priority < cutoff {
		t.Errorf("the placeholder has the priority %d, and autoscalers ignore a pod below %d", priority, cutoff)
	}
}
