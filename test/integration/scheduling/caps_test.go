package scheduling_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func forTeam(spec *v1alpha1.NodeGroupSpec) {
	spec.ScaleUp.NamespaceSelector = &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{"team": "db"}}
}

// tenant is a namespace with the disk that its wholeNode pods mount.
func tenant(name string) fx.Objects { return fx.Objects{fx.Namespace(name, nil), fx.SharedDisk(name)} }

// wholeNode is a pod that needs a node of its own in the zone. Because of its disk, it is zonewise that orders the node.
func wholeNode(namespace, name, zone string) *fx.PodBuilder {
	return fx.Pod(name, fx.SharedClaim).InNamespace(namespace).WithNodeSelector(inZone(zone)).WithRequest(v1.ResourceCPU, "5")
}

func TestAGroupsOwnCaps(t *testing.T) {
	for field, set := range map[string]func(*v1alpha1.NodeGroupSpec, int32){
		"maxNodes":        func(spec *v1alpha1.NodeGroupSpec, n int32) { spec.MaxNodes = &n },
		"maxNodesPerHour": func(spec *v1alpha1.NodeGroupSpec, n int32) { spec.ScaleUp.MaxNodesPerHour = &n },
	} {
		t.Run(field, func(t *testing.T) {
			c := start(t)
			c.given(fx.SharedDisk(metav1.NamespaceDefault), sized("all", "b").With(func(spec *v1alpha1.NodeGroupSpec) { set(spec, 1) }))
			c.Create(wholeNode(metav1.NamespaceDefault, "first", "b"))
			c.placeholder("b")
			c.Create(node("b1"))
			c.Bound("first", "b1")

			// The cap outlasts the request that used it up, and the process that made that.
			c.crash()
			c.Create(wholeNode(metav1.NamespaceDefault, "second", "b"))
			c.Told("second", "NodeNotOrdered", field+" ")
			c.Eventually(all(c.reasonIs("second", unschedulable), c.everOrdered(1)))

			c.editGroup("all", func(spec *v1alpha1.NodeGroupSpec) { set(spec, 2) })
			c.Eventually(all(c.asked("b"), c.reasonIs("second", waitingForNode)))
		})
	}
}

func TestOnlySelectedNamespacesOrderNodes(t *testing.T) {
	c := start(t)
	c.given(tenant("team"), fx.Group("all", "b").With(forTeam))
	c.Create(wholeNode("team", "db", "b"))
	c.Told("db", "NodeNotOrdered", "namespaceSelector")
	c.Eventually(all(c.reasonIs("team/db", unschedulable), c.everOrdered(0)))

	rig.Edit(c.Case, "team", func(n *v1.Namespace) { n.Labels["team"] = "db" })
	c.Eventually(all(c.asked("b"), c.reasonIs("team/db", waitingForNode)))
}

func TestPodsBelowTheCutoffOrderNothing(t *testing.T) {
	c := start(t)
	c.given(fx.SharedDisk(metav1.NamespaceDefault), fx.Group("all", "b", "c"), fx.PriorityClass("below", -11), fx.PriorityClass("at", -10))
	c.Create(wholeNode(metav1.NamespaceDefault, "below", "b").WithPriority("below"), wholeNode(metav1.NamespaceDefault, "at", "c").WithPriority("at"))
	c.Told("below", "cutoff")
	c.Eventually(all(c.asked("c"), c.reasonIs("below", unschedulable), c.demandIs("below", "b", forAffinity), c.reasonIs("at", waitingForNode)))
}

func TestAPodCannotForgeDemandOrAPlaceholder(t *testing.T) {
	c := start(t)
	c.given(fx.SharedDisk(metav1.NamespaceDefault), sized("all", "a", "b", "c"), tenant("team"))
	c.Create(wholeNode(metav1.NamespaceDefault, "honest", "b"))
	genuine := c.placeholder("b")
	forged := func(pod *fx.PodBuilder) *fx.PodBuilder {
		return pod.InNamespace("team").WithAnnotation(v1alpha1.AnnotationNeededZones, "c").WithAnnotation(v1alpha1.AnnotationNeededReason, "VolumeZone")
	}
	lookalike := fx.Pod(genuine.Name).InNamespace("team").WithLabels(genuine.Labels).ScheduledBy(v1alpha1.PlaceholderSchedulerName)
	c.Create(forged(fx.Pod("anywhere")), forged(wholeNode("team", "elsewhere", "a")), lookalike)
	c.decline(lookalike.Pod, "forged")
	c.Delete(fx.Raw{genuine})
	c.Stays(all(c.asked("a", "b"), c.demandIs("team/anywhere", "", ""), c.demandIs("team/elsewhere", "a", forAffinity), c.reasonIs("team/"+genuine.Name, "")))
	c.neverTold("honest", "forged")
}

func (c *scene) neverTold(pod, word string) {
	c.Helper()
	events, err := cluster.Events(c.Context(), pod)
	c.Must(err)
	for i := range events {
		if strings.Contains(events[i].Message, word) {
			c.Errorf("an event on %s holds %q: %s", pod, word, events[i].Message)
		}
	}
}

func TestEventsNameNothingOfAnotherNamespace(t *testing.T) {
	c := start(t)
	c.given(sized("all", "a", "b"), node("a1").WithSlots(1), fx.Namespace("secret-team", nil),
		attached(fx.Disk("secret-resident", "a").InNamespace("secret-team"), "a1"), mounting(fx.CostlyDisk("secret-waiter", "a").InNamespace("secret-team")))
	c.Create(mounting(fx.CostlyDisk("db", "a")))
	c.Told("db", "VolumeLimit")
	c.Told("db", "WaitingForNode")
	c.neverTold("db", "secret")
}

func TestAFloodOrdersNoMoreThanTheCapsAndStarvesNobody(t *testing.T) {
	const flood, perNamespace = 1000, 25
	c := start(t)
	c.given(fx.SharedDisk(metav1.NamespaceDefault), tenant("flood"), node("a1"),
		sized("all", "a", "b").With(func(spec *v1alpha1.NodeGroupSpec) { spec.ScaleUp.MaxNodesPerHour = new(int32(1000)) }))
	c.inParallel(flood, func(i int) fx.Fixture { return wholeNode("flood", fmt.Sprint("flood-", i), "b") })
	c.Create(fx.Pod("fits"), wholeNode(metav1.NamespaceDefault, "waits", "b"))
	c.Bound("fits", "a1") // It queued behind the flood, so all of that has been tried.
	// The other namespace's pod opens a request of its own, or takes over one of the flood's.
	c.Stays(all(c.reasonIs("waits", waitingForNode), func() error {
		if ordered := c.history.ordered(); ordered != perNamespace && ordered != perNamespace+1 {
			return fmt.Errorf("%d nodes were ordered, want the namespace's cap of %d, and at most one more", ordered, perNamespace)
		}
		return nil
	}))
}

func TestOneNamespaceCannotUseUpAGroupsHour(t *testing.T) {
	c := start(t)
	c.given(fx.SharedDisk(metav1.NamespaceDefault), tenant("flood"), sized("all", "b"))
	c.inParallel(30, func(i int) fx.Fixture { return wholeNode("flood", fmt.Sprint("flood-", i), "b") })
	c.Told("flood-29", "NodeNotOrdered")
	c.Create(wholeNode(metav1.NamespaceDefault, "waits", "b"))
	c.Reason("waits", waitingForNode)
	if ordered := c.history.ordered(); ordered > 20 {
		c.Errorf("%d nodes were ordered, want at most the default maxNodesPerHour of 20", ordered)
	}
}
