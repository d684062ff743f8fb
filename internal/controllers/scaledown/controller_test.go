package scaledown

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	clocktesting "k8s.io/utils/clock/testing"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

// A guarded is a Controller over a cluster in memory. Time passes only as a test says.
type guarded struct {
	*Controller
	view  cluster.Static
	clock *clocktesting.FakeClock
	// patches has "+name" for each mark that was set, and "-name" for each that was removed.
	patches []string
	// errs has, by node, what a patch fails with.
	errs map[string]error
}

func newGuarded(objects ...fx.Fixture) *guarded {
	g := &guarded{view: fx.View(fx.Class(fx.DefaultClass), group(ab), fx.All(objects...)), clock: clocktesting.NewFakeClock(fx.Now), errs: map[string]error{}}
	g.Controller = New(g, clusterOf(g.view), g.clock, profileOf)
	g.Await(nil)
	return g
}

// Patch stands in for the API server and its watch.
func (g *guarded) Patch(_ context.Context, name string, _ types.PatchType, body []byte, _ metav1.PatchOptions, _ ...string) (*v1.Node, error) {
	var patch struct {
		Metadata struct{ Annotations map[string]*string }
	}
	if err := errors.Join(g.errs[name], json.Unmarshal(body, &patch)); err != nil {
		return nil, err
	}
	node, sign := g.view.Nodes.Get(name).DeepCopy(), "-"
	for key, value := range patch.Metadata.Annotations {
		if delete(node.Annotations, key); value != nil {
			node.Annotations[key], sign = *value, "+"
		}
	}
	g.view.Put(node)
	g.patches = append(g.patches, sign+name)
	return node, nil
}

func (g *guarded) wantPatches(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(g.patches, want) {
		t.Errorf("the patches are %v, want %v", g.patches, want)
	}
	g.patches = nil
}

// movedMark is a cluster in which the mark on a1 belongs on a2.
func movedMark() fx.Fixture {
	return fx.All(byteCap(30), member("a0", markedByAnother), member("a1", markedByUs), member("a2"), withDisk("p", "a0", 30), withDisk("q", "a2", 30))
}

func TestNoMarkGoesUntilTheNewOnesAreSet(t *testing.T) {
	g := newGuarded(movedMark())
	for _, err := range []error{errors.New("denied"), apierrors.NewConflict(v1.Resource("nodes"), "a2", errors.New("changed"))} {
		if g.errs["a2"] = err; g.step(t.Context()) {
			t.Errorf("the step is done after the error %q", err)
		}
		g.wantPatches(t)
	}
	clear(g.errs)
	if !g.step(t.Context()) {
		t.Error("the step is not done")
	}
	g.wantPatches(t, "+a2", "-a1")
}

func TestANewLeaderRemovesNoMarkUntilItKnowsTheAwaitedNodes(t *testing.T) {
	g := newGuarded(member("a1", markedByUs), member("a2", markedByUs))
	g.Controller = New(g, clusterOf(g.view), g.clock, profileOf)
	g.step(t.Context())
	g.wantPatches(t)
	g.Await(sets.New("a1"))
	g.step(t.Context())
	g.wantPatches(t, "-a2")
}

func TestEveryPatchIsLoggedWithItsReason(t *testing.T) {
	logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true)))
	newGuarded(movedMark()).step(klog.NewContext(t.Context(), logger))
	log := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
	fx.Says(t, "the log", log, "pod default/q runs here, and stock would move it to node a0, where it needs 30Gi of attached disk")
	fx.Says(t, "the log", log, `node="a1" reason="no pod counts on it`)
}

func TestTheNodesOfAWalkAreMarked(t *testing.T) {
	began := metav1.NewTime(fx.Now.Add(-time.Minute))
	g := newGuarded(members("a1", "a2"), group(ab, func(g *fx.GroupBuilder) {
		g.Status.Zones = []v1alpha1.ZoneStatus{{Name: "b", Walk: &v1alpha1.Walk{StartedAt: began}}}
		g.Status.Requests = []v1alpha1.Request{{Zone: "b", Node: "a1", OrderedAt: metav1.NewTime(fx.Now.Add(-time.Hour))}, {Zone: "b", Node: "a2", OrderedAt: began}}
	}))
	g.step(t.Context())
	g.wantPatches(t, "+a2")
}

// slowDown makes the first simulation take so long.
func (g *guarded) slowDown(by time.Duration) {
	stall := sync.OnceFunc(func() { g.clock.Step(by) })
	g.profileOf = func(pod *v1.Pod) (simulator.Profile, bool) {
		stall()
		return profileOf(pod)
	}
}

func TestAStallDoesNotPutOffTheMarksOfASmallCluster(t *testing.T) {
	g := newGuarded(movedMark())
	g.slowDown(time.Second)
	g.step(t.Context())
	g.wantPatches(t, "+a2", "-a1")

	g.view.Remove(byteCap(30).Stored())
	g.clock.Step(stepEvery)
	g.step(t.Context())
	g.wantPatches(t, "-a2")
}

func TestTheGuardRestsFromALongSimulation(t *testing.T) {
	g := newGuarded(movedMark(), members("a3"), fx.Times(500, "pending", func(name string) fx.Fixture { return fx.Pod(name) }))
	g.slowDown(50 * time.Millisecond)
	g.step(t.Context())
	g.wantPatches(t, "+a2", "-a1")
	rest := restFactor * g.clock.Since(fx.Now)

	// An awaited node does not have to wait for the next simulation.
	g.view.Remove(byteCap(30).Stored())
	g.Await(sets.New("a3"))
	g.clock.Step(rest - stepEvery)
	if g.step(t.Context()) {
		t.Error("the step is done, though a simulation is due")
	}
	g.wantPatches(t, "+a3")

	g.clock.Step(stepEvery)
	g.step(t.Context())
	g.wantPatches(t, "-a2")
}

func TestRunStepsOnceASecondAndResyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuarded(fx.Driver(fx.EBS), member("a1"), fx.Slots("a1", 9), member("a2").Aged(0))
		after := func(d time.Duration, want ...string) {
			t.Helper()
			synctest.Wait()
			g.clock.Step(d)
			synctest.Wait()
			g.wantPatches(t, want...)
		}
		go g.Run(t.Context())
		after(0)
		g.Await(sets.New("a2"))
		after(stepEvery / 2)
		after(stepEvery/2, "+a2")
		after(stepEvery)
		// Nothing tells the controller of this pod, which an autoscaler would move to the node with no driver.
		g.view.Put(fx.Flatten(withDisk("p", "a1", 1))...)
		after(resyncEvery, "+a1")
	})
}

// By stock rules a node with no driver has slots without end. An autoscaler with a short delay would drain a full node onto it.
func TestNoPodIsDrainedOntoANewNodeThatLacksItsDriver(t *testing.T) {
	for _, method := range []v1alpha1.Method{v1alpha1.MethodPinned, v1alpha1.MethodKarpenter} {
		g := newGuarded(fx.Driver(fx.EBS), member("a1"), fx.Slots("a1", 9), withDisk("p", "a1", 1), member("a2").Aged(0), group(ab).WithMethod(method))
		g.step(t.Context())
		g.wantPatches(t, "+a1")
	}
}
