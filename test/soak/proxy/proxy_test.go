package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"zonewise.dev/zonewise/test/soak/history"
	"zonewise.dev/zonewise/test/soak/proxy"
)

// start puts a proxy between a client and a server that answers in JSON.
func start(t *testing.T, serve http.HandlerFunc) (*proxy.Proxy, *history.Log, corev1.PodInterface) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		serve(w, r)
	}))
	t.Cleanup(upstream.Close)
	log := &history.Log{}
	p := proxy.New(&url.URL{Scheme: "http", Host: upstream.Listener.Addr().String()}, upstream.Client().Transport, log)
	port := p.Serve("replica")
	t.Cleanup(port.Close)
	client, err := corev1.NewForConfigAndClient(&rest.Config{Host: port.URL}, port.Client())
	if err != nil {
		t.Fatal(err)
	}
	return p, log, client.Pods("default")
}

func TestWrites(t *testing.T) {
	type outcome struct {
		Failed, Lost    bool
		Arrived, Status int
	}
	for name, tc := range map[string]struct {
		spoil func(*proxy.Proxy)
		want  outcome
	}{
		"healthy":    {func(*proxy.Proxy) {}, outcome{Arrived: 1, Status: http.StatusOK}},
		"reply lost": {func(p *proxy.Proxy) { p.LoseReplies(1) }, outcome{Failed: true, Lost: true, Arrived: 1, Status: http.StatusOK}},
		// The client waits a second, and tries again.
		"throttled": {func(p *proxy.Proxy) { p.Throttle(time.Hour); time.AfterFunc(3*time.Second, p.Heal) }, outcome{Arrived: 1, Status: http.StatusTooManyRequests}},
	} {
		t.Run(name, func(t *testing.T) {
			var arrived atomic.Int32
			p, log, pods := start(t, func(w http.ResponseWriter, _ *http.Request) {
				arrived.Add(1)
				fmt.Fprint(w, `{"kind":"Status","apiVersion":"v1","status":"Success"}`)
			})
			tc.spoil(p)
			err := pods.Bind(t.Context(), &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "1"}, Target: v1.ObjectReference{Name: "n"}}, metav1.CreateOptions{})
			first := log.Snapshot().Calls[0]
			if diff := cmp.Diff(tc.want, outcome{err != nil, first.Lost, int(arrived.Load()), first.Status}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if first.Subresource != "binding" || first.UID != "1" || first.Node != "n" {
				t.Errorf("want the binding of pod 1 to n, got %+v", first)
			}
		})
	}
}

func TestDeny(t *testing.T) {
	var arrived atomic.Int32
	p, log, pods := start(t, func(w http.ResponseWriter, _ *http.Request) {
		arrived.Add(1)
		fmt.Fprint(w, `{"kind":"Pod","apiVersion":"v1"}`)
	})
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}}
	p.Deny(proxy.PodStatus, time.Hour)
	p.Deny(proxy.Placeholders, time.Hour)
	if _, err := pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}); !apierrors.IsForbidden(err) || arrived.Load() != 0 {
		t.Errorf("a write of the status: want Forbidden before it arrives, got %v after %d arrivals", err, arrived.Load())
	}
	if call := log.Snapshot().Calls[0]; call.Status != http.StatusForbidden || p.Hits().Denied != 1 {
		t.Errorf("want one denied call on record, got %+v and %+v", call, p.Hits())
	}
	if _, err := pods.Update(t.Context(), pod, metav1.UpdateOptions{}); err != nil {
		t.Errorf("another write of a pod that is no placeholder: %v", err)
	}
	p.Heal()
	if _, err := pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}); err != nil {
		t.Errorf("a write of the status, once healed: %v", err)
	}
}

func TestWatch(t *testing.T) {
	p, log, pods := start(t, func(w http.ResponseWriter, r *http.Request) {
		const event = `{"type":%q,"object":{"kind":"Pod","apiVersion":"v1","metadata":{"resourceVersion":"%d","annotations":{%q:"true"}}}}`
		fmt.Fprintf(w, event, "ADDED", 3, "x")
		fmt.Fprintf(w, event, "BOOKMARK", 7, metav1.InitialEventsAnnotationKey)
		fmt.Fprintf(w, event, "MODIFIED", 9, "x")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	const delay = 200 * time.Millisecond
	began := time.Now()
	p.DelayWatches(history.Pods, delay)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watch, err := pods.Watch(ctx, metav1.ListOptions{SendInitialEvents: new(true)})
	if err != nil {
		t.Fatal(err)
	}
	for range 3 {
		<-watch.ResultChan()
	}
	var got []history.Revision
	for _, delivery := range log.Snapshot().Deliveries {
		if got = append(got, delivery.Revision); delivery.At.Sub(began) < delay {
			t.Errorf("revision %d was not delayed", delivery.Revision)
		}
	}
	if diff := cmp.Diff([]history.Revision{7, 9}, got); diff != "" {
		t.Errorf("deliveries (-want +got):\n%s", diff)
	}

	p.DropWatches(history.Pods, true)
	if last := <-watch.ResultChan(); last.Object == nil || !apierrors.IsResourceExpired(apierrors.FromObject(last.Object)) {
		t.Errorf("the last event: want Expired, got %+v", last)
	}
}
