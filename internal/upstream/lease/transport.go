package lease

import (
	"net/http"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// Transport wraps a client's transport, so that it sends no write while Check fails. Pass it to rest.Config.Wrap. It
// runs after the client's rate limiter and on every retry, so a write is checked just before it is sent.
func (g *Guard) Transport(next http.RoundTripper) http.RoundTripper {
	return &transport{guard: g, next: next}
}

type transport struct {
	guard *Guard
	next  http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	// With coordinated leader election, a standby has to write its LeaseCandidate.
	if request.Method == http.MethodGet || strings.Contains(request.URL.Path, "/apis/"+coordinationv1.GroupName+"/") {
		return t.next.RoundTrip(request)
	}
	if err := t.guard.Check(); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must close it, and the refusal is the error that matters.
		}
		return nil, err
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport below, as it does to close idle connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }
