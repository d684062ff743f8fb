package cluster_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic/dynamicinformer"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/zones"
	fx "zonewise.dev/zonewise/test/fixture"
)

// The scheduler's queue may hear of such a deletion first. So pods are woken again, and by then the caches must know.
func TestADeletionThatOnlyARelistShowsIsInTheJournalsWhenItIsReported(t *testing.T) {
	client, watches := fake.NewClientset(fx.BareNode("a1", "a").Stored()), make(chan *watch.FakeWatcher, 2)
	client.PrependWatchReactor("nodes", func(k8stesting.Action) (bool, watch.Interface, error) {
		silent := watch.NewFakeWithChanSize(1, false)
		watches <- silent
		return true, silent, nil
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	live, err := cluster.NewLive(zones.DefaultKeys(), func(*v1.Pod) string { return "" }, factory,
		dynamicinformer.NewDynamicSharedInformerFactory(dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()), 0))
	if err != nil {
		t.Fatal(err)
	}
	journal, reported := live.NewJournal(cluster.Node), make(chan []cluster.Change, 1)
	live.OnMissedDeletion(func() {
		changes, _ := journal.Drain()
		reported <- changes
	})
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	journal.Drain()

	if err := client.Tracker().Delete(v1.SchemeGroupVersion.WithResource("nodes"), "", "a1"); err != nil {
		t.Fatal(err)
	}
	(<-watches).Error(&apierrors.NewResourceExpired("too old").ErrStatus)
	if changes := <-reported; len(changes) == 0 || changes[0].Object.GetName() != "a1" || len(live.Layout().Nodes) > 0 {
		t.Errorf("the journal has %v and the layout %d nodes, want a1 to have gone", changes, len(live.Layout().Nodes))
	}
}
