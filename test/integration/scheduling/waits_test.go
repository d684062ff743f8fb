package scheduling_test

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// The tests in this file are about how a wait for a zone ends. A group that states no timeout has one far above rig.Patience.

// oneReplica is the only node, in zone a, with a pod of the app "web". The next such pod waits for any other zone that counts.
func oneReplica() fx.Objects { return fx.Objects{node("a1"), member("web", "first").OnNode("a1")} }

func TestADeclinedZoneFreesDisklessPodsAtOnce(t *testing.T) {
	c := start(t)
	c.given(sized("all", "a", "b"), oneReplica())
	c.Create(member("web", "next"))
	c.decline(c.placeholder("b"), atMaximum)
	c.Bound("next", "a1")
	c.Eventually(all(c.failuresAre("all", "b", v1alpha1.FailureDeclined), c.asked()))

	// The pod was an ordinary one, so the zone is at fault, and a smaller pod of another namespace does not wait either.
	small := func(name string) *fx.PodBuilder {
		return member("api", name).InNamespace("team").WithRequest(v1.ResourceCPU, "1m")
	}
	c.given(fx.Namespace("team", nil), small("first").OnNode("a1"))
	c.Create(small("next"))
	c.Bound("team/next", "a1")
	same(c, "requests", 1, c.history.ordered())
}

func TestSeveralGroupsCostOneTimeout(t *testing.T) {
	const groups, timeout = 8, 3 * time.Second
	c := start(t)
	c.several("group", groups, func(name string) fx.Fixture { return sized(name, "b").WithLabels(pool(name)).WithTimeout(timeout) })
	c.given(oneReplica())
	began := time.Now()
	c.Create(member("web", "next"))
	c.Bound("next", "a1")
	// The upper bound allows for a busy machine, and is half of what one timeout for each group would take.
	if took := time.Since(began); took < timeout || took > groups*timeout/2 {
		t.Errorf("the pod waited %s, want one timeout of %s", took, timeout)
	}
	same(c, "requests", 1, c.history.ordered())
}

func TestAZoneIsUnavailableWhileAllItsNodesAreUnreachable(t *testing.T) {
	c := start(t)
	c.given(sized("all", "a", "b"), oneReplica(), node("b1").Unreachable())
	c.Create(member("web", "strict").WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, string(v1alpha1.Wait)))
	c.Eventually(c.failuresAre("all", "b", v1alpha1.FailureNodesUnreachable))
	c.Told("strict", string(v1alpha1.EventWaitingForZone), "Wait")
	lenient := c.members("lenient", 2, whenUnavailable(v1alpha1.Ignore))
	c.Eventually(all(c.spreadIs(perZone{"a": 2}, lenient...), c.reasonIs("strict", unschedulable)))

	c.finishBooting("b1")
	c.Eventually(all(c.failuresAre("all", "b"), c.zoneIs("all", "b", zoneUp)))
	c.Bound("strict", "b1")
}

func TestAPodThatMayNotOrderSeesStocksZones(t *testing.T) {
	c := start(t)
	c.given(sized("all", "a", "b").With(forTeam), node("a1"), fx.Namespace("team", fx.Labels{"team": "db"}), fx.PriorityClass("below", -11))
	inTeam := func(p *fx.PodBuilder) { p.InNamespace("team") }
	c.members("outside", 2)
	c.members("below", 2, inTeam, func(p *fx.PodBuilder) { p.WithPriority("below") })
	for _, pod := range []string{"outside-0", "outside-1", "team/below-0", "team/below-1"} {
		c.Bound(pod, "a1")
	}
	same(c, "requests", 0, c.history.ordered())

	c.members("allowed", 2, inTeam)
	c.Eventually(all(c.reasonIs("team/allowed-1", waitingForNode), c.asked("b")))
}

func noOrders(spec *v1alpha1.NodeGroupSpec) { spec.ScaleUp.MaxNodesPerHour = new(int32(0)) }

func TestNoObstacleStopsAPodsDeadline(t *testing.T) {
	group := func() *fx.GroupBuilder { return sized("all", "a", "b").WithTimeout(3 * time.Second) }
	tiny := &v1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "tiny", Namespace: v1alpha1.PlaceholderNamespace},
		Spec:       v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{{Type: v1.LimitTypeContainer, Max: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1m")}}}},
	}
	for name, tc := range map[string]struct {
		given fx.Fixture
		want  string
	}{
		"a cap":        {group().With(noOrders), "maxNodesPerHour"},
		"a LimitRange": {fx.Objects{fx.Raw{tiny}, group()}, "must exist and admit placeholders"},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.given(tc.given, oneReplica())
			c.Create(member("web", "next"))
			c.Told("next", string(v1alpha1.EventNodeNotOrdered), tc.want)
			c.Bound("next", "a1")
			c.Eventually(all(c.failuresAre("all", "b", v1alpha1.FailureDeadlinePassed), c.everOrdered(0)))
		})
	}
}

