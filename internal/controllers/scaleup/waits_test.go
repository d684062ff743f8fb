package scaleup

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

const timeout = groups.DefaultTimeout

func TestADeadZoneCostsOneTimeoutHoweverManyGroups(t *testing.T) {
	h := newHarness(t, pool("x"), pool("y"), pool("z"), secondReplica())
	h.pass(0)
	h.pass(timeout - time.Second)
	h.want("@b")
	h.pass(time.Second)
	for _, group := range []string{"x", "y", "z"} {
		h.wantFailures(group, "Timeout")
	}
	// An autoscaler takes the pod to fit a1, so the placeholder can go on asking.
	h.want("@b", "second")
}

func TestADeadlineRunsWhateverTheObstacleAndAcrossARestart(t *testing.T) {
	h := newHarness(t, pool("g", func(g *fx.GroupBuilder) { g.Spec.ScaleUp.MaxNodesPerHour = new(int32(0)) }), secondReplica(func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "1") }))
	h.pass(0)
	h.pass(timeout / 2)
	h.restart()
	h.pass(timeout/2 - time.Minute)
	h.wantFailures("g")
	h.pass(2 * time.Minute)
	h.wantFailures("g", "DeadlinePassed default 1")
}

func TestADeclineEndsTheWaitInEveryGroupThatWasAsked(t *testing.T) {
	h := newHarness(t, pool("x"), pool("y"), secondReplica(apart))
	h.pass(0)
	h.declineAll("2 max node group size reached")
	h.wantFailures("x", "Declined")
	h.wantFailures("y", "Declined")
	h.want("second")
	h.join("b1", "b", inPool("x"))
	h.wantFailures("x")
}

func TestARequestThatWasPackedTooLargeIsRetriedSmallerFirst(t *testing.T) {
	four := func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "4") }
	h := newHarness(t, pool("g"), secondReplica(four), replica("third", four), replica("also").OnNode("a1"))
	h.pass(0)
	for _, cpu := range []string{"8", "4"} {
		h.wantFailures("g")
		if got := h.placeholderPods()[0].Spec.Containers[0].Resources.Requests.Cpu().String(); got != cpu {
			t.Fatalf("the placeholder asks for %s CPUs, want %s", got, cpu)
		}
		h.declineAll("1 Insufficient cpu")
	}
	h.wantFailures("g", "Declined 4")
	// The pod's size is the cause, so its further wait says nothing against the zone.
	h.pass(2 * timeout)
	for _, f := range h.status("g").Zone("b").Failures {
		if len(f.Size) == 0 {
			t.Errorf("the zone has the failure %+v, which holds for all pods", f)
		}
	}
}

func TestClusterAutoscalersDeclineSaysNothingOfKarpenter(t *testing.T) {
	byKarpenter := func(g *fx.GroupBuilder) { g.WithMethod(v1alpha1.MethodKarpenter) }
	h := newHarness(t, pool("g", byKarpenter), fx.Class("costly").WithNodeResources("[{name: memory, quantity: 1Gi}]"),
		fx.Disk("data", "b").WithClass("costly"), fx.Pod("db", "data"))
	h.pass(0)
	h.declineAll("1 node(s) didn't match Pod's node affinity/selector")
	h.wantFailures("g")
	h.want("@b")
}

func TestAZoneIsUnavailableForAsLongAsAllItsNodesAreUnreachable(t *testing.T) {
	lost := func(name string) fx.Fixture { return fx.BareNode(name, "b").WithReady(v1.ConditionUnknown) }
	h := newHarness(t, pool("g"), lost("b1"), lost("b2"))
	h.pass(0)
	h.pass(time.Hour)
	h.wantFailures("g", "NodesUnreachable")
	h.view.Put(fx.BareNode("b2", "b").Stored())
	h.pass(time.Second)
	h.wantFailures("g")
}

func TestZonesThatHaveAllFailedAreAskedInTurn(t *testing.T) {
	h := newHarness(t, fx.Group("g", "a", "b", "c").Apply(sized), secondReplica())
	h.pass(0)
	h.want("@b")
	// Zone c has not been asked, so a request there is counted on, though the pod's deadline has passed.
	h.pass(timeout)
	h.want("@c")
	h.pass(timeout)
	h.want("@c", "second")
	// Nothing has renewed the failure of zone b, which runs out.
	h.pass(timeout)
	h.want("@b")
}

func TestAPodThatTheAutoscalerDeclinesGetsAPlaceholder(t *testing.T) {
	pod := fx.Pod("db", "data")
	h := newHarness(t, pool("g"), fx.Disk("data", "b"), pod)
	h.pass(0)
	h.want("db")
	h.declined[pod.Stored().UID] = "1 node(s) didn't match PersistentVolume's node affinity"
	h.pass(time.Second)
	h.want("@b")
	h.declineAll("1 max node group size reached")
	h.want("db")
}

