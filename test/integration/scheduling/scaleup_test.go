package scheduling_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// accepts holds the placeholder's node selector and affinity to a node.
func (c *scene) accepts(placeholder *v1.Pod, node *v1.Node, want bool) {
	c.Helper()
	got, err := nodeaffinity.GetRequiredNodeAffinity(placeholder).Match(node)
	c.Must(err)
	if got != want {
		c.Errorf("the placeholder accepts a node with the labels %v: got %t, want %t; it has %v and %v", node.Labels, got, want, placeholder.Spec.NodeSelector, placeholder.Spec.Affinity)
	}
}

func requestsOf(pod *v1.Pod) map[v1.ResourceName]string {
	requests := map[v1.ResourceName]string{}
	for name, amount := range pod.Spec.Containers[0].Resources.Requests {
		requests[name] = amount.String()
	}
	return requests
}

func TestThePlaceholdersShape(t *testing.T) {
	c := start(t)
	db := func(name, architecture string) *fx.NodeBuilder {
		return node(name).WithLabels(fx.Labels{"pool": "db", v1.LabelArchStable: architecture}).WithTaint("dedicated", "db")
	}
	group, full := sized("db", "a", "b").WithLabels(pool("db")).WithTaint("dedicated", "db"), db("b1", "arm64").WithSlots(1)
	group.WithResource("example.com/gpu", "1")
	full.WithResource("example.com/gpu", "1")
	c.given(group, full, fx.Attachment("old", "b1"), fx.Class("ceph").WithNodeResources("[{name: memory, quantity: 1Gi}]"))
	c.Create(mounting(fx.Disk("secret-name", "b").WithClass("ceph"), func(p *fx.PodBuilder) {
		p.WithNodeAffinity(fx.In(v1.LabelArchStable, "arm64")).Tolerating("dedicated").WithLabels(fx.Labels{"secret": "label"}).
			WithAnnotation("secret", "annotation").WithRequest(v1.ResourceCPU, "2").WithRequest(v1.ResourceMemory, "1Gi")
		gpu := v1.ResourceList{"example.com/gpu": resource.MustParse("1")}
		p.Spec.InitContainers = []v1.Container{{Name: "secret-init", Image: "secret", Resources: v1.ResourceRequirements{Limits: gpu}}}
		p.Spec.Containers[0].Image, p.Spec.Containers[0].Env = "secret-image", []v1.EnvVar{{Name: "SECRET", Value: "secret"}}
	}))

	// That it exists shows that it passes the namespace's restricted Pod Security.
	placeholder := c.placeholder("b")
	same(c, "labels", fx.Labels{v1alpha1.LabelPlaceholder: c.status("db").Requests[0].ID}, placeholder.Labels)
	owner := placeholder.OwnerReferences[0]
	same(c, "owner", []string{"NodeGroup", "db", string(group.UID)}, []string{owner.Kind, owner.Name, string(owner.UID)})
	same(c, "scheduler and node", []string{v1alpha1.PlaceholderSchedulerName, "", ""},
		[]string{placeholder.Spec.SchedulerName, placeholder.Spec.NodeName, placeholder.Status.NominatedNodeName})
	same(c, "requests", map[v1.ResourceName]string{v1.ResourceCPU: "2", v1.ResourceMemory: "2Gi", "example.com/gpu": "1"}, requestsOf(placeholder))
	same(c, "volumes", nil, placeholder.Spec.Volumes)
	same(c, "finalizers", nil, slices.Concat(placeholder.Finalizers, rig.Get[v1alpha1.NodeGroup](c.Case, "db").Finalizers))
	if !slices.ContainsFunc(placeholder.Spec.Tolerations, func(t v1.Toleration) bool { return t.Key == "dedicated" }) {
		c.Errorf("want the pod's toleration, got %v", placeholder.Spec.Tolerations)
	}
	text, err := json.Marshal(placeholder)
	c.Must(err)
	if strings.Contains(string(text), "secret") {
		c.Errorf("the placeholder carries something of the pod's:\n%s", text)
	}
	c.accepts(placeholder, db("b2", "arm64").Node, true)
	c.accepts(placeholder, full.Node, false)
	c.accepts(placeholder, db("a1", "arm64").Node, false)
	c.accepts(placeholder, db("b2", "amd64").Node, false)
	c.accepts(placeholder, db("b2", "arm64").WithLabels(pool("other")).Node, false)
	c.Told("secret-name", "WaitingForNode", "db", "b")
	c.Told("db", "NodeOrdered", "b")
}

