package podstatus

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

type request struct{ method, body string }

// newWriter returns a Writer over the view, and a function that lets it write all that it has to.
func newWriter(t *testing.T, view cluster.Static) (writer *Writer, flush func() []request) {
	requests := make(chan request, 100)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- request{r.Method, string(body)}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte("{}"))
	}))
	t.Cleanup(api.Close)
	writer = NewWriter(view.View, kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL}), pending.NewStore(view.View), clock.RealClock{})
	return writer, func() (sent []request) {
		for writer.queue.Len() > 0 {
			writer.work(t.Context())
		}
		for len(requests) > 0 {
			sent = append(sent, <-requests)
		}
		return sent
	}
}

func TestEveryPodGetsItsReasonBeforeAnyGetsAnEvent(t *testing.T) {
	view := fx.View()
	writer, flush := newWriter(t, view)
	for _, pod := range []*v1.Pod{fx.Pod("first").Stored(), fx.Pod("second").Stored()} {
		view.Put(pod)
		writer.Publish(pod, &Verdict{Needed: []string{"a"}, Sentences: []demand.Sentence{{Reason: v1alpha1.EventNeedsZone, Message: "It needs zone a."}}})
	}

	var got []string
	for _, r := range flush() {
		got = append(got, r.method)
	}
	if diff := cmp.Diff([]string{http.MethodPatch, http.MethodPatch, http.MethodPost, http.MethodPost}, got); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

func TestANominationEndsWithItsNode(t *testing.T) {
	for nominated, want := range map[string]string{"a1": v1.PodReasonUnschedulable, "gone": v1alpha1.PodReasonWaitingForNode} {
		t.Run(nominated, func(t *testing.T) {
			pod := fx.Pod("db")
			writer, flush := newWriter(t, fx.View(pod, fx.BareNode("a1", "a")))
			writer.attempts.Record(pod.Stored(), pending.Attempt{Condition: &v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse}, Nominated: nominated})
			writer.Publish(pod.Stored(), &Verdict{Covered: true})
			fx.Says(t, "the patch", flush()[0].body, want)
		})
	}
}

func TestEveryPodGetsStocksConditionWhileTheControllerIsSilent(t *testing.T) {
	hidden, unjudged, late := fx.Pod("hidden").Stored(), fx.Pod("unjudged").Stored(), fx.Pod("late").Stored()
	client, now := fake.NewClientset(hidden, unjudged, late), clocktesting.NewFakeClock(fx.Now)
	view := fx.View(fx.Raw{hidden, unjudged, late})
	writer := NewWriter(view.View, client, pending.NewStore(view.View), now)
	fail := func(pod *v1.Pod) {
		writer.attempts.Record(pod, pending.Attempt{Condition: &v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse}})
		writer.Attempted(pod)
	}
	eventually := func(what string, holds func() bool) {
		t.Helper()
		if wait.PollUntilContextTimeout(t.Context(), time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
			t.Fatalf("after %s it is not so that %s", now.Since(fx.Now), what)
		}
	}
	says := func(pod *v1.Pod, reason string) {
		t.Helper()
		eventually(pod.Name+" says "+reason, func() bool {
			written, err := client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
			if err != nil || !cluster.IsUnscheduledFor(written, reason) {
				return false
			}
			written.ResourceVersion += "1"
			view.Put(written)
			return true
		})
	}
	go writer.Run(t.Context())
	eventually("the writer has set its timer", now.HasWaiters)

	fail(hidden)
	fail(unjudged)
	writer.Publish(hidden, &Verdict{Covered: true})
	says(hidden, v1alpha1.PodReasonWaitingForNode)
	now.Step(VerdictsLast)
	says(hidden, v1.PodReasonUnschedulable)
	says(unjudged, v1.PodReasonUnschedulable)
	fail(late)
	says(late, v1.PodReasonUnschedulable)

	writer.Confirm()
	says(hidden, v1alpha1.PodReasonWaitingForNode)
}
