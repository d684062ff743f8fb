package scaleup

import (
	"context"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/controllers/scaleup/groupstatus"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
)

// asker calls the methods in goroutines of their own, so that a slow cloud holds up neither the rounds nor other
// requests.
type asker struct {
	wake  func()
	calls sync.WaitGroup

	mu sync.Mutex
	// asking has the IDs of the requests with a call in progress. The value is true if a round has since wanted to call
	// again.
	asking  map[string]bool
	replies map[string]groupstatus.Reply
}

func newAsker(wake func()) *asker {
	return &asker{wake: wake, asking: map[string]bool{}, replies: map[string]groupstatus.Reply{}}
}

// isFree reports whether the request has no call in progress, and no reply that a round has yet to apply. If a call is
// in progress, isFree arranges for a round to start when it ends.
func (a *asker) isFree(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, replied := a.replies[id]
	_, asking := a.asking[id]
	if asking {
		a.asking[id] = true
	}
	return !asking && !replied
}

// ask starts a call. With quiet set, a success with an empty receipt is not recorded, and starts no round.
func (a *asker) ask(ctx context.Context, m method.Method, request *method.Request, quiet bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asking[request.ID] = false
	a.calls.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		receipt, err := m.Ask(ctx, request)

		a.mu.Lock()
		defer a.mu.Unlock()
		news := !quiet || err != nil || receipt != method.Receipt{}
		if news {
			a.replies[request.ID] = groupstatus.Reply{Receipt: receipt, Err: err}
		}
		if news || a.asking[request.ID] {
			a.wake()
		}
		delete(a.asking, request.ID)
	})
}

// news returns the replies that have not been forgotten, and the requests with a call in progress.
func (a *asker) news() (map[string]groupstatus.Reply, sets.Set[string]) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.replies), sets.KeySet(a.asking)
}

func (a *asker) forget(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.replies, id)
}

func (a *asker) wait() { a.calls.Wait() }
