package upstream

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/cluster"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

func TestEveryChangeOfAnAssumptionIsReported(t *testing.T) {
	metrics.Register()
	seeded.Check(t, func(t *rapid.T) (changed bool) {
		logger, sched := klog.FromContext(t.Context()), &kube.Scheduler{Cache: cache.New(t.Context(), nil, false, false)}
		nodes := []string{"n0", "n1"}
		for _, name := range nodes {
			sched.Cache.AddNode(logger, fx.BareNode(name, "a").Stored())
		}
		var pods []*v1.Pod
		own, embedded := fx.View(), fx.View()
		for i := range 3 {
			pods = append(pods, fx.Pod(fmt.Sprint("p", i)).Stored())
			own.Put(pods[i])
			embedded.Put(pods[i])
		}
		ReportAssumptions(sched, own.View)
		index, snapshot := &SnapshotIndex{}, cache.NewEmptySnapshot()
		sources := []struct {
			name    string
			nodeOf  cluster.Assumed
			journal *cluster.Journal
		}{
			{"the cache", AssumedInCache(sched), own.NewJournal(cluster.Assumption)},
			{"the snapshot", index.NodeOf, embedded.NewJournal(cluster.Assumption)},
		}
		for _, source := range sources {
			source.journal.Drain()
		}

		want := map[string]string{}
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			pod := rapid.SampledFrom(pods).Draw(t, "pod").DeepCopy()
			change := sched.Cache.AssumePod
			if pod.Spec.NodeName = want[pod.Name]; pod.Spec.NodeName == "" {
				pod.Spec.NodeName = rapid.SampledFrom(nodes).Draw(t, "node")
				want[pod.Name] = pod.Spec.NodeName
			} else {
				delete(want, pod.Name)
				if change, changed = sched.Cache.ForgetPod, true; rapid.Bool().Draw(t, "is removed") {
					change = sched.Cache.RemoveAssumedPod
				}
			}
			if err := change(logger, pod); err != nil {
				t.Fatal(err)
			}
			if err := sched.Cache.UpdateSnapshot(logger, snapshot); err != nil {
				t.Fatal(err)
			}
			infos, _ := snapshot.NodeInfos().List()
			index.Update(infos, embedded.View)
			for _, source := range sources {
				changes, _ := source.journal.Drain()
				isReported := slices.ContainsFunc(changes, func(c cluster.Change) bool { return c.Object.GetName() == pod.Name })
				if got := source.nodeOf(pod); got != want[pod.Name] || !isReported {
					t.Fatalf("%s has pod %s on %q, want %q; reported: %t", source.name, pod.Name, got, want[pod.Name], isReported)
				}
			}
		}
		return changed
	})
}
