package scaleup

import (
	"errors"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	fx "zonewise.dev/zonewise/test/fixture"
)

func TestAPodAndItsPlaceholderAreNeverSeenTogether(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica(apart))
	watch := func() {
		for range 6 {
			h.step()
			if seen := slices.DeleteFunc(h.view.UnboundPods(), func(pod *v1.Pod) bool { return !cluster.IsUnscheduledFor(pod, v1.PodReasonUnschedulable) }); len(seen) > 1 {
				t.Fatalf("an autoscaler sees both %s and %s", seen[0].Name, seen[1].Name)
			}
		}
	}
	watch()
	h.want("@b")
	h.clock.Step(groups.DefaultTimeout)
	watch()
	h.want("second")
}

func TestAPodStaysHiddenUntilItsPlaceholderIsGone(t *testing.T) {
	for _, write := range []string{"delete pods", "update nodegroups"} {
		t.Run(write+" is denied", func(t *testing.T) {
			h := newHarness(t, pool("g"), secondReplica(apart))
			h.pass(0)
			h.denied[write] = errors.New("denied by a webhook")
			g := h.view.NodeGroups.Get("g").DeepCopy()
			g.Spec.DisabledZones = []string{"b"}
			h.view.Put(g)
			h.pass(time.Minute)
			h.want("@b")
			h.restart()
			h.pass(time.Minute)
			h.want("@b")
			clear(h.denied)
			h.pass(time.Second)
			h.want("second")
		})
	}
}

func TestAPodStaysHiddenWhileAFinalizerHoldsItsPlaceholder(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica(apart))
	h.client.PrependReactor("create", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
		action.(k8stesting.CreateAction).GetObject().(*v1.Pod).Finalizers = []string{"example.com/audit"}
		return false, nil, nil
	})
	h.client.PrependReactor("delete", "pods", func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, nil })
	h.pass(0)
	h.declineAll("1 max node group size reached")
	h.want("@b")
}

func TestAPlaceholderThatCannotBeDeletedHidesNoPodForEver(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica(apart))
	h.pass(0)
	h.denied["delete pods"] = errors.New("denied by a webhook")
	h.declineAll("1 max node group size reached")
	h.want("@b")
	h.pass(groups.DefaultTimeout)
	h.want("@b", "second")
}

func TestAPodIsShownIfNoRequestCanBeRecorded(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica())
	h.denied["update nodegroups"] = errors.New("denied by a webhook")
	h.pass(time.Second)
	h.pass(time.Second)
	h.want("second")
}

func TestEachRoundConfirmsItsVerdicts(t *testing.T) {
	h := newHarness(t, pool("g"))
	h.pass(0)
	if h.clock.Step(time.Minute); h.Writer.Silence() != time.Minute {
		t.Errorf("a minute after a round the silence is %s", h.Writer.Silence())
	}
	if h.step(); h.Writer.Silence() != 0 {
		t.Errorf("right after a round the silence is %s", h.Writer.Silence())
	}
}

func TestAPlaceholderHasAPriorityThatAutoscalersActOn(t *testing.T) {
	class := func(name string, value int32, isDefault bool) *schedulingv1.PriorityClass {
		return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, GlobalDefault: isDefault}
	}
	for name, tc := range map[string]struct {
		byDefault int32
		want      string
	}{
		"the default is high enough": {-10, ""},
		"the default is too low":     {-11, "batch"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, pool("g"), secondReplica())
			for _, class := range []*schedulingv1.PriorityClass{class("critical", 1000, false), class("batch", 5, false), class("default", tc.byDefault, true)} {
				if err := h.client.Tracker().Add(class); err != nil {
					t.Fatal(err)
				}
			}
			if h.pass(0); h.placeholderPods()[0].Spec.PriorityClassName != tc.want {
				t.Errorf("got the class %q, want %q", h.placeholderPods()[0].Spec.PriorityClassName, tc.want)
			}
		})
	}
}

func TestEveryOrderWithdrawalAndFailureIsLoggedWithItsReason(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica(apart))
	h.pass(0)
	h.declineAll("1 max node group size reached")
	for _, want := range []string{
		`outcome="ordered" nodeGroup="g" zone="b"`, "second needs it, and the autoscaler takes the pod to fit a zone that it cannot use",
		`Zone marked Unavailable nodeGroup="g" zone="b" reason="Declined"`,
		`outcome="withdrawn"`, `reason="zone b is Unavailable: Cluster Autoscaler declined`,
	} {
		fx.Says(t, "the log", h.log(), want)
	}
}

func TestAPlaceholderWhoseDeletionWasCutOffIsDeletedAgain(t *testing.T) {
	h := newHarness(t, pool("g"), secondReplica(apart))
	h.pass(0)
	terminating := h.placeholderPods()[0].DeepCopy()
	terminating.DeletionTimestamp = new(metav1.NewTime(h.clock.Now()))
	if err := h.client.Tracker().Update(v1.SchemeGroupVersion.WithResource("pods"), terminating, terminating.Namespace); err != nil {
		t.Fatal(err)
	}
	h.view.Put(terminating)
	h.view.Remove(h.waiting()[0])
	if h.pass(time.Second); len(h.placeholderPods()) > 0 {
		t.Error("the placeholder is left")
	}
}
