package limits_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "") }

var (
	hosts   = []string{"n0", "n1"}
	classes = []string{fx.GP3, "io2"}
	claims  = []string{"c0", "c1", "c2", "c3", "c4", "p0-v0"}
)

func drawPod(t *rapid.T) *v1.Pod {
	pod := fx.Pod(pick(t, "p0", "p1", "p2", "p3", "p4", "p5"), fx.Requests(v1.ResourceMemory, pick(t, "0", "1Gi", "12Gi")))
	for range pick(t, 0, 1, 1, 2) {
		pick(t, fx.Mounts(pick(t, claims...)), fx.Mounts(pick(t, claims...)), fx.Ephemeral, fx.InlineEBS("vol-inline"))(pod)
	}
	return pod
}

// drawStorage gives a claim, its PV or both. The claim may ask for more than the PV has.
func drawStorage(t *rapid.T, name string) runtime.Object {
	edits := []fx.DiskEdit{fx.OfClass(pick(t, classes...)), fx.Sized(pick(t, "10Gi", "20Gi", "40Gi"))}
	bound := append(slices.Clip(edits), pick[fx.DiskEdit](t, fx.Bound, fx.Bound, fx.InTree, fx.NFS), fx.Bound)
	return pick[runtime.Object](t, fx.Disk(name, bound...), fx.Claim(name, edits...), fx.Claim(name, bound...), fx.Volume(name, bound...))
}

func drawLimit(t *rapid.T) runtime.Object {
	return fx.Limit(pick(t, "l0", "l1"), spec{
		NodeSelector: pick(t, nil, fx.Selector(fx.Labels{fx.Host: "n0"})),
		Parameters:   pick(t, nil, map[string]v1alpha1.ParameterValues{"type": {"ssd"}}),
		MaxVolumes:   pick(t, nil, new(int32(3)), new(int32(2)), new(int32(0))), ReservedVolumes: pick[int32](t, 0, 1),
		MaxBytes: pick(t, nil, fx.Quantity("50Gi")), ReservedBytes: fx.Quantity(pick(t, "0", "10Gi")),
	})
}

func drawClass(t *rapid.T, name string) runtime.Object {
	return fx.Class(name, fx.Costing(pick(t, slices.Sorted(maps.Keys(prices))...)), fx.OfType(pick(t, "ssd", "hdd")))
}

// loop stands for a scheduling loop: it stamps a node anew whenever its pods change, and only then.
type loop struct {
	cluster.Static
	tracker     *limits.Tracker
	generations map[string]int64
}

func newLoop(objects ...runtime.Object) *loop {
	view := fx.View(objects...)
	return &loop{view, limits.NewTracker(view.View), map[string]int64{}}
}

func (l *loop) read(node string) (*limits.Usage, limits.Drivers) {
	return l.tracker.Read(node, limits.Stamp{Generation: l.generations[node]}, slices.Values(l.PodsOn(node)))
}

func (l *loop) usage(node string) *limits.Usage {
	usage, _ := l.read(node)
	return usage
}

func (l *loop) evict(name string) {
	if old := l.Pods.Get(cluster.Key(fx.Namespace, name)); old != nil {
		l.generations[old.Spec.NodeName]++
		l.Remove(old)
	}
}

func (l *loop) bind(pod *v1.Pod, node string) {
	l.evict(pod.Name)
	pod.Spec.NodeName = node
	l.generations[node]++
	l.Put(pod)
}

// schedule binds a pod if Check allows it, which must be just when it takes the node past no limit.
func (l *loop) schedule(t *rapid.T) {
	pod, node := drawPod(t), l.Nodes.Get(pick(t, hosts...))
	for _, vol := range pod.Spec.Volumes {
		claim := l.Claims.Get(cluster.Key(pod.Namespace, volumes.ClaimName(pod, &vol)))
		if claim != nil && claim.Spec.VolumeName != "" && l.Volumes.Get(claim.Spec.VolumeName) == nil {
			return // VolumeBinding holds a pod whose PV is gone.
		}
	}
	l.evict(pod.Name)
	need, kept := l.tracker.Refresh().Need(l.View, pod), nodeOf(l.View, node.Name, nil)
	kept.Usage, kept.Drivers = l.read(node.Name)
	limitUsage := need.Check(kept)

	before, breach := levels(l.View, node, l.PodsOn(node.Name)), ""
	for name, after := range levels(l.View, node, append(l.PodsOn(node.Name), pod)) {
		if after.used > after.most && after.used > before[name].used {
			breach = fmt.Sprintf("%s goes from %d to %d of %d", name, before[name].used, after.used, after.most)
		}
	}
	switch {
	case limitUsage == nil && breach != "":
		t.Fatalf("Check allows the pod, but %s", breach)
	case limitUsage != nil && breach == "":
		t.Fatalf("the pod breaches no limit, but Check says that it %s", limitUsage.Sentence("the node"))
	case limitUsage == nil:
		l.bind(pod, node.Name)
	}
}

