package install_test

import (
	"os"
	"path/filepath"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim/aws"
)

// examples holds, for each file of manifests/examples, a check of what its comment says.
var examples = map[string]func(c *rig.Case, path string){
	"namespace-assist.yaml":            assistExample,
	"nodegroup-aws-launch.yaml":        awsLaunchExample,
	"nodegroup-karpenter.yaml":         ordersNothingExample,
	"nodegroup-none.yaml":              ordersNothingExample,
	"nodegroup-pinned.yaml":            pinnedExample,
	"nodegroup-walk.yaml":              walkExample,
	"replica-claims.yaml":              replicaClaimsExample,
	"scheduler-config.yaml":            configExample,
	"spread-statefulset.yaml":          spreadExample,
	"storageclass-node-resources.yaml": nodeResourcesExample,
	"volumelimit.yaml":                 volumeLimitExample,
	"zone-outage.yaml":                 outageExample,
}

func TestExamples(t *testing.T) {
	paths, err := filepath.Glob(cluster.Path("manifests/examples/*"))
	if err != nil || len(paths) != len(examples) {
		t.Fatalf("found %d examples for %d checks (%v)", len(paths), len(examples), err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			check, found := examples[filepath.Base(path)]
			if !found {
				t.Fatal("this example has no check")
			}
			c := cluster.Case(t)
			c.Create(fx.Class(fx.DefaultClass), fx.CostlyClass())
			check(c, path)
		})
	}
}

// apply applies an example, and starts the scheduler as it is shipped.
func apply(c *rig.Case, path string, env ...string) {
	c.Helper()
	c.Kubectl("apply", "-f", path)
	c.Run(rig.Scheduler{ServiceAccount: true, Env: env})
}

// strand makes the pod db, whose disk is in a zone with no node.
func strand(c *rig.Case) {
	c.Helper()
	c.Create(fx.Disk("data", zoneC), fx.Pod("db", "data").Tolerating("dedicated"))
}

func pinnedExample(c *rig.Case, path string) {
	c.Create(fx.Node("a1", zoneA).WithLabels(fx.Labels{"pool": "db"}).WithTaint("dedicated", "db"))
	c.Create(fx.CostlyDisk("data", zoneC), fx.Pod("db", "data").Tolerating("dedicated"))
	apply(c, path)
	c.Requested(zoneC)
	c.Eventually(rig.Equal("the scale-down mark", "true", func() (string, error) {
		return rig.Get[v1.Node](c, "a1").Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"], nil
	}))
}

func walkExample(c *rig.Case, path string) {
	general := fx.Labels{"pool": "general"}
	c.Create(fx.Node("a1", zoneA).WithLabels(general), fx.Node("b1", zoneB).WithLabels(general))
	strand(c)
	apply(c, path)
	c.Requested("")
	c.Create(fx.Node("c1", zoneC).WithLabels(general))
	c.Bound("db", "c1")
}

func awsLaunchExample(c *rig.Case, path string) {
	cloud := aws.Start(nil)
	c.Cleanup(cloud.Close)
	cloud.SetGroup(aws.Group{Name: "general-asg", Zones: []string{zoneA, zoneB, zoneC}, MaxSize: 30})
	strand(c)
	apply(c, path, cloud.Env()...)
	c.Stays(rig.Equal("zones of the instances", []string{zoneC}, func() ([]string, error) {
		var zones []string
		for _, instance := range cloud.Instances() {
			zones = append(zones, instance.Zone)
		}
		return zones, nil
	}))
	c.Requested()
}

func ordersNothingExample(c *rig.Case, path string) {
	strand(c)
	apply(c, path)
	c.Needs("db", zoneC)
	c.Requested()
	c.Reason("db", v1.PodReasonUnschedulable)
}

func assistExample(c *rig.Case, path string) {
	c.Create(fx.Group("general", zoneA, zoneC).WithMethod(v1alpha1.MethodWalk), fx.Node("a1", zoneA))
	apply(c, path)
	c.Run(rig.Scheduler{Stock: true})
	pod := fx.Pod("db", "data").InNamespace("legacy").ScheduledBy(v1.DefaultSchedulerName)
	c.Create(fx.Disk("data", zoneC).InNamespace("legacy"), pod)
	c.Held("legacy/db")
	c.Requested()
	c.Create(fx.Raw{&v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "declined", Namespace: pod.Namespace},
		InvolvedObject: v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         v1.EventSource{Component: "cluster-autoscaler"},
		Type:           v1.EventTypeNormal, Reason: "NotTriggerScaleUp", Message: "pod didn't trigger scale-up",
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}})
	c.Requested("")
}

