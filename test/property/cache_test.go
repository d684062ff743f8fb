package property

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

// drawMember gives a pod of either app, in any state, that may have a claim.
func drawMember(t *rapid.T) *fx.PodBuilder {
	app, ordinal := pick(t, "app", apps...), upTo(t, "ordinal", 0, 3)
	pod := fx.Pod(fmt.Sprint(app, "-", ordinal)).WithLabels(fx.App(pick(t, "label", app, app, app, apps[0]))).OnNode(pick(t, "node", "", "", "n0", "n1", "n2"))
	pod.WithLabels(fx.Labels{"pod-template-hash": pick(t, "revision", "1", "2")})
	if oneIn(t, 2, "has a claim") {
		pod.WithClaims(drawClaimName(t)).ControlledBy("StatefulSet", app)
	}
	if oneIn(t, 6, "terminating") {
		pod.Terminating()
	}
	return pod
}

func drawClaimName(t *rapid.T) string {
	return fmt.Sprint(pick(t, "stem", "data-web", "data-db", "spare"), "-", upTo(t, "number", 0, 3))
}

// countsOf describes all that the spread of the pod reads from the counter.
func countsOf(t *rapid.T, view *cluster.View, counter *spread.Counter, pod *v1.Pod) string {
	constraints := pod.Spec.TopologySpreadConstraints
	var counted []*spread.Constraint
	// The second way is that of the system's default constraints.
	for _, asStock := range []bool{false, true} {
		s, err := counter.Evaluate(spread.Question{
			Pod: pod, Constraints: constraints, Action: constraints[0].WhenUnsatisfiable, Volumes: volumes.Of(view, pod), Stock: asStock, OptionalKeys: asStock,
		})
		must(t, err)
		counted = append(counted, s.Constraints...)
	}
	var text string
	for _, c := range counted {
		text += fmt.Sprint(c, c.RevisionOf(pod), c.IsStock(), c.StockAllowsMore(nil), c.StockAllowsMore(zoneNames[:1]))
		for _, domain := range slices.Concat(zoneNames, []string{"n0", "n1", "n2"}) {
			text += fmt.Sprint(" ", c.Count(domain), c.Skew().Allows(domain))
		}
	}
	if w := replicas.WorkloadOf(view, pod); w != nil {
		if disks := counter.Disks(spread.DiskQuestion{Pod: pod, Workload: w, Offered: zoneNames}); disks != nil {
			text += disks.String()
		}
	}
	return text
}

// A Move must reach every tally in which the pod counts. A tally that is made after the moves reads them all.
func TestCountsThatFollowMovesEqualThoseMadeAfterThem(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		s := stage.New(fx.Class(fx.DefaultClass), fx.BareNode("n0", "a"), fx.BareNode("n1", "b"), fx.BareNode("n2", "c"), fx.StatefulSet(fx.Pod("web"), 4))
		for i := range 4 {
			s.Put(fx.Claim(fmt.Sprint("data-web-", i)).WithLabels(fx.Labels{"cluster": "db"}))
		}
		// No two share a claim, since the last of them to be counted would decide where it is.
		var pods, askers []*v1.Pod
		for i := range 4 {
			pod := fx.Pod(fmt.Sprint("web-", i)).WithLabels(drawLabels(t)).OnNode(pick(t, "node", "n0", "n1", "n2"))
			if oneIn(t, 2, "has a claim") {
				pod.WithClaims(fmt.Sprint("data-web-", i))
			}
			s.Put(pod)
			pods = append(pods, pod.Stored())
		}
		for range upTo(t, "askers", 1, 4) {
			asker := fx.StatefulSet(fx.Pod("web"), 4).Replica(0)
			asker.Spec.TopologySpreadConstraints = drawConstraints(t, v1.DoNotSchedule, fx.ZoneKey, fx.HostKey)
			if oneIn(t, 3, "counts claims") {
				asker.WithAnnotation(v1alpha1.AnnotationReplicaClaims, "cluster=db")
			}
			askers = append(askers, asker.Stored())
		}
		describe := func(counter *spread.Counter) (all []string) {
			for _, asker := range askers {
				all = append(all, countsOf(t, s.View, counter, asker))
			}
			return all
		}
		early, late := spread.NewCounter(s.View), spread.NewCounter(s.View)
		before := describe(early)
		for range upTo(t, "moves", 1, 6) {
			pod, node := pick(t, "moved", pods...), s.View.Nodes.Get(pick(t, "to", "n0", "n1", "n2"))
			early.Move(pod, node)
			late.Move(pod, node)
		}
		want := describe(late)
		if diff := cmp.Diff(want, describe(early)); diff != "" {
			t.Fatalf("the counts differ (-made after the moves +made before):\n%s", diff)
		}
		return !slices.Equal(before, want)
	})
}

