package scheduling_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// The tests in this file have the API server turn down some of the scheduler's writes.

func placeholderQuota(pods string) fx.Raw {
	hard, used := v1.ResourceList{v1.ResourcePods: resource.MustParse(pods)}, v1.ResourceList{v1.ResourcePods: resource.MustParse("0")}
	return fx.Raw{&v1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "few-pods", Namespace: v1alpha1.PlaceholderNamespace},
		Spec:       v1.ResourceQuotaSpec{Hard: hard}, Status: v1.ResourceQuotaStatus{Hard: hard, Used: used},
	}}
}

// An outage fails some writes while it is on, and counts them.
type outage struct {
	on     atomic.Bool
	failed atomic.Int32
}

// runWithOutage starts a scheduler. In the outage, its writes to a path with the suffix get the status.
func (c *scene) runWithOutage(suffix string, status int) *outage {
	o := &outage{}
	c.Run(rig.Scheduler{Kubeconfig: c.intercept(func(reply http.ResponseWriter, write *http.Request, api http.Handler) {
		if o.on.Load() && strings.HasSuffix(write.URL.Path, suffix) {
			o.failed.Add(1)
			http.Error(reply, "a webhook says no", status)
			return
		}
		api.ServeHTTP(reply, write)
	})})
	return o
}

func TestAQuotaThatBlocksPlaceholdersHidesNoPod(t *testing.T) {
	c := start(t)
	quota := placeholderQuota("0")
	c.given(quota, fx.Group("all", "b").WithTimeout(time.Second))
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	c.Told("all", "OrderFailed", "few-pods")
	c.Told("db", "few-pods")
	// The pod's deadline passes, but the zone is not blamed for the quota.
	blocked := all(c.reasonIs("db", unschedulable), c.failuresAre("all", "b", v1alpha1.FailureDeadlinePassed))
	c.Eventually(blocked)
	c.Must(rig.Consistently(c.Context(), 2*time.Second, blocked))

	c.Delete(quota)
	c.Eventually(all(c.asked("b"), c.reasonIs("db", waitingForNode)))
	same(c, "the pod was visible beside its placeholder", false, c.history.wasExposed("db"))
}

func TestAFullQuotaShowsOnlyThePodsThatItBlocks(t *testing.T) {
	c := start(t)
	quota := placeholderQuota("1")
	c.given(quota, sized("all", "b"))
	c.Create(mounting(fx.CostlyDisk("db-0", "b"), halfNode))
	c.Eventually(all(c.asked("b"), c.reasonIs("db-0", waitingForNode)))

	c.Create(mounting(fx.CostlyDisk("db-1", "b"), halfNode))
	c.Told("db-1", "few-pods")
	split := all(c.asked("b"), c.reasonIs("db-0", waitingForNode), c.reasonIs("db-1", unschedulable))
	c.Eventually(split)
	c.Stays(split)

	c.Delete(quota)
	c.Eventually(all(c.asked("b", "b"), c.reasonIs("db-1", waitingForNode), c.everOrdered(2)))
	same(c, "reasons of the pod that had its placeholder", []string{waitingForNode}, c.history.reasonsOf("db-0"))
}

func TestFailedStatusWritesShowOnlyThePodsWithNoPlaceholder(t *testing.T) {
	c := alone(t)
	c.Create(sized("all", "b"), mounting(fx.CostlyDisk("db-0", "b"), halfNode))
	outage := c.runWithOutage("/nodegroups/all/status", http.StatusInternalServerError)
	c.Eventually(all(c.asked("b"), c.reasonIs("db-0", waitingForNode)))

	outage.on.Store(true)
	c.Create(mounting(fx.CostlyDisk("db-1", "b"), halfNode))
	c.Told("db-1", "cannot be written")
	c.Stays(all(c.asked("b"), c.reasonIs("db-1", unschedulable)))

	outage.on.Store(false)
	c.Eventually(all(c.asked("b", "b"), c.reasonIs("db-1", waitingForNode)))
	same(c, "reasons of the pod that had its placeholder", []string{waitingForNode}, c.history.reasonsOf("db-0"))
}

func TestFailedBindingsBackOffAndOrderNoNode(t *testing.T) {
	for name, tc := range map[string]struct {
		status int
		// mostWrites allows for eight attempts. After an internal error, each tries four times.
		mostWrites int32
	}{
		"denied":            {http.StatusForbidden, 8},
		"an internal error": {http.StatusInternalServerError, 4 * 8},
	} {
		t.Run(name, func(t *testing.T) {
			c := alone(t)
			c.Create(fx.Group("all", "b"), mounting(fx.CostlyDisk("db", "b")))
			outage := c.runWithOutage("/binding", tc.status)
			c.placeholder("b")

			outage.on.Store(true)
			c.Create(node("b1"))
			c.Eventually(c.reasonIs("db", v1.PodReasonSchedulerError))
			// That is longer than it takes for refusals to write a node off.
			c.Must(rig.Consistently(c.Context(), 5*time.Second, is("requests", 1, func() int { return len(c.status("all").Requests) })))
			if failed := outage.failed.Load(); failed > tc.mostWrites {
				t.Errorf("the scheduler sent %d bindings, want at most %d", failed, tc.mostWrites)
			}

			outage.on.Store(false)
			c.Bound("db", "b1")
		})
	}
}

func TestAPodStaysHiddenWhileItsPlaceholderCannotBeDeleted(t *testing.T) {
	c := alone(t)
	c.Create(fx.Group("all", "b"), mounting(fx.CostlyDisk("db", "b")))
	var denying atomic.Bool
	c.Run(rig.Scheduler{Kubeconfig: c.intercept(func(reply http.ResponseWriter, write *http.Request, api http.Handler) {
		if denying.Load() && write.Method == http.MethodDelete {
			http.Error(reply, "a webhook says no", http.StatusForbidden)
			return
		}
		api.ServeHTTP(reply, write)
	})})
	placeholder := c.placeholder("b")

	denying.Store(true)
	c.decline(placeholder, atMaximum)
	c.Told("db", "stays hidden", "placeholder")
	c.Stays(all(c.failuresAre("all", "b", v1alpha1.FailureDeclined), c.asked("b"), c.reasonIs("db", waitingForNode)))

	denying.Store(false)
	c.Eventually(all(c.asked(), c.reasonIs("db", unschedulable)))
	same(c, "reasons", []string{waitingForNode, unschedulable}, c.history.reasonsOf("db"))
}
