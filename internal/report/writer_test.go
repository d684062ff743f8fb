package report

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"zonewise.dev/zonewise/internal/demand"
	fx "zonewise.dev/zonewise/internal/fixture"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

func TestEveryPodGetsItsReasonBeforeAnyGetsAnEvent(t *testing.T) {
	methods := make(chan string, 100)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		methods <- r.Method
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte("{}"))
	}))
	defer api.Close()
	pods := []*v1.Pod{fx.Pod("first"), fx.Pod("second")}
	view := fx.View()
	board := NewBoard(view.View, kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL}))
	for _, pod := range pods {
		pod.ResourceVersion = "1"
		view.Put(pod)
		board.Publish(pod, &Verdict{Needed: []string{"a"}, Sentences: []demand.Sentence{{Reason: v1alpha1.EventNeedsZone, Message: "It needs zone a."}}})
	}

	for board.queue.Len() > 0 {
		board.work(t.Context())
	}
	var got []string
	for len(methods) > 0 {
		got = append(got, <-methods)
	}
	if diff := cmp.Diff([]string{http.MethodPatch, http.MethodPatch, http.MethodPost, http.MethodPost}, got); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}
