package scheduling_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// The controller lists Cluster Autoscaler's events before its first round, and here the proxy holds that list back.
// The test takes two minutes, so it has a cluster of its own, and the package's other tests run meanwhile.
func TestAStalledControllerHidesNoPodAndFailsItsProbe(t *testing.T) {
	c := &scene{Case: rig.StartFor(t, rig.Options{Install: rig.Manifests}).Case(t)}
	c.Create(fx.Class(fx.DefaultClass), fx.CostlyClass(), fx.Group("all", "a", "b"), node("a1"))
	resume := make(chan struct{})
	launched := time.Now()
	scheduler := c.Run(rig.Scheduler{Serve: true, Kubeconfig: c.proxy(func(reply http.ResponseWriter, request *http.Request, api http.Handler) {
		if strings.Contains(request.URL.Query().Get("fieldSelector"), "NotTriggerScaleUp") {
			select {
			case <-resume:
			case <-request.Context().Done():
			}
		}
		api.ServeHTTP(reply, request)
	})})
	c.Create(fx.Pod("fits"))
	c.Bound("fits", "a1")
	c.Create(mounting(fx.CostlyDisk("db", "b")))
	working := time.Now()

	live := func() error {
		_, err := scheduler.Get(c.Context(), "/livez")
		return err
	}
	failing := func() error {
		if err := live(); err == nil || !strings.Contains(err.Error(), "500") {
			return errors.Join(errors.New("/livez does not fail with status 500"), err)
		}
		return nil
	}
	// The stall began at some time between launched and working.
	comesAfter := func(stall time.Duration, condition rig.Condition) error {
		const slack = 15 * time.Second
		err := rig.Within(c.Context(), time.Until(working.Add(stall+slack)), condition)
		if took := time.Since(launched); err == nil && took < stall {
			return fmt.Errorf("what should take a stall of %s came after %s", stall, took)
		}
		return err
	}
	var watching errgroup.Group
	watching.Go(func() error { return comesAfter(time.Minute, c.reasonIs("db", unschedulable)) })
	watching.Go(func() error { return comesAfter(2*time.Minute, failing) })
	t.Parallel()
	c.Must(watching.Wait())
	c.Requested()

	close(resume)
	c.Eventually(all(live, c.reasonIs("db", waitingForNode)))
	c.Requested("b")
}
