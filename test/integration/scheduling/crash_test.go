package scheduling_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// mostCrashes ends the crashes, should a scheduler write the same at every start.
const mostCrashes = 40

// crashAfterEveryWrite runs a scheduler that is killed with SIGKILL each time the API server has
// applied one of its writes, before it hears of that. Events do not count. It returns the steps so far.
func (c *scene) crashAfterEveryWrite() func() []string {
	var (
		mu        sync.Mutex
		steps     []string
		scheduler *rig.Process
	)
	kubeconfig := c.intercept(func(reply http.ResponseWriter, write *http.Request, api http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		if c.Context().Err() != nil || write.Context().Err() != nil {
			return
		}
		if strings.Contains(write.URL.Path, "/events") || write.URL.Query().Has("dryRun") || len(steps) == mostCrashes {
			api.ServeHTTP(reply, write)
			return
		}
		api.ServeHTTP(httptest.NewRecorder(), write)
		steps = append(steps, write.Method+" "+write.URL.Path)
		if err := scheduler.Restart(); err != nil {
			c.Error(err)
		}
	})
	mu.Lock()
	defer mu.Unlock()
	scheduler = c.Run(rig.Scheduler{Kubeconfig: kubeconfig})
	read := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return steps
	}
	// This also waits for a restart that is under way, which would otherwise outlive the test.
	c.Cleanup(func() { c.Logf("killed after:\n%s", strings.Join(read(), "\n")) })
	return read
}

func TestACrashAtAnyStepNeitherLosesNorRepeatsARequest(t *testing.T) {
	for method, tc := range map[v1alpha1.Method]struct {
		given     fx.Fixture
		disk      *fx.ClaimBuilder
		wantAsked string
		nodes     []string
	}{
		v1alpha1.MethodPinned:    {fx.Group("all", "a", "b"), fx.CostlyDisk("db", "b"), "b", []string{"b1"}},
		v1alpha1.MethodWalk:      {walking("a", "b"), fx.Disk("db", "b"), anyZone, []string{"a1", "b1"}},
		v1alpha1.MethodKarpenter: {atByteCap(v1alpha1.MethodKarpenter), fx.Disk("db", "a"), "a", []string{"a2"}},
	} {
		t.Run(string(method), func(t *testing.T) {
			c := alone(t)
			c.Create(tc.given, mounting(tc.disk))
			steps := c.crashAfterEveryWrite()
			c.deliver(tc.wantAsked, tc.nodes...)
			c.Bound("db", tc.nodes[len(tc.nodes)-1])
			c.Eventually(all(c.asked(), c.demandIs("db", "", ""), is("placeholders", len(tc.nodes), c.history.made),
				is("requests that are over", len(tc.nodes), func() int {
					return len(slices.DeleteFunc(c.status("all").Requests, func(r v1alpha1.Request) bool { return r.Outstanding() }))
				})))
			same(c, "the pod was visible beside its placeholder", false, c.history.wasExposed("db"))
			if crashes := len(steps()); crashes < 5 || crashes == mostCrashes {
				c.Errorf("the scheduler was killed %d times, want once at each of a few steps", crashes)
			}
		})
	}
}
