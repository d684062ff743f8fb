package scaleup

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	clocktesting "k8s.io/utils/clock/testing"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/podstatus"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

// harness runs a Controller round by round, on a clock of its own. It plays the API server, the scheduler's failures and the writer.
type harness struct {
	*Controller
	t      *testing.T
	view   cluster.Static
	clock  *clocktesting.FakeClock
	client *fake.Clientset
	custom *dynamicfake.FakeDynamicClient
	logger klog.Logger

	// declined has Cluster Autoscaler's messages, by pod.
	declined map[types.UID]string
	// denied has the error of each write that is refused, by verb and resource.
	denied  map[string]error
	created int
}

func newHarness(t *testing.T, objects ...fx.Fixture) *harness {
	h := &harness{
		t: t, view: fx.View(append(objects, fx.Class(fx.DefaultClass))...), clock: clocktesting.NewFakeClock(fx.Now),
		client: fake.NewClientset(), custom: dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()),
		logger:   ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true))),
		declined: map[types.UID]string{}, denied: map[string]error{},
	}
	h.client.PrependReactor("create", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
		h.created++
		action.(k8stesting.CreateAction).GetObject().(*v1.Pod).UID = types.UID(fmt.Sprint("placeholder-", h.created))
		return false, nil, nil
	})
	h.custom.PrependReactor("update", "nodegroups", func(action k8stesting.Action) (bool, runtime.Object, error) {
		written, group := action.(k8stesting.UpdateAction).GetObject().(*unstructured.Unstructured), &v1alpha1.NodeGroup{}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(written.Object, group)
		h.view.Put(group)
		return true, written, err
	})
	deny := func(action k8stesting.Action) (bool, runtime.Object, error) {
		err := h.denied[action.GetVerb()+" "+action.GetResource().Resource]
		return err != nil, nil, err
	}
	h.client.PrependReactor("*", "*", deny)
	h.custom.PrependReactor("*", "*", deny)
	h.restart()
	return h
}

// restart replaces the controller with one that remembers nothing.
func (h *harness) restart() {
	state := shared.New()
	*state.Profile(v1alpha1.SchedulerName) = simulator.FullProfile()
	state.Attach(h.view.View)
	attempts := pending.NewStore(h.view.View)
	h.Controller = New(Config{
		Shared: state, ScaleDown: unheard{}, Attempts: attempts, Writer: podstatus.NewWriter(h.view.View, h.client, attempts, h.clock), Clock: h.clock,
		Client: h.client, Dynamic: h.custom, Activate: func(...*v1.Pod) {}, Leading: func() error { return nil },
	})
	h.started = h.clock.Now()
	h.declines = func(pod *v1.Pod) (string, bool) { return h.declined[pod.UID], h.declined[pod.UID] != "" }
}

// pass lets time pass, and runs rounds until all that follows at once has happened.
func (h *harness) pass(d time.Duration) {
	h.clock.Step(d)
	for range 6 {
		h.step()
	}
}

func (h *harness) step() {
	for _, pod := range h.waiting() {
		h.Attempts.Record(pod, pending.Attempt{})
	}
	h.round(klog.NewContext(h.t.Context(), h.logger), h.clock.Now())
	h.requester.asker.wait()

	for _, pod := range h.waiting() {
		reason := v1.PodReasonUnschedulable
		if h.publisher.covered[pod.UID] {
			reason = v1alpha1.PodReasonWaitingForNode
		}
		since := metav1.NewTime(h.clock.Now())
		if before := cluster.Refusal(pod); before != nil {
			since = before.LastTransitionTime
		}
		pod = pod.DeepCopy()
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: reason, LastTransitionTime: since}}
		h.view.Put(pod)
	}
	for _, pod := range h.placeholderPods() {
		h.view.Remove(pod)
	}
	list, err := h.client.CoreV1().Pods(v1alpha1.PlaceholderNamespace).List(h.t.Context(), metav1.ListOptions{})
	if err != nil {
		h.t.Fatal(err)
	}
	for i := range list.Items {
		h.view.Put(&list.Items[i])
	}
}

