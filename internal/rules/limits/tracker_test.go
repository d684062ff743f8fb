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
	"k8s.io/apimachinery/pkg/types"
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
	classes = []string{fx.DefaultClass, "io2"}
	claims  = []string{"c0", "c1", "c2", "c3", "c4", "p0-v0"}
)

func drawPod(t *rapid.T) *fx.PodBuilder {
	pod := fx.Pod(pick(t, "p0", "p1", "p2", "p3", "p4", "p5")).WithRequest(v1.ResourceMemory, pick(t, "0", "1Gi", "12Gi"))
	for range pick(t, 0, 1, 1, 2) {
		switch pick(t, "claim", "claim", "ephemeral", "inline") {
		case "claim":
			pod.WithClaims(pick(t, claims...))
		case "ephemeral":
			pod.WithEphemeralVolume()
		case "inline":
			pod.WithInlineEBS("vol-inline")
		}
	}
	return pod
}

// drawStorage gives a claim, its PV or both. The claim may ask for more than the PV has.
func drawStorage(t *rapid.T, name string) fx.Fixture {
	class, size := pick(t, classes...), pick(t, "10Gi", "20Gi", "40Gi")
	disk := fx.Disk(name).WithClass(class).WithSize(size)
	switch pick(t, "csi", "csi", "in-tree", "nfs") {
	case "in-tree":
		disk.InTree()
	case "nfs":
		disk.NFS()
	}
	switch pick(t, "both", "new claim", "bound claim", "volume") {
	case "new claim":
		return fx.Claim(name).WithClass(class).WithSize(size)
	case "bound claim":
		return disk.OnlyClaim()
	case "volume":
		return disk.OnlyVolume()
	default:
		return disk
	}
}

func drawLimit(t *rapid.T) fx.Fixture {
	return fx.Limit(pick(t, "l0", "l1")).With(func(s *v1alpha1.VolumeLimitSpec) {
		s.NodeSelector = pick(t, nil, fx.Selector(fx.Labels{fx.HostKey: "n0"}))
		s.Parameters = pick(t, nil, map[string]v1alpha1.ParameterValues{"type": {"ssd"}})
		s.MaxVolumes = pick(t, nil, new(int32(3)), new(int32(2)), new(int32(0)))
		s.ReservedVolumes = pick[int32](t, 0, 1)
		s.MaxBytes = pick(t, nil, fx.Quantity("50Gi"))
		s.ReservedBytes = fx.Quantity(pick(t, "0", "10Gi"))
	})
}

func drawClass(t *rapid.T, name string) fx.Fixture {
	return fx.Class(name).WithNodeResources(pick(t, slices.Sorted(maps.Keys(prices))...)).WithParameters(fx.Labels{"type": pick(t, "ssd", "hdd")})
}

// loop stands for a scheduling loop: it stamps a node anew whenever its pods change, and only then.
type loop struct {
	cluster.Static
	tracker     *limits.Tracker
	generations map[string]int64
}

func newLoop(objects ...fx.Fixture) *loop {
	view := fx.View(objects...)
	return &loop{view, limits.NewTracker(view.View), map[string]int64{}}
}

func (l *loop) read(node string) (*limits.Usage, limits.Drivers) {
	return l.tracker.Read(node, l.generations[node], slices.Values(l.PodsOn(node)))
}

func (l *loop) usage(node string) *limits.Usage {
	usage, _ := l.read(node)
	return usage
}

func (l *loop) evict(name string) {
	if old := l.Pods.Get(cluster.Key(fx.DefaultNamespace, name)); old != nil {
		l.generations[old.Spec.NodeName]++
		l.Remove(old)
	}
}

func (l *loop) bind(pod *v1.Pod, node string) {
	l.evict(pod.Name)
	l.generations[node]++
	pod.Spec.NodeName, pod.UID = node, types.UID(fmt.Sprint(node, "-", l.generations[node]))
	l.Put(pod)
}