// provisioned holds when the claims' disks are being created for just these nodes. No driver runs to finish that.
func provisioned(c *rig.Case, want map[string]int) rig.Condition {
	return rig.Equal("new disks per node", want, func() (map[string]int, error) {
		var claims v1.PersistentVolumeClaimList
		err := cluster.Client.List(c.Context(), &claims)
		got := map[string]int{}
		for i := range claims.Items {
			if node := claims.Items[i].Annotations[storagehelpers.AnnSelectedNode]; node != "" {
				got[node]++
			}
		}
		return got, err
	})
}

func spreadExample(c *rig.Case, path string) {
	c.Create(fx.Node("a1", zoneA))
	apply(c, path)
	c.Requested(zoneB, zoneC)
	c.Eventually(provisioned(c, map[string]int{"a1": 1}))
	c.Create(fx.Node("b1", zoneB), fx.Node("c1", zoneC))
	c.Eventually(provisioned(c, map[string]int{"a1": 1, "b1": 1, "c1": 1}))
}

func replicaClaimsExample(c *rig.Case, path string) {
	c.Create(fx.Node("a1", zoneA), fx.Group("workers", zoneA, zoneB), fx.Disk("data-broker-0", zoneA).WithLabels(fx.App("broker")))
	apply(c, path)
	c.Needs("broker-1", zoneB)
	c.Create(fx.Node("b1", zoneB))
	c.Eventually(provisioned(c, map[string]int{"b1": 1}))
}

func outageExample(c *rig.Case, path string) {
	c.Create(fx.Node("a1", zoneA), fx.Node("b1", zoneB))
	apply(c, path)
	c.Placed(map[string]int{zoneA: 2, zoneB: 2}, "web-0", "web-1", "web-2", "web-3")
	c.Requested()
	c.Eventually(rig.Equal("unavailable zones", zoneC, func() (string, error) {
		return rig.Get[v1alpha1.NodeGroup](c, "workers").Status.UnavailableZones, nil
	}))
}

func nodeResourcesExample(c *rig.Case, path string) {
	apply(c, path)
	c.Create(fx.Node("a1", zoneA).WithSlots(3).WithResource(v1.ResourceMemory, "1Gi"))
	c.Create(fx.Disk("first", zoneA).WithClass("heavy"), fx.Pod("first", "first"))
	c.Bound("first", "a1")
	c.Create(fx.Disk("second", zoneA).WithClass("heavy"), fx.Pod("second", "second"))
	c.Told("second", "2 slots")
	// 1Gi, less 64Mi for the first pod and 256Mi for its volume, leaves 704Mi.
	c.Create(fx.Pod("over").WithRequest(v1.ResourceMemory, "705Mi"))
	c.Held("over")
	c.Create(fx.Pod("exact").WithRequest(v1.ResourceMemory, "704Mi"))
	c.Bound("exact", "a1")
}

func volumeLimitExample(c *rig.Case, path string) {
	c.Create(fx.Class("io2").WithParameters(map[string]string{"type": "io2"}),
		fx.Node("small", zoneA).WithLabels(fx.Labels{v1.LabelInstanceTypeStable: "t3.large"}))
	apply(c, path)
	c.Create(fx.Disk("full", zoneA).WithClass("io2").WithSize("1Ti"), fx.Pod("full", "full"))
	c.Bound("full", "small")
	c.Create(fx.Disk("more", zoneA).WithClass("io2"), fx.Pod("more", "more"), fx.Disk("other", zoneA), fx.Pod("other", "other"))
	c.Bound("other", "small")
	c.Held("more")
	c.Create(fx.Node("large", zoneA))
	c.Bound("more", "large")
}

func configExample(c *rig.Case, path string) {
	config, err := os.ReadFile(path)
	c.Must(err)
	c.Create(fx.Node("empty", zoneA), fx.Node("full", zoneA),
		fx.Pod("load").WithRequest(v1.ResourceCPU, "6").WithRequest(v1.ResourceMemory, "24Gi").OnNode("full"),
		fx.Pod("spread"), fx.Pod("packed").ScheduledBy("zonewise-packed"))
	c.Run(rig.Scheduler{ServiceAccount: true, Config: string(config)})
	c.Bound("spread", "empty")
	c.Bound("packed", "full")
}
