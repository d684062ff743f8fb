package cli_test

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func member(name, zone, key, pool string) *fx.NodeBuilder {
	return fx.Node(name, zone).WithLabels(fx.Labels{key: pool})
}

func TestInitChoosesTheMethod(t *testing.T) {
	const eks, gke = "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"
	for name, tc := range map[string]struct {
		autoscaler fx.Fixture
		want       map[string]v1alpha1.Method
	}{
		"with Cluster Autoscaler": {clusterAutoscaler(), map[string]v1alpha1.Method{"wide-pool": "Walk", "narrow": "Pinned", "gke": "Pinned", "spot": "Karpenter"}},
		"without":                 {fx.Raw{}, map[string]v1alpha1.Method{"wide-pool": "None", "narrow": "None", "gke": "Pinned", "spot": "Karpenter"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster.Case(t)
			c.Create(tc.autoscaler,
				member("w1", "a", eks, "Wide_Pool"), member("w2", "b", eks, "Wide_Pool"), member("n1", "a", eks, "narrow"),
				member("g1", "a", gke, "gke"), member("g2", "b", gke, "gke"),
				member("k1", "a", "karpenter.sh/nodepool", "spot"), member("cp", "a", "node-role.kubernetes.io/control-plane", ""))
			var list v1alpha1.NodeGroupList
			c.Must(yaml.Unmarshal([]byte(zonewise(c, "init -o json", 0, "spec.zones of NodeGroup narrow is a guess").Stdout), &list))
			got := map[string]v1alpha1.Method{}
			for _, group := range list.Items {
				got[group.Name] = group.Spec.ScaleUp.Method
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// TestAdoption follows the manual, from a cluster that has never seen zonewise to a node on order.
func TestAdoption(t *testing.T) {
	c := cluster.Case(t)
	inPool := func(name, zone string) *fx.NodeBuilder {
		return member(name, zone, "pool", "db").WithTaint("dedicated", "db")
	}
	c.Create(fx.Class(fx.DefaultClass), fx.CostlyClass(), inPool("a1", "a"), inPool("b1", "b").WithTaint("ToBeDeletedByClusterAutoscaler", "1"), fx.CostlyDisk("data", "c"), clusterAutoscaler())
	zonewise(c, "preflight", 0, "not installed yet", "You may create all", "discovery.sources", "kubectl zonewise init")
	zonewise(c, "init --apply", 2, "install zonewise first")
	drafted := zonewise(c, "init", 0, "GUESS", "perhaps c", "key: dedicated", "method: Walk").Stdout
	if strings.Contains(drafted, "ToBeDeleted") {
		t.Errorf("a passing taint was drafted:\n%s", drafted)
	}

	c.Kubectl("apply", "-k", "manifests")
	t.Cleanup(func() {
		// A case's context has ended by now. The namespaces go with the reset.
		_, err := cluster.Kubectl(context.Background(), "delete", "--wait", "crd", "--all")
		c.Must(err)
	})
	c.Kubectl("wait", "--for=condition=Established", "crd", "--all")
	zonewise(c, "preflight", 1, "0 of 2 replicas ready", "has all that the scheduler needs")
	deployment := rig.Get[appsv1.Deployment](c, "zonewise-system/zonewise")
	deployment.Status.Replicas, deployment.Status.ReadyReplicas = 2, 2
	c.Must(cluster.Client.Status().Update(t.Context(), deployment))

	c.Kubectl("apply", "--dry-run=server", "--validate=strict", "-f", write(c, drafted))
	zonewise(c, "init --apply", 0, "nodegroup.zonewise.dev/db created")
	zonewise(c, "init --apply", 0, "nothing is left to draft")
	zonewise(c, "preflight", 0, "0 failures, 0 warnings")
	zonewise(c, "audit", 1, "(DiskWithoutNode)")

	rig.Edit(c, "db", func(g *v1alpha1.NodeGroup) {
		g.Spec.Zones, g.Spec.ScaleUp.Method = append(g.Spec.Zones, "c"), v1alpha1.MethodPinned
	})
	zonewise(c, "audit", 0)
	c.Create(fx.Pod("db", "data").Tolerating("dedicated"))
	zonewise(c, "why db", 1, "has no request for it")
	scheduler := c.Run(rig.Scheduler{ServiceAccount: true})
	c.Requested("c")
	c.Reason("db", v1alpha1.PodReasonWaitingForNode)
	live := zonewise(c, "why db", 0, "db is eligible in c", "is Open", "Its placeholder is pod")
	zonewise(c, "zones", 0, "1 node on order")
	zonewise(c, "audit -f "+write(c, c.Kubectl("get", "-A", "-o", "yaml", snapshot.DumpResources+",zonewise")), 0)
	if live.Stderr != "" {
		t.Errorf("want no warning, got %s", live.Stderr)
	}
	scheduler.Kill()

	breakTheInstall(c)
	zonewise(c, "preflight", 1,
		"may not create pods in namespace zonewise-placeholders", "ResourceQuota none has 0 of 0 pods", "ignores the pods of zonewise-placeholder",
		"--expendable-pods-priority-cutoff=5", "node d1 is in zone d, which is not in spec.zones", "StorageClass typo has a bad annotation", "before any scheduler is asked: eager")
}

func breakTheInstall(c *rig.Case) {
	c.Kubectl("delete", "rolebinding", "zonewise", "-n", v1alpha1.PlaceholderNamespace)
	c.Kubectl("create", "quota", "none", "--hard=pods=0", "-n", v1alpha1.PlaceholderNamespace)
	c.Delete(clusterAutoscaler())
	eager := fx.Class("eager")
	eager.VolumeBindingMode = nil
	c.Create(clusterAutoscaler("--allowed-scheduler-names=default-scheduler,zonewise", "--expendable-pods-priority-cutoff", "5"),
		member("d1", "d", "pool", "db"), fx.Class("typo").WithNodeResources("[{name: memory, quantity: lots}]"), eager)
}