// schedule binds a pod if Check allows it, which must be just when it takes the node past no limit.
func (l *loop) schedule(t *rapid.T) {
	pod, node := drawPod(t).Stored(), l.Nodes.Get(pick(t, hosts...))
	for _, vol := range pod.Spec.Volumes {
		claim := l.Claims.Get(cluster.Key(pod.Namespace, volumes.ClaimName(pod, &vol)))
		if claim != nil && claim.Spec.VolumeName != "" && l.Volumes.Get(claim.Spec.VolumeName) == nil {
			return // VolumeBinding holds a pod whose PV is gone.
		}
	}
	l.evict(pod.Name)
	need, kept := l.tracker.Refresh().Need(l.View, pod), nodeOf(l.View, node.Name, nil)
	kept.Usage, kept.Drivers = l.read(node.Name)
	limitUsage, fullness := need.CheckWithFullness(kept)
	if most := pick(t, 0.3, 0.7, 1); need.SurelyFits(kept, most) && (limitUsage != nil || fullness > most) {
		t.Fatalf("the pod surely fits within %v, but the full check gives %v and a fullness of %v", most, limitUsage, fullness)
	}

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
		l := newLoop(fx.BareNode("n0", "a"), fx.BareNode("n1", "a"), fx.Slots("n0", 4), fx.Slots("n1", 2), drawClass(t, classes[0]), drawClass(t, classes[1]), drawLimit(t))
		for _, name := range claims {
			l.Put(fx.Flatten(drawStorage(t, name))...)
		}
		event := func(draw func(*rapid.T) fx.Fixture) func(*rapid.T) {
			return func(t *rapid.T) { pick(t, l.Put, l.Put, l.Put, l.Remove)(fx.Flatten(draw(t))...) }
		}
		t.Repeat(map[string]func(*rapid.T){
			"schedule":          l.schedule,
			"schedule again":    l.schedule,
			"another scheduler": func(t *rapid.T) { l.bind(drawPod(t).Stored(), pick(t, hosts...)) },
			"a pod goes":        func(t *rapid.T) { l.evict(drawPod(t).Name) },
			"a status changes":  func(t *rapid.T) { l.generations[pick(t, hosts...)]++ },
			"driver":            func(t *rapid.T) { l.Put(fx.Slots(pick(t, hosts...), pick[int32](t, 1, 3, 6)).Stored()) },
			"claim or volume":   event(func(t *rapid.T) fx.Fixture { return drawStorage(t, pick(t, claims...)) }),
			"class":             event(func(t *rapid.T) fx.Fixture { return drawClass(t, pick(t, classes...)) }),
			"limit":             event(drawLimit),
			"attachment": event(func(t *rapid.T) fx.Fixture {
				return fx.Attachment(pick(t, claims...), pick(t, hosts...)).NamedAfterNode()
			}),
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
		change      fx.Fixture
		wantRecount bool
	}{
		"a pod with a volume":       {fx.Pod("more", "b").OnNode("n"), true},
		"a pod with none":           {fx.Pod("more").OnNode("n"), false},
		"its claim":                 {fx.Disk("a").WithSize("1Ti").OnlyClaim(), true},
		"its attachment":            {fx.Attachment("a", "n"), true},
		"another claim":             {fx.Disk("b"), false},
		"another node's attachment": {fx.Attachment("a", "m").NamedAfterNode(), false},
		"a limit":                   {fx.Limit("few").With(func(s *v1alpha1.VolumeLimitSpec) { s.ReservedVolumes = 1 }), false},
		"more than a journal holds": {fx.Times(5000, "more", func(name string) fx.Fixture { return fx.Claim(name) }), true},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(running("a"))
			l.tracker.Refresh()
			before := l.usage("n")
			l.Put(fx.Flatten(tc.change)...)
			l.generations["n"]++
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
	l := newLoop(fx.Class(fx.DefaultClass))
	for i := range disks {
		l.Put(fx.Pod(fmt.Sprint("p", i), fmt.Sprint("d", i), "shared").OnNode(fmt.Sprint("n", i%nodes)).Stored())
	}
	for round := range 40 {
		var informers, filters sync.WaitGroup
		informers.Go(func() {
			for i := range disks {
				l.Put(fx.Flatten(fx.Disk(fmt.Sprint("d", i)).WithSize(fmt.Sprint(round+1, "Gi")), fx.Disk("shared").WithSize(fmt.Sprint(i+1, "Gi")))...)
			}
		})
		informers.Go(func() {
			for i := range nodes {
				l.Put(fx.Attachment(fmt.Sprint("left", round), fmt.Sprint("n", i)).NamedAfterNode().Stored())
				l.Remove(fx.Attachment(fmt.Sprint("left", round-1), fmt.Sprint("n", i)).NamedAfterNode().Stored())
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
