package install_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

const deployment = v1alpha1.SystemNamespace + "/zonewise"

func TestNamespacesAdmitTheSchedulerAndNoUnhardenedPod(t *testing.T) {
	c := cluster.Case(t)
	template := rig.Get[appsv1.Deployment](c, deployment).Spec.Template
	own := &v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	own.Name, own.Namespace = "zonewise-0", v1alpha1.SystemNamespace
	c.Must(cluster.Client.Create(t.Context(), own, client.DryRunAll))

	for _, namespace := range []string{v1alpha1.SystemNamespace, v1alpha1.PlaceholderNamespace} {
		err := cluster.Client.Create(t.Context(), fx.Pod("plain").InNamespace(namespace).Pod, client.DryRunAll)
		if err == nil || !strings.Contains(err.Error(), `violates PodSecurity "restricted`) {
			t.Errorf("a plain pod in %s: got %v, want a Pod Security violation", namespace, err)
		}
	}
	budget := rig.Get[policyv1.PodDisruptionBudget](c, deployment)
	if diff := cmp.Diff(own.Labels, budget.Spec.Selector.MatchLabels); diff != "" {
		t.Errorf("the PodDisruptionBudget's selector (-pod +budget):\n%s", diff)
	}
}

// That the roles are enough is shown by every test that runs the scheduler with its ServiceAccount.
func TestRolesGrantNoMore(t *testing.T) {
	type access = authorizationv1.ResourceAttributes
	const coordination = "coordination.k8s.io"
	tests := map[string]struct {
		access      access
		wantAllowed bool
	}{
		"its own lease":           {access{Verb: "update", Group: coordination, Resource: "leases", Namespace: v1alpha1.SystemNamespace, Name: "zonewise"}, true},
		"the stock lease":         {access{Verb: "update", Group: coordination, Resource: "leases", Namespace: "kube-system", Name: "kube-scheduler"}, false},
		"a placeholder":           {access{Verb: "create", Resource: "pods", Namespace: v1alpha1.PlaceholderNamespace}, true},
		"any other pod":           {access{Verb: "create", Resource: "pods", Namespace: "default"}, false},
		"a pod's spec":            {access{Verb: "patch", Resource: "pods", Namespace: "default"}, false},
		"secrets":                 {access{Verb: "get", Resource: "secrets", Namespace: v1alpha1.SystemNamespace}, false},
		"deleting a node":         {access{Verb: "delete", Resource: "nodes"}, false},
		"deleting a volume":       {access{Verb: "delete", Resource: "persistentvolumes"}, false},
		"a NodeGroup's status":    {access{Verb: "update", Group: "zonewise.dev", Resource: "nodegroups", Subresource: "status"}, true},
		"a NodeGroup's spec":      {access{Verb: "update", Group: "zonewise.dev", Resource: "nodegroups"}, false},
		"a source of discoveries": {access{Verb: "list", Group: "karpenter.sh", Resource: "nodepools"}, false},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:zonewise-system:zonewise", ResourceAttributes: &test.access,
			}}
			if err := cluster.Client.Create(t.Context(), review); err != nil {
				t.Fatal(err)
			}
			if review.Status.Allowed != test.wantAllowed {
				t.Errorf("allowed: got %t, want %t", review.Status.Allowed, test.wantAllowed)
			}
		})
	}
}

func TestDeploymentRunsAndAnswersItsProbes(t *testing.T) {
	c := cluster.Case(t)
	container := rig.Get[appsv1.Deployment](c, deployment).Spec.Template.Spec.Containers[0]
	// Both the leader and the standby must be ready, or a rollout would never end.
	for range 2 {
		replica := c.Run(rig.Scheduler{ServiceAccount: true, LeaderElect: true, Serve: true, Args: container.Args, Env: []string{"POD_NAMESPACE=" + v1alpha1.SystemNamespace}})
		for _, probe := range []*v1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
			c.Eventually(func() error {
				_, err := replica.Get(t.Context(), probe.HTTPGet.Path)
				return err
			})
		}
	}
	c.Create(fx.Node("a1", zoneA), fx.Pod("app"))
	c.Bound("app", "a1")
}

func TestGCEPresetsHoldPods(t *testing.T) {
	const driver = "pd.csi.storage.gke.io"
	c := cluster.Case(t)
	c.Kubectl("apply", "-f", "manifests/presets")
	c.Create(fx.Class("balanced").WithDriver(driver).WithParameters(map[string]string{"type": "pd-balanced"}))
	for _, machine := range []string{"e2-medium", "n4-standard-8"} {
		c.Create(gceNode(machine, driver))
	}
	c.Create(fx.Disk("large", zoneA).WithDriver(driver).WithClass("balanced").WithSize("3Ti"), fx.Pod("large", "large"))
	c.Create(fx.Disk("small", zoneA).WithDriver(driver).WithClass("balanced").WithSize("2Ti"), fx.Pod("small", "small"))
	c.Run(rig.Scheduler{ServiceAccount: true})
	c.Bound("small", "e2-medium")
	c.Held("large")
	c.Create(gceNode("n2-standard-8", driver))
	c.Bound("large", "n2-standard-8")
}

func gceNode(machine, driver string) fx.Fixture {
	family, _, _ := strings.Cut(machine, "-")
	return fx.Node(machine, zoneA).WithDriver(driver, 127).
		WithLabels(fx.Labels{v1.LabelInstanceTypeStable: machine, "cloud.google.com/machine-family": family})
}
