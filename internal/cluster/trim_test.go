package cluster_test

import (
	"fmt"
	"maps"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"zonewise.dev/zonewise/internal/cluster"
	fx "zonewise.dev/zonewise/test/fixture"
)

func TestTrimChangesNoLabelAndNoSize(t *testing.T) {
	labels := []fx.Labels{{fx.HostKey: "n0", fx.ZoneKey: "a", "spot": ""}, {fx.HostKey: "n0", fx.ZoneKey: "a", "a": fx.ZoneKey}, {}}
	sizes := []string{"0", "1863Gi", "100Ti", "1500m", "8Ei", "100E"}
	var objects []runtime.Object
	for i, own := range labels {
		node := fx.BareNode(fmt.Sprint("n", i), "a").Stored()
		node.Labels = maps.Clone(own)
		objects = append(objects, node)
	}
	for _, size := range sizes {
		objects = append(objects, &storagev1.CSIStorageCapacity{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: size}, Capacity: new(resource.MustParse(size))})
	}
	factory := informers.NewSharedInformerFactory(fake.NewClientset(objects...), 0)
	live := liveOver(t, factory)
	if err := live.Trim(); err != nil {
		t.Fatal(err)
	}
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())

	for i, want := range labels {
		if got := live.Nodes.Get(fmt.Sprint("n", i)).Labels; !maps.Equal(got, want) {
			t.Errorf("node %d has the labels %v, want %v", i, got, want)
		}
	}
	for _, size := range sizes {
		got, want := live.Capacities.Get(cluster.Key("default", size)), resource.MustParse(size)
		if got.Capacity.Value() != want.Value() || got.MaximumVolumeSize != nil {
			t.Errorf("a pool of %s has %s, and at most %s for a volume", size, got.Capacity, got.MaximumVolumeSize)
		}
	}
}
