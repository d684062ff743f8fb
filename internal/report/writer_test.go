package report

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/demand"
	fx "zonewise.dev/zonewise/internal/fixture"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

type request struct{ method, body string }

// newBoard returns a Board over the view, and a function that lets it write all that it has to.
func newBoard(t *testing.T, view cluster.Static) (board *Board, flush func() []request) {
	requests := make(chan request, 100)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- request{r.Method, string(body)}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte("{}"))
	}))
	t.Cleanup(api.Close)
	board = NewBoard(view.View, kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL}))
	return board, func() (sent []request) {
		for board.queue.Len() > 0 {
			board.work(t.Context())
		}
		for len(requests) > 0 {
			sent = append(sent, <-requests)
		}
		return sent
	}
}

func TestEveryPodGetsItsReasonBeforeAnyGetsAnEvent(t *testing.T) {
	view := fx.View()
	board, flush := newBoard(t, view)
	for _, pod := range []*v1.Pod{fx.Pod("first"), fx.Pod("second")} {
		view.Put(pod)
		board.Publish(pod, &Verdict{Needed: []string{"a"}, Sentences: []demand.Sentence{{Reason: v1alpha1.EventNeedsZone, Message: "It needs zone a."}}})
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
			board, flush := newBoard(t, fx.View(pod, fx.Node("a1", "a")))
			board.Failed(pod, Attempt{Condition: &v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse}, Nominated: nominated})
			board.Publish(pod, &Verdict{Covered: true})
			fx.Says(t, "the patch", flush()[0].body, want)
		})
	}
}