func TestWaitingForNodeNeverFlickers(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a", "b").WithLabels(pool("db")), node("a1"))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	c.placeholder("b")
	// A node in the disk's zone, and a restart, each make the scheduler try the pod again and rewrite its condition.
	retried := func(nodes string) {
		c.Eventually(rig.PodIs(c.Case, "db", "a refusal by "+nodes, true, func(p *v1.Pod) bool { return strings.Contains(rig.Refusal(p).Message, nodes) }))
	}
	c.Create(node("b1").WithSlots(0))
	retried("0/2 nodes")
	c.whileDown(func() { c.Create(node("a2")) })
	retried("0/3 nodes")
	c.Create(node("b2").WithLabels(pool("db")).Booting())
	c.Eventually(c.asked())
	c.finishBooting("b2")
	c.Bound("db", "b2")

	same(c, "reasons", []string{waitingForNode}, c.history.reasonsOf("db"))
	same(c, "placeholders", 1, c.history.made())
}

func TestAPodIsHiddenJustWhileARequestCoversIt(t *testing.T) {
	c := start(t)
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	c.Reason("db", unschedulable)
	group := fx.Group("all", "b")
	c.Create(group)
	c.placeholder("b")
	same(c, "the pod was visible beside its placeholder", false, c.history.wasExposed("db"))
	c.Delete(group)
	c.Eventually(all(c.asked(), c.reasonIs("db", unschedulable)))
}

func TestAPlaceholderIsMadeAgainIfDeletedAndGoesWithItsPod(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "b"))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	c.Delete(fx.Raw{c.placeholder("b")})
	c.Eventually(all(is("placeholders", 2, c.history.made), c.asked("b"), c.everOrdered(1)))
	c.Delete(fx.Pod("db"))
	c.Eventually(c.asked())
}

func TestReplicasGetDifferentZonesInOneRound(t *testing.T) {
	for name, create := range map[string]func(*scene) []string{
		"spread": func(c *scene) []string { return c.replicas(statefulSet("kv", 3)) },
		"anti-affinity": func(c *scene) []string {
			return c.several("kv", 3, func(name string) fx.Fixture {
				return fx.Pod(name).WithLabels(fx.App("kv")).WithAntiAffinity("kv", fx.ZoneKey)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.given(fx.Group("in-a", "a"), fx.Group("in-b", "b"), fx.Group("in-c", "c"))
			pods := create(c)
			c.Eventually(all(c.asked("a", "b", "c"), c.reasonIs(pods[0], waitingForNode), c.reasonIs(pods[1], waitingForNode), c.reasonIs(pods[2], waitingForNode)))
			// Whichever pod takes a node, the other requests stay.
			c.Create(node("c1"))
			c.Eventually(c.asked("a", "b"))
			c.Create(node("a1"))
			c.Eventually(c.asked("b"))
			c.Create(node("b1"))
			c.Eventually(all(c.spreadIs(perZone{"a": 1, "b": 1, "c": 1}, pods...), c.asked(), c.everOrdered(3)))
		})
	}
}

func TestPodsShareRequests(t *testing.T) {
	c := start(t)
	live := node("a1").WithLabels(pool("f")).WithSlots(2)
	cases := map[string]struct {
		group *fx.GroupBuilder
		pod   func(*fx.PodBuilder)
		want  int
	}{
		"b": {group: sized("roomy", "b"), want: 1},
		"c": {group: sized("by-cpu", "c"), pod: withCPU("3"), want: 2},
		"d": {group: sized("by-slots", "d").WithResource(ebsSlots, "3"), want: 2},
		"e": {group: sized("by-bytes", "e"), want: 2},
		"f": {group: fx.Group("by-live-member", "a", "f"), want: 2},
		"g": {group: fx.Group("unsized", "g"), pod: halfNode, want: 1},
		"i": {group: sized("by-host-port", "i"), pod: listening, want: 4},
		"h": {group: sized("by-anti-affinity", "h"), pod: func(p *fx.PodBuilder) { p.WithLabels(fx.App("h")).WithAntiAffinity("h", fx.HostKey) }, want: 4},
	}
	c.Create(live, fx.Limit("bytes").WithMaxBytes("25Gi").OnNodes(pool("e")))
	var want []string
	for zone, tc := range cases {
		c.Create(tc.group.WithLabels(pool(zone)))
		want = append(want, slices.Repeat([]string{zone}, tc.want)...)
	}
	c.catchUp()
	for zone, tc := range cases {
		c.several(zone, 4, func(name string) fx.Fixture {
			if tc.pod == nil {
				return mounting(fx.CostlyDisk(name, zone))
			}
			return mounting(fx.CostlyDisk(name, zone), tc.pod)
		})
	}
	c.Stays(all(c.asked(want...), c.everOrdered(len(want))))

	// The plan is made again once a node shows the group's size.
	c.Create(node("g1").WithLabels(pool("g")))
	c.Eventually(c.asked(append(want, "g", "g")...))
}

func TestABootingNodeAnswersARequest(t *testing.T) {
	for name, tc := range map[string]struct {
		node      fx.Fixture
		wantAsked []string
	}{
		"not ready":     {node: node("b1").Booting()},
		"startup taint": {node: node("b1").WithTaint("ebs.csi.aws.com/agent-not-ready", "")},
		"no driver yet": {node: node("b1").WithoutDriver()},
		"unreachable":   {node: fx.Objects{node("b1").Unreachable(), closed("b2")}, wantAsked: []string{"b"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.given(fx.Group("all", "b"), tc.node)
			c.Create(mounting(fx.CostlyDisk("db", "b")))
			c.Stays(all(c.reasonIs("db", waitingForNode), c.asked(tc.wantAsked...), c.everOrdered(len(tc.wantAsked))))
		})
	}
}

func TestANodeThatNeverFinishesBootingIsReplaced(t *testing.T) {
	c := start(t)
	stuck := node("a2").Booting()
	c.given(fx.Group("all", "a").WithTimeout(time.Second), fullByBytes(), stuck)
	c.Create(mounting(fx.Disk("db", "a")))
	c.accepts(c.placeholder("a"), stuck.Node, false)
}

func TestTwoRefusalsEndTheOrdering(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "b"))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	c.placeholder("b")
	first := node("b1").WithTaint("surprise", "")
	c.Create(first)
	c.Eventually(c.everOrdered(2))
	c.accepts(c.placeholder("b"), first.Node, false)

	c.Create(node("b2").WithTaint("surprise", ""))
	c.Told("db", "NodeNotOrdered", "surprise")
	c.crash()
	c.Stays(all(c.reasonIs("db", unschedulable), c.asked(), c.everOrdered(2)))
}

