package scheduling_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// The first leader has chosen the only slot for one pod, and is paused before the API server takes that binding.
// Its successor gives the slot to another pod. If the first then sent its binding again, the node would have both.
func TestALeaderThatWasPausedPastItsLeaseWritesNothing(t *testing.T) {
	c := alone(t)
	quick := []string{"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=500ms"}
	c.Create(fx.PriorityClass("high", 1000), sized("all", "a", "b"), node("a1").WithSlots(1), mounting(fx.Disk("early", "a")))

	var chosen, resumed atomic.Bool
	var mu sync.Mutex
	var late []string
	first := c.Run(rig.Scheduler{LeaderElect: true, Args: quick,
		Kubeconfig: c.intercept(func(reply http.ResponseWriter, write *http.Request, api http.Handler) {
			switch path := write.URL.Path; {
			case strings.Contains(path, "/leases"):
			case resumed.Load():
				mu.Lock()
				late = append(late, write.Method+" "+path)
				mu.Unlock()
			case strings.HasSuffix(path, "/binding"):
				chosen.Store(true)
				reply.Header().Set("Retry-After", "2")
				reply.WriteHeader(http.StatusTooManyRequests)
				return
			}
			api.ServeHTTP(reply, write)
		})})
	c.Eventually(is("the first leader has sent a binding", true, chosen.Load))
	c.Must(first.Signal(syscall.SIGSTOP))

	// The pod in zone b gives the first leader's controller something to write, too.
	c.Create(mounting(fx.Disk("urgent", "a"), urgent), mounting(fx.CostlyDisk("elsewhere", "b")))
	c.Run(rig.Scheduler{ServiceAccount: true, LeaderElect: true, Args: quick})
	c.Bound("urgent", "a1")

	resumed.Store(true)
	c.Must(first.Signal(syscall.SIGCONT))
	status, err := first.Wait(c.Context())
	c.Must(err)
	same(c, "the first leader's exit status", 1, status)
	mu.Lock()
	defer mu.Unlock()
	same(c, "writes after the pause", nil, late)
	c.refused("early")
}