func (h *harness) waiting() []*v1.Pod {
	return slices.DeleteFunc(h.view.UnboundPods(), func(pod *v1.Pod) bool { return pod.Namespace == v1alpha1.PlaceholderNamespace })
}

func (h *harness) placeholderPods() []*v1.Pod {
	return slices.DeleteFunc(h.view.UnboundPods(), func(pod *v1.Pod) bool { return pod.Namespace != v1alpha1.PlaceholderNamespace })
}

// want checks what an autoscaler sees: the pods that are Unschedulable by their names, and the placeholders as "@zone".
func (h *harness) want(want ...string) {
	h.t.Helper()
	var got []string
	for _, pod := range h.view.UnboundPods() {
		switch {
		case !cluster.IsUnscheduledFor(pod, v1.PodReasonUnschedulable):
		case pod.Namespace == v1alpha1.PlaceholderNamespace:
			got = append(got, "@"+pod.Spec.NodeSelector[v1.LabelTopologyZone])
		default:
			got = append(got, pod.Name)
		}
	}
	if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
		h.t.Fatalf("after %s an autoscaler sees (-want +got):\n%s", h.clock.Since(fx.Now), diff)
	}
}

func (h *harness) status(group string) *v1alpha1.NodeGroupStatus {
	return &h.view.NodeGroups.Get(group).Status
}

// wantFailures checks the failures of zone b, each as its reason, and then whom it is limited to.
func (h *harness) wantFailures(group string, want ...string) {
	h.t.Helper()
	var got []string
	for _, f := range h.status(group).Zone("b").Failures {
		text := string(f.Reason) + " " + f.Namespace
		if len(f.Size) > 0 {
			text += " " + f.Size.Cpu().String()
		}
		got = append(got, strings.Join(strings.Fields(text), " "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		h.t.Fatalf("after %s the failures of %s in zone b are (-want +got):\n%s", h.clock.Since(fx.Now), group, diff)
	}
}

// join adds a node that has just registered, and lets the controller see it.
func (h *harness) join(name, zone string, edits ...fx.NodeEdit) {
	h.clock.Step(2 * time.Second)
	node := fx.BareNode(name, zone).Apply(edits...)
	node.CreationTimestamp = metav1.NewTime(h.clock.Now())
	h.view.Put(node.Stored())
	h.pass(0)
}

func (h *harness) declineAll(message string) {
	for _, pod := range h.placeholderPods() {
		h.declined[pod.UID] = "pod didn't trigger scale-up: " + message
	}
	h.pass(time.Second)
}

func (h *harness) log() string { return h.logger.GetSink().(ktesting.Underlier).GetBuffer().String() }

// unheard stands for the scale-down controller, which has tests of its own.
type unheard struct{}

func (unheard) Changed()               {}
func (unheard) Await(sets.Set[string]) {}

// replica is one of a workload that spreads over zones, and waits for them.
func replica(name string, edits ...fx.PodEdit) *fx.PodBuilder {
	return fx.Pod(name).WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, string(v1alpha1.Wait)).WithSpread(fx.HardSpread("kv")).Apply(edits...)
}

// secondReplica is a pod that must not run in zone a, where by stock rules it fits.
func secondReplica(edits ...fx.PodEdit) fx.Fixture {
	return fx.All(fx.BareNode("a1", "a"), replica("first").OnNode("a1"), replica("second", edits...))
}

var (
	ab    = []string{"a", "b"}
	sized = func(g *fx.GroupBuilder) { g.WithResources(map[v1.ResourceName]string{"cpu": "8", "memory": "32Gi"}) }
	// apart keeps a replica off the others' nodes, so that an autoscaler which saw it would add one.
	apart = func(p *fx.PodBuilder) { p.WithAntiAffinity("kv", fx.HostKey) }
)

func pool(name string, edits ...fx.GroupEdit) *fx.GroupBuilder {
	return fx.Group(name, ab...).Apply(edits...).Apply(sized).WithLabels(fx.Labels{"pool": name})
}

func inPool(name string) fx.NodeEdit {
	return func(n *fx.NodeBuilder) { n.WithLabels(fx.Labels{"pool": name}) }
}
