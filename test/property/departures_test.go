package property

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/affinity"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

func podsOf(departures []cluster.Departure) (pods []*v1.Pod) {
	for _, d := range departures {
		pods = append(pods, d.Pod)
	}
	return pods
}

// Each pod has a claim of its own name, so a list by name can stand for the log.
func TestDeparturesAgreeWithAList(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		view, now, left := fx.View(), fx.Now, map[string]cluster.Departure{}
		view.Now = func() time.Time { return now }
		for range upTo(t, "steps", 1, 40) {
			name := fmt.Sprint("p", upTo(t, "pod", 0, 3))
			switch old := view.Pods.Get(cluster.Key(fx.DefaultNamespace, name)); {
			case oneIn(t, 5, "time passes"):
				now = now.Add(cluster.DeparturesLast / 2)
				maps.DeleteFunc(left, func(_ string, d cluster.Departure) bool { return now.Sub(d.At) >= cluster.DeparturesLast })
			case old == nil:
				pod := fx.Pod(name, name).OnNode(pick(t, "node", "n0", "n1")).WithLabels(drawLabels(t)).ControlledBy("StatefulSet", pick(t, "set", apps...))
				view.Put(pod.WithAntiAffinityTerms(drawPodTerms(t, fx.HostKey)...).Stored())
				delete(left, name)
			case oneIn(t, 3, "terminates"):
				view.Put((&fx.PodBuilder{Pod: old.DeepCopy()}).Terminating().Pod)
			default:
				view.Remove(old)
				left[name] = cluster.Departure{Pod: old, At: now}
			}
			checkDepartures(t, view.View, podsOf(slices.Collect(maps.Values(left))))
			reached = reached || len(left) > 1
		}
		return reached
	})
}

func checkDepartures(t *rapid.T, view *cluster.View, left []*v1.Pod) {
	d, controller := view.Departures(), cluster.ControllerOf(fx.Pod("p").ControlledBy("StatefulSet", apps[0]).Stored())
	if d.IsEmpty != (len(left) == 0) {
		t.Fatalf("IsEmpty is %t with %d departures", d.IsEmpty, len(left))
	}
	finds(t, "From", podsOf(d.From("n0")), left, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "n0" })
	finds(t, "Mounting", podsOf(d.Mounting(fx.DefaultNamespace, "p0")), left, func(pod *v1.Pod) bool { return pod.Name == "p0" })
	finds(t, "Of", podsOf(d.Of(fx.DefaultNamespace, controller)), left, func(pod *v1.Pod) bool { return cluster.ControllerOf(pod) == controller })

	leaving := append(where(view.Pods.List(), func(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil }), left...)
	selector, target := parse(t, drawSelector(t)), fx.Pod("target").WithLabels(drawLabels(t)).Stored()
	finds(t, "LeavingMatching", podsOf(view.LeavingMatching(fx.DefaultNamespace, selector)), leaving, func(pod *v1.Pod) bool {
		return selector.Matches(labels.Set(pod.Labels))
	})
	repels := func(pod *v1.Pod) bool {
		return slices.ContainsFunc(cluster.AntiAffinityOf(pod), func(term v1.PodAffinityTerm) bool {
			return parse(t, term.LabelSelector).Matches(labels.Set(target.Labels))
		})
	}
	found := sets.New[*v1.Pod]()
	for l := range cluster.PodLabelsOf(target) {
		found.Insert(podsOf(view.LeavingRepelling(l))...)
	}
	finds(t, "LeavingRepelling", where(found.UnsortedList(), repels), leaving, repels)
}

// A census keeps every stand-in that it has seen, so one for each pair of pods would not fit in memory.
func TestACensusMakesOneStandInForALeavingReplica(t *testing.T) {
	leaving := fx.Pod("db", "data").OperatedBy("db").WithAntiAffinity("web", fx.ZoneKey).OnNode("n0").Terminating()
	census := affinity.NewCensus(fx.View(fx.Class(fx.DefaultClass), fx.BareNode("n0", "a"), fx.Disk("data", "a"), leaving).View)
	standInFor := func(name string) *v1.Pod {
		return census.AwayFor(fx.Pod(name).WithLabels(fx.App("web")).Stored()).Refuses(labels.Set{fx.ZoneKey: "a"})
	}
	if first, second := standInFor("web-0"), standInFor("web-1"); first == nil || first != second {
		t.Errorf("the stand-ins are %p and %p, want one for both", first, second)
	}
}

// The cluster is plain numbers: each node's free cpus, and those of the one replica that has left it, if any.
func TestRoomIsHeldOnlyForAReplicaWithNoOtherNode(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		s := stage.New(fx.Class(fx.DefaultClass))
		free, held := make([]int, upTo(t, "nodes", 1, 5)), map[int]int{}
		for i := range free {
			free[i] = upTo(t, "cpus", 2, 5)
			node := fx.Node(fmt.Sprint("n", i), "a").WithResource(v1.ResourceCPU, fmt.Sprint(free[i]+2))
			// The two cpus that are not free are those of a pod that is bound, or only assumed.
			other := fx.Pod(fmt.Sprint("other-", i)).WithRequest(v1.ResourceCPU, "2").OnNode(pick(t, "bound to", node.Name, ""))
			s.Assume(other.Stored(), node.Name)
			if s.Put(node, other); oneIn(t, 4, "no replica has left") {
				continue
			}
			held[i] = upTo(t, "the replica's cpus", 2, min(free[i], 3))
			set := fx.StatefulSet(fx.Pod(fmt.Sprint("kv", i)).WithRequest(v1.ResourceCPU, fmt.Sprint(held[i])), 1)
			set.StatefulSet = set.Stored()
			s.Put(set, set.ReplicaDisk(0, "a"), set.Replica(0).OnNode(node.Name))
			s.Remove(set.Replica(0).OnNode(node.Name))
		}
		// The scheduler's snapshot may still have a pod that the view has lost.
		gone := fx.Pod("gone").WithRequest(v1.ResourceCPU, "2").OnNode(pick(t, "gone from", "n0", "n1", ""))
		s.Put(gone)
		snapshot := s.SharedLister
		s.Remove(gone)
		s.SharedLister = snapshot

		cpus := upTo(t, "the pod's cpus", 1, 3)
		pod := fx.Pod("batch").WithRequest(v1.ResourceCPU, fmt.Sprint(cpus)).Stored()
		model := simulator.NewCluster(s.View, s.Groups, s.Pools).Model(time.Now())
		p, cycle := model.Pod(pod, simulator.FullProfile()), s.Profile(v1alpha1.PluginZoneSpread).Start(pod)

		nodes := s.Nodes()
		for _, info := range rapid.Permutation(nodes).Draw(t, "order") {
			i := slices.Index(nodes, info)
			want := cpus <= free[i] && cpus+held[i] > free[i]
			for other := range free {
				want = want && (other == i || held[other]+held[i] > free[other])
			}
			simulated, scheduled := model.HoldAgainst(p, model.Node(info.Node().Name)) != nil, !cycle.Filter(info).IsSuccess()
			if reached = reached || want; simulated != want || scheduled != want {
				t.Fatalf("of the free cpus %v, %v are held. Node %d refuses %d cpus: %t in the simulator and %t in the scheduler", free, held, i, cpus, simulated, scheduled)
			}
		}
		return reached
	})
}