func cordoned(name string) *fx.NodeBuilder {
	n := node(name).WithTaint(v1.TaintNodeUnschedulable, "")
	n.Spec.Unschedulable = true
	return n
}

func TestNodesThatComeCordonedEndTheOrdering(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "b"))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	for i, name := range []string{"b1", "b2"} {
		c.Eventually(all(c.everOrdered(i+1), c.asked("b")))
		c.Create(cordoned(name))
	}
	c.Told("db", "NodeNotOrdered", "cordoned", "startupTaints")
	c.Stays(all(c.asked(), c.everOrdered(2)))
}

func bootsCordoned(s *v1alpha1.NodeGroupSpec) { s.StartupTaints = []string{v1.TaintNodeUnschedulable} }

func TestAGroupCanSayThatItsNodesBootCordoned(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "b").With(bootsCordoned))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	c.placeholder("b")
	c.Create(cordoned("b1"))
	c.Told("db", "b1 is booting")
	c.Stays(all(c.asked(), c.reasonIs("db", waitingForNode)))

	rig.Edit(c.Case, "b1", func(n *v1.Node) { n.Spec.Unschedulable, n.Spec.Taints = false, nil })
	c.Bound("db", "b1")
	c.Eventually(c.everOrdered(1))
}

func TestNodesThatBootCordonedAndNeverJoinEndTheOrdering(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a").With(bootsCordoned).WithTimeout(time.Second), fullByBytes())
	c.Create(mounting(fx.Disk("db", "a")))
	for i, name := range []string{"a2", "a3"} {
		c.Eventually(all(c.everOrdered(i+1), c.asked("a")))
		c.Create(cordoned(name))
	}
	c.Told("db", "NodeNotOrdered", "a3", "did not become usable")
	c.Stays(all(c.asked(), c.everOrdered(2)))
}

func TestAPlaceholderWithHugePagesAndNoCPUIsValid(t *testing.T) {
	c := start(t)
	c.given(walking("a", "b"))
	c.Create(mounting(fx.Disk("db", "b"), func(p *fx.PodBuilder) {
		amounts := v1.ResourceList{v1.ResourceCPU: {}, "hugepages-2Mi": resource.MustParse("4Mi")}
		p.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: amounts, Limits: amounts}
	}))
	c.placeholder(anyZone)
}

func TestANodeThatOtherPodsFillIsNoRefusal(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "b"))
	pods := c.several("db", 4, func(name string) fx.Fixture { return mounting(fx.CostlyDisk(name, "b"), halfNode) })
	for _, name := range []string{"b1", "b2", "b3", "b4"} {
		c.Eventually(is("a node is on order", true, func() bool { return len(c.placeholders()) > 0 }))
		c.Create(node(name))
		c.Eventually(is("nodes", int32(name[1]-'0'), func() int32 { return c.status("all").Nodes }))
	}
	c.Eventually(all(c.spreadIs(perZone{"b": 4}, pods...), c.asked(), c.everOrdered(4)))
}

func TestTheAutoscalersRefusalIsPassedOn(t *testing.T) {
	c := start(t)
	c.given(fx.Group("all", "a", "b"))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	c.decline(c.placeholder("b"), "1 node(s) didn't match Pod's node affinity/selector")
	c.Told("db", "NotTriggerScaleUp", "didn't match", "NodeGroup all")
}
