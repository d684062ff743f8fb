package embedding_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func TestADiskInAnEmptyZoneIsExplained(t *testing.T) {
	inBoth(t, func(t *testing.T, example string) {
		c := start(t, example, fx.Node("a1", "a"), fx.Disk("data", "b"))
		c.Create(c.pod("db", "data"))
		c.Needs("db", "b")
		c.Told("db", string(v1alpha1.EventNeedsZone), "claim data has its disk in zone b")
		c.Reason("db", v1.PodReasonUnschedulable)
		c.Create(fx.Node("b1", "b"))
		c.Bound("db", "b1")
		c.Needs("db")
	})
}

func TestASpreadWaitsForEmptyZones(t *testing.T) {
	inBoth(t, func(t *testing.T, example string) {
		// Each claim waits for a provisioner, so its pod is only assumed on its node while the next is scheduled.
		c := start(t, example, fx.Group("all", "a", "b", "c"), fx.Node("a1", "a"), fx.Claim("data"))
		c.Create(c.pod("assumed", "data").WithLabels(fx.App("web")).WithSpread(fx.HardSpread("web")))
		c.Eventually(selected(c, "data", "a1"))
		pods := c.replicas("second", "third")
		c.Needs("second", "b", "c")
		c.Held("third")
		c.Create(fx.Node("b1", "b"), fx.Node("c1", "c"))
		c.Placed(map[string]int{"b": 1, "c": 1}, pods...)
	})
}

func selected(c *scene, claim, node string) rig.Condition {
	return rig.Equal("the selected node of "+claim, node, func() (string, error) {
		return rig.Get[v1.PersistentVolumeClaim](c.Case, claim).Annotations["volume.kubernetes.io/selected-node"], nil
	})
}

func TestALimitOnBytesHoldsAPodUntilItIsRaised(t *testing.T) {
	inBoth(t, func(t *testing.T, example string) {
		c := start(t, example, fx.Limit("small").WithMaxBytes("2500Gi"), fx.Node("a1", "a"))
		for i := range 3 {
			name := fmt.Sprint("db-", i)
			if c.Create(fx.Disk(name, "a").WithSize("1Ti"), c.pod(name, name)); i < 2 {
				c.Bound(name, "a1")
			}
		}
		c.Held("db-2")
		c.Told("db-2", string(v1alpha1.EventVolumeLimit))
		c.Delete(fx.Limit("small"))
		c.Bound("db-2", "a1")
	})
}

func TestAClaimThatIsBeingProvisionedHoldsItsShareOfAPool(t *testing.T) {
	pool := fx.Raw{
		&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: fx.EBS}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}},
		&storagev1.CSIStorageCapacity{
			ObjectMeta:       metav1.ObjectMeta{Name: "a1", Namespace: metav1.NamespaceDefault},
			StorageClassName: fx.DefaultClass, Capacity: new(resource.MustParse("10Gi")), NodeTopology: &metav1.LabelSelector{},
		},
	}
	c := start(t, "plugins", pool, fx.Node("a1", "a"), fx.Claim("first").WithSize("6Gi"), fx.Claim("second").WithSize("6Gi"))
	c.Create(c.pod("first", "first"))
	c.Eventually(selected(c, "first", "a1"))
	c.Create(c.pod("second", "second"))
	c.Reason("second", v1.PodReasonUnschedulable)
	c.Stays(selected(c, "second", ""))
	rig.Edit(c.Case, "a1", func(p *storagev1.CSIStorageCapacity) { p.Capacity = new(resource.MustParse("20Gi")) })
	c.Eventually(selected(c, "second", "a1"))
}

func TestThePluginsAloneOrderNothingAndEndTheWaitAtTheTimeout(t *testing.T) {
	c := start(t, "plugins", fx.Group("all", "a", "b").WithTimeout(3*time.Second), fx.Node("a1", "a"))
	c.Placed(map[string]int{"a": 2}, c.replicas("first", "second")...)
	c.Requested()
	if status := rig.Get[v1alpha1.NodeGroup](c.Case, "all").Status; len(status.Zones) > 0 {
		t.Errorf("the group has the status %+v, want none", status)
	}
	if said := strings.Count(c.process.Output(), "these are off: ordering nodes"); said != 1 {
		t.Errorf("the log says %d times what is off, want once", said)
	}
}

func TestThePluginsAloneWorkUnderLeaderElection(t *testing.T) {
	e := build(t, "plugins")
	e.LeaderElect = true
	c := &scene{Case: cluster.Case(t), example: e}
	c.Create(fx.Node("a1", "a"))
	c.Run(e.Scheduler)
	c.Bound(c.replicas("first")[0], "a1")
}

func TestThePluginsAloneRefuseAProfileThatDefeatsThem(t *testing.T) {
	e, c := build(t, "plugins"), cluster.Case(t)
	e.Config = strings.Replace(e.Config, "- name: PodTopologySpread", "- name: ImageLocality", 1)
	process, err := cluster.StartScheduler(t.Context(), e.Scheduler)
	c.Must(err)
	defer process.Kill()
	c.Eventually(func() error {
		if _, exited := process.Exited(); !exited || !strings.Contains(process.Output(), "add PodTopologySpread to plugins.multiPoint.disabled") {
			return fmt.Errorf("the scheduler has not exited with the cure:\n%s", process.Tail(5))
		}
		return nil
	})
}

func TestTheWholeSchedulerRunsTheCallersPluginAndOrdersNodes(t *testing.T) {
	c := start(t, "scheduler", fx.Group("all", "a", "b"), fx.Node("a1", "a").WithLabels(fx.Labels{"example.com/quarantined": ""}))
	c.Create(c.pod("plain"))
	c.Told("plain", "FailedScheduling", "were quarantined")
	c.Create(fx.Node("a2", "a"))
	c.Bound("plain", "a2")
	c.replicas("first", "second")
	c.Requested("b")
}

func TestTheExamplesAndTheDocsReplaceWhatTheProjectDoes(t *testing.T) {
	replaced := func(path string) []string {
		text, err := os.ReadFile(cluster.Path(path))
		if err != nil {
			t.Fatal(err)
		}
		return regexp.MustCompile(`k8s\.io/\S+ => \S+ \S+`).FindAllString(string(text), -1)
	}
	for _, path := range []string{"examples/embedding/plugins/go.mod", "examples/embedding/scheduler/go.mod", "docs/embedding.md"} {
		if diff := cmp.Diff(replaced("go.mod"), replaced(path)); diff != "" || len(replaced(path)) == 0 {
			t.Errorf("the replace lines of %s (-go.mod +it):\n%s", path, diff)
		}
	}
}