func TestCachedCountsEqualFreshOnes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		s := stage.New(fx.Class(fx.DefaultClass), fx.BareNode("n0", "a"), fx.BareNode("n1", "b"), fx.StatefulSet(fx.Pod("web"), 3))
		cache, seen := spread.NewCache(s.View), map[string]bool{}
		for range upTo(t, "steps", 1, 30) {
			switch pod := drawMember(t); pick(t, "change", "pod", "pod", "pod", "delete", "assume", "assume", "disk", "node") {
			case "pod":
				s.Put(pod)
			case "delete":
				s.Remove(pod)
			case "assume":
				s.Assume(pod.Stored(), pick(t, "assumed on", "", "n0", "n1"))
			case "disk":
				s.Put(fx.Disk(drawClaimName(t), pick(t, "zone", zoneNames...)))
			case "node":
				s.Put(fx.BareNode("n2", pick(t, "zone", zoneNames...)))
			}
			constraint := fx.HardSpread(pick(t, "counted app", apps...))
			constraint.TopologyKey, constraint.WhenUnsatisfiable = pick(t, "key", fx.ZoneKey, fx.HostKey), pick(t, "action", v1.DoNotSchedule, v1.ScheduleAnyway)
			asker := drawMember(t).OnNode("").WithSpread(constraint).Stored()
			want := countsOf(t, s.View, spread.NewCounter(s.View), asker)
			if diff := cmp.Diff(want, countsOf(t, s.View, cache.Counter(), asker)); diff != "" {
				t.Fatalf("the cache differs (-fresh +cached):\n%s", diff)
			}
			seen[want] = true
		}
		return len(seen) > 3
	})
}

func TestStockAllowsMoreExactlyWhenItsOwnCountDoes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		s := stage.New(fx.Class(fx.DefaultClass), fx.BareNode("n0", "a"), fx.BareNode("n1", "b"), fx.BareNode("n2", "c"), fx.StatefulSet(fx.Pod("web"), 4))
		for i := range 4 {
			s.Put(fx.Disk(fmt.Sprint("data-web-", i), pick(t, "zone", "a", "b", "c")))
		}
		for range upTo(t, "pods", 0, 6) {
			s.Put(drawMember(t))
		}
		asker := fx.Pod("asker").WithSpread(fx.HardSpread("web")).OnNode(pick(t, "asker's node", "", "n0"))
		s.Put(asker)
		pod := asker.Stored()
		evaluate := func(asStock bool) *spread.Constraint {
			counted, err := spread.NewCounter(s.View).Evaluate(spread.Question{Pod: pod, Constraints: pod.Spec.TopologySpreadConstraints, Action: v1.DoNotSchedule, Stock: asStock})
			must(t, err)
			return counted.Constraints[0]
		}
		ours, stock := evaluate(false), evaluate(true)
		want := slices.ContainsFunc([]string{"a", "b", "c"}, func(zone string) bool { return stock.Skew().Allows(zone) && !ours.Skew().Allows(zone) })
		if got := ours.StockAllowsMore(nil); got != want {
			t.Fatalf("got %t, want %t: ours is %v, and stock's %v", got, want, ours, stock)
		}
		return want
	})
}

func TestAClaimThatChangesAPodsCountsWakesIt(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		s := stage.New(fx.Class(fx.DefaultClass), fx.BareNode("n0", "a"), fx.BareNode("n1", "b"), fx.StatefulSet(fx.Pod("web"), 4), fx.StatefulSet(fx.Pod("db"), 4))
		for range upTo(t, "pods", 0, 8) {
			s.Put(drawMember(t))
		}
		own := drawClaimName(t)
		asker := drawMember(t).OnNode("").WithClaims(own).WithSpread(fx.HardSpread(pick(t, "counted app", apps...)))
		if oneIn(t, 4, "annotated") {
			asker.WithAnnotation(v1alpha1.AnnotationReplicaClaims, "app=web")
		}
		s.Put(fx.Claim(own).WithLabels(fx.App("web")))
		pod, profile := asker.Stored(), s.Profile(v1alpha1.PluginZoneSpread)
		before := countsOf(t, s.View, spread.NewCounter(s.View), pod)

		disk := fx.Disk(drawClaimName(t), pick(t, "zone", zoneNames...)).WithLabels(fx.App(pick(t, "claim's label", apps...)))
		s.Put(disk)
		changed := before != countsOf(t, s.View, spread.NewCounter(s.View), pod)
		for _, object := range []runtime.Object{disk.Stored(), disk.OnlyVolume().Stored()} {
			if changed && !profile.WakesAtAddition(v1alpha1.PluginZoneSpread, pod, object) {
				t.Fatalf("the addition of %T %s changes the counts, but does not wake the pod", object, disk.Name)
			}
		}
		return changed
	})
}

func TestASiblingsDiskWakesAReplicaWhoseClaimIsNamedOtherwise(t *testing.T) {
	set, disk := fx.StatefulSet(fx.Pod("web"), 2), fx.Disk("data-web-1", "a")
	s := stage.New(fx.Class(fx.DefaultClass), fx.BareNode("n0", "a"), set, fx.Claim("restored"), disk)
	pod := fx.Pod("web-0", "restored").ControlledBy("StatefulSet", "web").WithSpread(fx.HardSpread("db")).Stored()
	if !s.Profile(v1alpha1.PluginZoneSpread).WakesAtAddition(v1alpha1.PluginZoneSpread, pod, disk.Stored()) {
		t.Error("the pod is not woken")
	}
}