func TestADeclineEndsTheWaitForAGroupThatItsCapsKeepOut(t *testing.T) {
	for name, capped := range map[string]fx.GroupEdit{
		"maxNodes":        func(g *fx.GroupBuilder) { g.Spec.MaxNodes = new(int32(0)) },
		"maxNodesPerHour": func(g *fx.GroupBuilder) { g.Spec.ScaleUp.MaxNodesPerHour = new(int32(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, pool("x"), pool("y", capped), secondReplica(func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "1") }))
			h.pass(0)
			h.wantFailures("y")
			h.declineAll("1 in backoff after failed scale-up")
			h.wantFailures("y", "DeadlinePassed default 1")
		})
	}
}

func TestADeclineCountsThoughAdmissionHasAddedARequest(t *testing.T) {
	noMemory := func(p *fx.PodBuilder) { delete(p.Spec.Containers[0].Resources.Requests, v1.ResourceMemory) }
	h := newHarness(t, pool("g"), secondReplica(noMemory))
	h.client.PrependReactor("create", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
		action.(k8stesting.CreateAction).GetObject().(*v1.Pod).Spec.Containers[0].Resources.Requests[v1.ResourceMemory] = resource.MustParse("256Mi")
		return false, nil, nil
	})
	h.pass(0)
	h.declineAll("1 max node group size reached")
	h.wantFailures("g", "Declined")
}

func TestOneTenantsOddPodMakesTheZoneUnavailableOnlyForItsLike(t *testing.T) {
	for name, odd := range map[string]fx.PodEdit{
		"it needs a resource that the group does not state": func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceEphemeralStorage, "100Ti") },
		"it has the autoscaler ignore it": func(p *fx.PodBuilder) {
			p.WithAnnotation("cluster-autoscaler.kubernetes.io/pod-scale-up-delay", "100h")
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, pool("g"), fx.Pod("odd").InNamespace("other").WithNodeSelector(fx.Labels{fx.ZoneKey: "b"}).Apply(odd))
			h.pass(0)
			h.pass(timeout)
			if len(h.status("g").Zone("b").Failures) == 0 {
				t.Fatal("the zone has no failure")
			}
			h.view.Put(fx.Flatten(secondReplica())...)
			h.pass(time.Second)
			h.want("@b", "odd")
		})
	}
}

func TestNoPlaceholderStandsInForWhatTheAutoscalerHasDeclined(t *testing.T) {
	pod := fx.Pod("db", "data").With(func(pod *v1.Pod) { pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "gpu"}} })
	h := newHarness(t, pool("g"), fx.Disk("data", "b"), pod)
	h.declined[pod.Stored().UID] = "1 cannot allocate all claims"
	h.pass(0)
	h.want("db")
}

func TestTheWaitEndsThoughNoStatusCanBeWritten(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica(func(p *fx.PodBuilder) {
		p.WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, string(v1alpha1.FairShare))
	}))
	woken := 0
	h.prober.activate = func(pods ...*v1.Pod) { woken += len(pods) }
	h.denied["update nodegroups"] = errors.New("denied by a webhook")
	h.pass(0)
	if h.pass(timeout - time.Second); woken > 0 {
		t.Fatal("the pod was sent to the scheduler before its timeout")
	}
	if h.pass(time.Second); woken == 0 {
		t.Error("the pod fits a1 after its timeout, and was not sent to the scheduler")
	}
}

func TestANominatedPodIsTriedAgainThoughNoEventComes(t *testing.T) {
	pod := fx.Pod("preemptor")
	pod.Status.NominatedNodeName = "a1"
	h := newHarness(t, fx.Node("a1", "a"), pod)
	woken := 0
	h.prober.activate = func(pods ...*v1.Pod) { woken += len(pods) }
	for _, want := range []int{0, 1, 2} {
		if h.pass(heartbeat); woken != want {
			t.Fatalf("after %s the pod was activated %d times, want %d", h.clock.Since(fx.Now), woken, want)
		}
	}
}

func TestAPodThatWaitsItsTurnIsPlannedOnlyIfItWasBefore(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica())
	planned := func(attempt pending.Attempt) int {
		h.Attempts.Record(h.waiting()[0], attempt)
		r := h.round(t.Context(), h.clock.Now())
		h.requester.asker.wait()
		return len(r.pods)
	}
	for i, step := range []struct {
		attempt pending.Attempt
		want    int
	}{
		{pending.Attempt{WaitsItsTurn: true}, 0},
		{pending.Attempt{}, 1},
		// Its request is made, and its condition is not written yet.
		{pending.Attempt{WaitsItsTurn: true}, 1},
	} {
		if got := planned(step.attempt); got != step.want {
			t.Fatalf("after attempt %d, %d pods were planned, want %d", i+1, got, step.want)
		}
	}
}
