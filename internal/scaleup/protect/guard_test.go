package protect

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/fit"
	fx "zonewise.dev/zonewise/internal/fixture"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/limits"
)

// A watch is a Guard over nodes in zone a that are not needed, and one in zone b. Time passes only as it says.
type watch struct {
	*Guard
	t       *testing.T
	view    cluster.Static
	cluster *fit.Cluster
	clock   *clocktesting.FakeClock
	steps   int
}

// lone is the node in zone b.
const lone = "b1"

// newWatch returns once the first pass is over. A step gets through leastNodes and no more, as on a slow machine.
func newWatch(t *testing.T, nodes int) *watch {
	w := &watch{t: t, clock: clocktesting.NewFakeClock(fx.Now)}
	w.view = fx.View(fx.Class("gp3"), fx.Group("db", []string{"a", "b"}), fx.Disk("data", fx.InZone("b")), fx.Node(lone, "b"), fx.Pod(lone, fx.On(lone)),
		fx.Times(nodes-1, "a", func(name string) runtime.Object { return fx.All(fx.Node(name, "a"), fx.Pod(name, fx.On(name))) }))
	w.cluster = fit.NewCluster(w.view.View, groups.NewRegistry(w.view.View), limits.NewLedger(w.view.View, w.clock))
	w.Guard = NewGuard(w, w.clock, func(*v1.Pod) (fit.Profile, bool) {
		w.clock.Step(stepTime)
		return fit.FullProfile(), true
	})
	for _, busy := w.Due(); busy; _, busy = w.Due() {
		w.tick()
	}
	w.steps = 0
	return w
}

// Patch stands in for the API server and its watch. It only adds annotations.
func (w *watch) Patch(_ context.Context, name string, _ types.PatchType, body []byte, _ metav1.PatchOptions, _ ...string) (*v1.Node, error) {
	node := w.view.Nodes.Get(name).DeepCopy()
	err := json.Unmarshal(body, node)
	w.view.Put(node)
	return node, err
}

// tick lets a second pass, and calls Step.
func (w *watch) tick() {
	w.clock.Step(stepEvery)
	if err := w.Step(w.t.Context(), func() *fit.Model { w.steps++; return w.cluster.Model(w.clock.Now()) }); err != nil {
		w.t.Fatal(err)
	}
}

// bindMany reports a burst, on a node that it does not make needed.
func (w *watch) bindMany() {
	for range burst + 1 {
		w.Bound("a-0")
	}
}

func (w *watch) makeLoneNeeded() { w.view.Put(fx.Pod("db", fx.Mounts("data"), fx.On(lone))) }

// wantMarkWithin ticks, and calls meanwhile before each tick.
func (w *watch) wantMarkWithin(ticks int, meanwhile func()) {
	w.t.Helper()
	for range ticks {
		meanwhile()
		w.tick()
	}
	if !metav1.HasAnnotation(w.view.Nodes.Get(lone).ObjectMeta, clusterAutoscalerMark) {
		w.t.Errorf("%s has no mark after %v", lone, time.Duration(ticks)*stepEvery)
	}
}

func TestAPauseEndsWithTheBurst(t *testing.T) {
	w := newWatch(t, 2)
	w.bindMany()
	w.tick()
	w.makeLoneNeeded()
	w.wantMarkWithin(1, w.Changed)
}

func TestABurstPausesTheGuardButDoesNotStopIt(t *testing.T) {
	const ticks = int(longestPause / stepEvery)
	w := newWatch(t, 2)
	w.makeLoneNeeded()
	w.wantMarkWithin(ticks, w.bindMany)
	if w.steps != 1 {
		t.Errorf("it took %d steps in a burst of %v, want 1", w.steps, longestPause)
	}
}

func TestChangesDoNotHastenTheGuard(t *testing.T) {
	w := newWatch(t, 2)
	w.Changed()
	w.clock.Step(-stepEvery / 2)
	if w.tick(); w.steps != 0 {
		t.Errorf("it took a step %v after the last", stepEvery/2)
	}
}

func TestANodeThatGetsAPodIsJudgedAtOnce(t *testing.T) {
	w := newWatch(t, 10*leastNodes)
	w.makeLoneNeeded()
	w.wantMarkWithin(1, func() { w.Bound(lone) })
}

func TestABurstOnOneNodeDoesNotCrowdOutAnother(t *testing.T) {
	w := newWatch(t, 10*leastNodes)
	for range mostFresh {
		w.Bound("a-0")
	}
	w.makeLoneNeeded()
	w.Bound(lone)
	w.wantMarkWithin(2, w.Changed)
}

func TestEveryNodeIsJudgedWithinOnePassOfAChange(t *testing.T) {
	const pass = 4
	for begun := range pass + 1 {
		t.Run(fmt.Sprintf("after %d steps of a pass", begun), func(t *testing.T) {
			// Each step also has a bought node to judge.
			w := newWatch(t, pass*(leastNodes-1))
			w.Changed()
			for range begun {
				w.tick()
			}
			w.makeLoneNeeded()
			w.wantMarkWithin(pass, func() {
				w.Changed()
				w.Hurry("a-0")
			})
		})
	}
}
