package cluster_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func liveOver(t *testing.T, factory informers.SharedInformerFactory) *cluster.Live {
	t.Helper()
	live, err := cluster.NewLive(zones.DefaultKeys(), func(*v1.Pod) string { return "" }, factory,
		dynamicinformer.NewDynamicSharedInformerFactory(dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()), 0))
	if err != nil {
		t.Fatal(err)
	}
	return live
}

// The scheduler's queue may hear of such a deletion first. So pods are woken again, and by then the caches must know.
func TestADeletionThatOnlyARelistShowsIsInTheJournalsWhenItIsReported(t *testing.T) {
	client, watches := fake.NewClientset(fx.BareNode("a1", "a").Stored()), make(chan *watch.FakeWatcher, 2)
	client.PrependWatchReactor("nodes", func(k8stesting.Action) (bool, watch.Interface, error) {
		silent := watch.NewFakeWithChanSize(1, false)
		watches <- silent
		return true, silent, nil
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	live := liveOver(t, factory)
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

func TestOnlyOnEachReportsTheObjectsThatExist(t *testing.T) {
	client := fake.NewClientset(fx.BareNode("old", "a").Stored())
	events := watch.NewFakeWithChanSize(1, false)
	client.PrependWatchReactor("nodes", k8stesting.DefaultWatchReactor(events, nil))
	factory := informers.NewSharedInformerFactory(client, 0)
	live := liveOver(t, factory)
	report := func(to chan string) cluster.Changed { return func(_, after metav1.Object) { to <- after.GetName() } }
	early, late, each := make(chan string, 2), make(chan string, 2), make(chan string, 2)
	live.OnChange(cluster.Node, report(early))
	factory.Start(t.Context().Done())
	<-early

	live.OnChange(cluster.Node, report(late))
	if err := live.OnEach(cluster.Node, report(each)); err != nil {
		t.Fatal(err)
	}
	events.Add(fx.BareNode("new", "a").Stored())
	if got, want := []string{<-early, <-late, <-each, <-each}, []string{"new", "new", "old", "new"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