// The tenant has more kinds of waiting pod than a zone's status has room for failures.
func TestOneNamespacesFailuresLoosenNoOtherSpread(t *testing.T) {
	const flood = 40
	for name, tc := range map[string]struct {
		group func(*v1alpha1.NodeGroupSpec)
		pod   func(i int) *fx.PodBuilder
	}{
		"odd pods": {func(*v1alpha1.NodeGroupSpec) {}, func(i int) *fx.PodBuilder {
			return fx.Pod("").WithNodeSelector(fx.Labels{fx.ZoneKey: "b", v1.LabelInstanceTypeStable: fmt.Sprint("none-", i)})
		}},
		"ordinary pods behind a cap": {noOrders, func(i int) *fx.PodBuilder {
			return member("web", "").WithRequest(v1.ResourceCPU, fmt.Sprint(1+i, "m")).WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, string(v1alpha1.Wait))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.given(sized("all", "a", "b").WithTimeout(time.Second).With(tc.group), oneReplica(),
				fx.Namespace("flood", nil), member("web", "resident").InNamespace("flood").OnNode("a1"))
			c.inParallel(flood, func(i int) fx.Fixture {
				return tc.pod(i).InNamespace("flood").With(func(p *v1.Pod) { p.Name = fmt.Sprint("flood-", i) })
			})
			c.Stays(all(c.zoneIs("all", "b", zoneDown), is("waiting pods", flood, func() int32 { return c.status("all").WaitingPods })))

			// The other namespace's own wait must not make the zone Unavailable.
			c.editGroup("all", func(spec *v1alpha1.NodeGroupSpec) { spec.ScaleUp.Timeout.Duration = time.Hour })
			c.Eventually(is("observed generation", 2, func() int64 { return c.status("all").ObservedGeneration }))
			c.Create(member("web", "next"))
			c.refused("next")
			c.Stays(all(c.demandIs("next", "b", forSpread), c.spreadIs(perZone{unbound: 1}, "next")))
		})
	}
}

// die makes a node one whose kubelet has stopped reporting.
func (c *scene) die(name string) {
	c.Helper()
	dead, live := node(name).Unreachable(), rig.Get[v1.Node](c.Case, name)
	patch := client.MergeFrom(live.DeepCopy())
	live.Status.Conditions = dead.Status.Conditions
	c.Must(cluster.Client.Status().Patch(c.Context(), live, patch))
	rig.Edit(c.Case, name, func(n *v1.Node) { n.Spec.Taints = dead.Spec.Taints })
}

func TestTwoDeadNodesEndTheOrderingUntilAGroupIsEdited(t *testing.T) {
	c := start(t)
	// The first node keeps the zone from being one whose nodes are all unreachable.
	c.given(fx.Group("all", "a"), fullByBytes(), fx.Disk("db", "a"))
	c.Create(fx.Pod("db", "db"))
	deliverBooting := func(request int, name string) {
		c.Eventually(all(c.everOrdered(request), c.asked("a")))
		c.Create(node(name).Booting())
		c.Eventually(c.asked())
	}
	deliverBooting(1, "a2")
	c.die("a2")
	deliverBooting(2, "a3")
	c.Delete(node("a3"))
	c.Told("db", string(v1alpha1.EventNodeNotOrdered), "two nodes", "a3")
	ended := all(c.reasonIs("db", unschedulable), c.asked(), c.everOrdered(2))
	c.Stays(ended)

	c.Delete(fx.Pod("db"))
	c.Eventually(is("waiting pods", 0, func() int32 { return c.status("all").WaitingPods }))
	c.Create(fx.Pod("db", "db"))
	c.Stays(ended)
	c.crash()
	c.Stays(ended)

	c.editGroup("all", func(spec *v1alpha1.NodeGroupSpec) { spec.MaxNodes = new(int32(10)) })
	c.Eventually(all(c.reasonIs("db", waitingForNode), c.asked("a"), c.everOrdered(3)))
}
