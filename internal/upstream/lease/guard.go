// Package lease keeps a replica from writing once its leader lease may have passed to another replica.
//
// client-go's leader election notices a lost lease only after it has failed to renew for a whole renew deadline. A
// process that was paused starts that countdown when it resumes, and until it ends would write alongside the new
// leader.
package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

// ErrNotLeading is returned, or wrapped, whenever a Guard blocks a write.
var ErrNotLeading = errors.New("this replica does not hold the leader lease")

// Guard is a lock for leader election that also knows how long its replica may write. Check is safe for concurrent use.
type Guard struct {
	resourcelock.Interface
	clock         clock.PassiveClock
	renewDeadline time.Duration

	mu sync.Mutex
	// renewed is when the last successful renewal was sent. No other replica can have seen that renewal earlier, so
	// none takes over until a lease duration after this time. Writes stop sooner, at the renew deadline.
	renewed time.Time
	// lost is set for good once the replica has seen that the lease it held has another holder, or none.
	lost bool
	// released is set for good once the replica begins to give the lease up, because a standby then takes over at once.
	released bool
}

// NewGuard wraps a lock. The leader elector must use the result in its place.
func NewGuard(lock resourcelock.Interface, renewDeadline time.Duration, clock clock.PassiveClock) *Guard {
	return &Guard{Interface: lock, clock: clock, renewDeadline: renewDeadline}
}

// Check returns nil if the replica may write now.
func (g *Guard) Check() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lost || g.released || g.renewed.IsZero() {
		return ErrNotLeading
	}
	// The monotonic clock stands still while the machine is suspended, and the wall clock can be set back. So ask both.
	now := g.clock.Now()
	if age := max(now.Sub(g.renewed), now.Round(0).Sub(g.renewed)); age >= g.renewDeadline {
		return fmt.Errorf("%w: it was last renewed %s ago", ErrNotLeading, age.Round(time.Millisecond))
	}
	return nil
}

// Get reads the lease, and notes if another replica has taken it from this one.
func (g *Guard) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := g.Interface.Get(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil && !g.renewed.IsZero() && record.HolderIdentity != g.Identity() {
		g.lost = true
	}
	return record, raw, err
}

// Create takes a lease that does not exist yet.
func (g *Guard) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return g.write(ctx, record, g.Interface.Create)
}

// Update takes, renews or releases the lease.
func (g *Guard) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return g.write(ctx, record, g.Interface.Update)
}

func (g *Guard) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	g.mu.Lock()
	lost, begun := g.lost, g.clock.Now()
	g.released = g.released || record.HolderIdentity != g.Identity()
	g.mu.Unlock()
	// A replica that has lost the lease must not win it back. It may still have bindings to send that it chose before
	// another leader placed pods. So it fails to renew, exits, and restarts with fresh state.
	if lost {
		return ErrNotLeading
	}
	if err := send(ctx, record); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.renewed = begun
	return nil
}
