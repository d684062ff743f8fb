// Package proxy stands between scheduler replicas and the API server, on loopback.
// It records what each replica is sent and asks for, and spoils some of both.
// It imports only history and the API types from this module.
package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"zonewise.dev/zonewise/test/soak/history"
)

// leases are spared, so that a fault tries the leader and does not just depose it.
const leases history.Resource = "leases"

var requests = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

var errLost = errors.New("the reply is lost")

// Proxy holds the faults, which all replicas share. Its methods are safe for concurrent use.
type Proxy struct {
	upstream  *url.URL
	transport http.RoundTripper
	log       *history.Log

	mu             sync.Mutex
	throttledUntil time.Time
	toLose         int
	delayedUntil   map[history.Resource]time.Time
	deniedUntil    map[Target]time.Time
	watches        map[*watch]struct{}
	hits           Hits
}

// Hits counts the requests that met a fault.
type Hits struct{ Throttled, Lost, Dropped, Delayed, Denied int }

// New returns a proxy to the API server at upstream. The transport must add no credentials: each replica sends its own token.
func New(upstream *url.URL, transport http.RoundTripper, log *history.Log) *Proxy {
	return &Proxy{
		upstream: upstream, transport: transport, log: log,
		delayedUntil: map[history.Resource]time.Time{}, deniedUntil: map[Target]time.Time{}, watches: map[*watch]struct{}{},
	}
}

// Serve opens a port for one replica. The caller closes it.
func (p *Proxy) Serve(replica history.Replica) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(replica, w, r) }))
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Killed replicas leave broken connections.
	server.StartTLS()
	return server
}

// Throttle answers 429 to every request for a while.
func (p *Proxy) Throttle(d time.Duration) {
	p.locked(func() { p.throttledUntil = time.Now().Add(d) })
}

// LoseReplies lets the next writes succeed, and breaks off their replies. Events do not count.
func (p *Proxy) LoseReplies(writes int) { p.locked(func() { p.toLose += writes }) }

// DelayWatches holds back the events of a resource for a while.
func (p *Proxy) DelayWatches(resource history.Resource, d time.Duration) {
	p.locked(func() { p.delayedUntil[resource] = time.Now().Add(d) })
}

// DropWatches ends the watches of a resource. With expire, it says that they are too old, so that the replicas list again.
func (p *Proxy) DropWatches(resource history.Resource, expire bool) {
	p.locked(func() {
		for w := range p.watches {
			if w.resource == resource {
				p.hits.Dropped++
				w.drop(expire)
			}
		}
	})
}

// Heal ends all faults.
func (p *Proxy) Heal() {
	p.locked(func() {
		p.throttledUntil, p.toLose = time.Time{}, 0
		clear(p.delayedUntil)
		clear(p.deniedUntil)
	})
}

// Hits returns the counts so far.
func (p *Proxy) Hits() (hits Hits) {
	p.locked(func() { hits = p.hits })
	return hits
}

func (p *Proxy) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// An exchange is one request on its way through.
type exchange struct {
	*Proxy
	replica  history.Replica
	info     *request.RequestInfo
	resource history.Resource
	// call is the index of its entry in the history, or -1.
	call int
}

func (p *Proxy) serve(replica history.Replica, w http.ResponseWriter, r *http.Request) {
	info, err := requests.NewRequestInfo(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	e := &exchange{Proxy: p, replica: replica, info: info, resource: history.Resource(info.Resource), call: -1}
	if r.Method != http.MethodGet && recorded.Has(e.resource) {
		if err := e.recordCall(r); err != nil {
			panic(http.ErrAbortHandler)
		}
		// The write goes through even if its replica is killed meanwhile, so that its outcome is known.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
		defer cancel()
		r = r.WithContext(ctx)
	}
	if e.throttled() {
		w.Header().Set("Retry-After", "1")
		e.refuse(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
		return
	}
	if r.Method != http.MethodGet && e.denied() {
		e.refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
		return
	}
	(&httputil.ReverseProxy{
		Transport: p.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(out *httputil.ProxyRequest) {
			out.SetURL(p.upstream)
			out.Out.Header.Set("Accept-Encoding", "identity")
		},
		ModifyResponse: e.answered,
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}).ServeHTTP(w, r)
}

// refuse answers in the API server's place.
func (e *exchange) refuse(w http.ResponseWriter, code int32, reason metav1.StatusReason) {
	e.finishCall(int(code), 0, false)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(failure(code, reason)) // The replica may have gone.
}

func failure(code int32, reason metav1.StatusReason) *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: "a fault of the soak",
	}
}

func (e *exchange) throttled() (throttled bool) {
	e.locked(func() {
		if throttled = e.resource != leases && time.Now().Before(e.throttledUntil); throttled {
			e.hits.Throttled++
		}
	})
	return throttled
}

func (e *exchange) answered(reply *http.Response) error {
	ok := reply.StatusCode < http.StatusMultipleChoices
	if e.info.Verb == "watch" && ok {
		reply.Body = e.relay(reply)
		return nil
	}
	if e.call < 0 && (e.info.Verb != "list" || !ok) {
		return nil
	}
	body, err := readBack(&reply.Body)
	if err != nil {
		return err
	}
	if e.call < 0 {
		meta, err := listMetaOf(body)
		if err == nil && meta.Continue == "" {
			e.deliver(revisionOf(meta.ResourceVersion))
		}
		return err
	}

	var revision history.Revision
	if meta, err := metaOf(body); err == nil { // The answer to a binding is not an object.
		revision = revisionOf(meta.ResourceVersion)
	}
	lost := false
	e.locked(func() {
		if lost = ok && e.toLose > 0; lost {
			e.toLose--
			e.hits.Lost++
		}
	})
	if e.finishCall(reply.StatusCode, revision, lost); lost {
		return errLost
	}
	return nil
}

// readBack reads a body, and leaves it to be read again.
func readBack(body *io.ReadCloser) ([]byte, error) {
	content, err := io.ReadAll(*body)
	err = errors.Join(err, (*body).Close())
	*body = io.NopCloser(bytes.NewReader(content))
	return content, err
}

func (e *exchange) deliver(revision history.Revision) {
	e.log.Edit(func(h *history.History) {
		h.Deliveries = append(h.Deliveries, history.Delivery{At: time.Now(), Replica: e.replica, Resource: e.resource, Revision: revision})
	})
}