func (l *loop) isRight(t interface{ Fatalf(string, ...any) }, node string) {
	var got []naiveDisk
	for _, disk := range l.usage(node).Disks() {
		got = append(got, naiveDisk{disk.Driver, disk.Class, disk.Bytes})
	}
	want := slices.Collect(maps.Values(recount(l.View, node, l.PodsOn(node))))
	if diff := cmp.Diff(want, got, cmpopts.SortSlices(func(a, b naiveDisk) bool { return fmt.Sprint(a) < fmt.Sprint(b) })); diff != "" {
		t.Fatalf("disks on %s (-recounted +kept):\n%s", node, diff)
	}
}

func TestKeptUsageEqualsARecount(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		l := newLoop(fx.Node("n0", "a"), fx.Node("n1", "a"), fx.Slots("n0", 4), fx.Slots("n1", 2), drawClass(t, classes[0]), drawClass(t, classes[1]), drawLimit(t))
		for _, name := range claims {
			l.Put(fx.Flatten(drawStorage(t, name))...)
		}
		event := func(draw func(*rapid.T) runtime.Object) func(*rapid.T) {
			return func(t *rapid.T) { pick(t, l.Put, l.Put, l.Put, l.Remove)(fx.Flatten(draw(t))...) }
		}
		t.Repeat(map[string]func(*rapid.T){
			"schedule":          l.schedule,
			"schedule again":    l.schedule,
			"another scheduler": func(t *rapid.T) { l.bind(drawPod(t), pick(t, hosts...)) },
			"a pod goes":        func(t *rapid.T) { l.evict(drawPod(t).Name) },
			"driver":            func(t *rapid.T) { l.Put(fx.Slots(pick(t, hosts...), pick[int32](t, 1, 3, 6))) },
			"claim or volume":   event(func(t *rapid.T) runtime.Object { return drawStorage(t, pick(t, claims...)) }),
			"class":             event(func(t *rapid.T) runtime.Object { return drawClass(t, pick(t, classes...)) }),
			"limit":             event(drawLimit),
			"attachment":        event(func(t *rapid.T) runtime.Object { return fx.Attachment(pick(t, claims...), pick(t, hosts...)) }),
			"": func(t *rapid.T) {
				l.tracker.Refresh()
				for _, node := range hosts {
					l.isRight(t, node)
					reached = reached || len(l.usage(node).Disks()) > 0
				}
			},
		})
		return reached
	})
}

func TestTrackerCountsAgainOnlyAfterAChange(t *testing.T) {
	for name, tc := range map[string]struct {
		change      runtime.Object
		wantRecount bool
	}{
		"its claim":                 {fx.Claim("a", fx.Bound, fx.Sized("1Ti")), true},
		"its attachment":            {fx.Attachment("a", "n"), true},
		"another claim":             {fx.Disk("b"), false},
		"another node's attachment": {fx.Attachment("a", "m"), false},
		"a limit":                   {fx.Limit("few", spec{ReservedVolumes: 1}), false},
		"more than a journal holds": {fx.Times(5000, "more", func(name string) runtime.Object { return fx.Claim(name) }), true},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(running("a"))
			l.tracker.Refresh()
			before := l.usage("n")
			l.Put(fx.Flatten(tc.change)...)
			l.tracker.Refresh()
			if got := l.usage("n") != before; got != tc.wantRecount {
				t.Errorf("counted again: %t, want %t", got, tc.wantRecount)
			}
		})
	}
}

// Informers write while a cycle's goroutines count. No change may be lost between the two.
func TestTrackerUnderConcurrentChanges(t *testing.T) {
	const nodes, disks = 8, 24
	l := newLoop(fx.Class(fx.GP3))
	for i := range disks {
		l.Put(fx.Pod(fmt.Sprint("p", i), fx.On(fmt.Sprint("n", i%nodes)), fx.Mounts(fmt.Sprint("d", i), "shared")))
	}
	for round := range 40 {
		var informers, filters sync.WaitGroup
		informers.Go(func() {
			for i := range disks {
				l.Put(fx.Flatten(fx.Disk(fmt.Sprint("d", i), fx.Sized(fmt.Sprint(round+1, "Gi"))), fx.Disk("shared", fx.Sized(fmt.Sprint(i+1, "Gi"))))...)
			}
		})
		informers.Go(func() {
			for i := range nodes {
				l.Put(fx.Attachment(fmt.Sprint("left", round), fmt.Sprint("n", i)))
				l.Remove(fx.Attachment(fmt.Sprint("left", round-1), fmt.Sprint("n", i)))
			}
		})
		for range 4 {
			l.tracker.Refresh()
			for i := range 2 * nodes {
				filters.Go(func() { l.usage(fmt.Sprint("n", i%nodes)) })
			}
			filters.Wait()
		}
		informers.Wait()
		l.tracker.Refresh()
		for i := range nodes {
			l.isRight(t, fmt.Sprint("n", i))
		}
	}
}
