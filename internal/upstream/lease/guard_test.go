package lease_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"

	"zonewise.dev/zonewise/internal/upstream/lease"
)

const self = "self"

// election is a guard with a renew deadline of ten seconds, and the lock below it.
type election struct {
	resourcelock.Interface
	guard  *lease.Guard
	clock  *clocktesting.FakeClock
	holder string
	// A write to the lock takes so long, and ends with this error.
	latency time.Duration
	err     error
}

func newElection() *election {
	e := &election{clock: clocktesting.NewFakeClock(time.Now())}
	e.guard = lease.NewGuard(e, 10*time.Second, e.clock)
	return e
}

func (*election) Identity() string { return self }

func (e *election) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: e.holder}, nil, nil
}

func (e *election) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return e.Update(ctx, record)
}

func (e *election) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	e.clock.Step(e.latency)
	if e.err == nil {
		e.holder = record.HolderIdentity
	}
	return e.err
}

func TestCheck(t *testing.T) {
	type step func(*election)
	ctx, ours := t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: self}
	create := func(e *election) { _ = e.guard.Create(ctx, ours) }
	renew := func(e *election) { _ = e.guard.Update(ctx, ours) }
	release := func(e *election) { _ = e.guard.Update(ctx, resourcelock.LeaderElectionRecord{}) }
	read := func(e *election) { _, _, _ = e.guard.Get(ctx) }
	taken := func(e *election) { e.holder = "other" }
	down := func(e *election) { e.err = errors.New("no answer") }
	up := func(e *election) { e.err = nil }
	slow := func(e *election) { e.latency = 6 * time.Second }
	after := func(seconds time.Duration) step { return func(e *election) { e.clock.Step(seconds * time.Second) } }

	for name, tc := range map[string]struct {
		steps  []step
		writes bool
		holder string
	}{
		"a standby":                           {[]step{taken, read}, false, "other"},
		"a standby that takes over":           {[]step{taken, read, renew}, true, self},
		"the first leader":                    {[]step{create, read, after(9)}, true, self},
		"at the renew deadline":               {[]step{create, after(10)}, false, self},
		"a renewal extends it":                {[]step{create, after(9), renew, after(9)}, true, self},
		"a failed renewal does not":           {[]step{create, after(9), down, renew, after(1)}, false, self},
		"a renewal counts from its beginning": {[]step{slow, renew, after(4)}, false, self},
		"a pause in which nobody took over":   {[]step{create, after(60), renew}, true, self},
		"a lease that is taken early":         {[]step{create, taken, read}, false, "other"},
		"a lost lease is not won back":        {[]step{create, taken, read, renew, create}, false, "other"},
		"a successor's lease is not released": {[]step{create, taken, read, release}, false, "other"},
		"a release with no answer":            {[]step{create, down, release}, false, self},
		"a release that is tried again":       {[]step{create, down, release, up, read, release}, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := newElection()
			for _, step := range tc.steps {
				step(e)
			}
			if err := e.guard.Check(); (err == nil) != tc.writes || e.holder != tc.holder {
				t.Errorf("Check says %v and %q holds the lease; want writes: %t, and %q", err, e.holder, tc.writes, tc.holder)
			}
		})
	}
}

func TestTransport(t *testing.T) {
	var received atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { received.Store(true) }))
	defer server.Close()
	const pod = "/api/v1/namespaces/default/pods/db"
	for _, tc := range []struct {
		leading      bool
		method, path string
		sent         bool
	}{
		{true, http.MethodPost, pod + "/binding", true},
		{false, http.MethodGet, pod, true},
		{false, http.MethodPost, pod + "/binding", false},
		{false, http.MethodPut, pod, false},
		{false, http.MethodPatch, pod + "/status", false},
		{false, http.MethodDelete, pod, false},
		{false, http.MethodPost, "/apis/coordination.k8s.io/v1beta1/namespaces/kube-system/leasecandidates", true},
	} {
		e := newElection()
		if tc.leading {
			if err := e.guard.Create(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: self}); err != nil {
				t.Fatal(err)
			}
		}
		request, err := http.NewRequestWithContext(t.Context(), tc.method, server.URL+tc.path, http.NoBody)
		if err != nil {
			t.Fatal(err)
		}
		reply, err := e.guard.Transport(server.Client().Transport).RoundTrip(request)
		if err == nil {
			err = reply.Body.Close()
		}
		if sent := received.Swap(false); sent != tc.sent || errors.Is(err, lease.ErrNotLeading) == tc.sent {
			t.Errorf("%+v: sent is %t, and the error %v", tc, sent, err)
		}
	}
}
