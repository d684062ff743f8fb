// Package embedding_test builds the modules in examples/embedding as a user would, and runs them on a real API server.
package embedding_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { os.Exit(rig.Main(m, &cluster, rig.Options{Install: rig.Manifests})) }

// example is one of the modules, built.
type example struct {
	rig.Scheduler
	// profile is the name that its pods give as schedulerName.
	profile string
}

// built has the examples by their folders' names.
var built = map[string]example{}

func build(t *testing.T, name string) example {
	if e, done := built[name]; done {
		return e
	}
	dir, program := cluster.Path("examples/embedding/"+name), filepath.Join(cluster.Dir, "example-"+name)
	// The Makefile's flags come through the environment, so that Kubernetes is not compiled again.
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-C", dir, "-ldflags=-s -w", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", dir, err, out)
	}
	config, err := os.ReadFile(filepath.Join(dir, "config.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	e := example{Scheduler: rig.Scheduler{Program: program, Config: string(config), ServiceAccount: true}, profile: v1alpha1.SchedulerName}
	if name == "plugins" {
		e.profile, e.ServiceAccount = "my-scheduler", false
		if e.Kubeconfig, err = stockCredentials(t.Context(), filepath.Join(dir, "rbac.yaml")); err != nil {
			t.Fatal(err)
		}
	}
	built[name] = e
	return e
}

// stockCredentials returns a kubeconfig that has the roles of a stock scheduler, and the example's.
func stockCredentials(ctx context.Context, rbac string) (string, error) {
	const namespace, account = metav1.NamespaceSystem, "my-scheduler"
	if _, err := cluster.Kubectl(ctx, "apply", "-f", rbac); err != nil {
		return "", err
	}
	if _, err := cluster.Kubectl(ctx, "create", "serviceaccount", account, "--namespace", namespace); err != nil {
		return "", err
	}
	for _, role := range []string{"system:kube-scheduler", "system:volume-scheduler", "zonewise-plugins"} {
		if err := cluster.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: account + ":" + role},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}},
		}); err != nil {
			return "", err
		}
	}
	if err := cluster.KeepOnReset(ctx); err != nil {
		return "", err
	}
	return cluster.KubeconfigFor(ctx, namespace, account)
}

// scene is one test's cluster, with an example at work.
type scene struct {
	*rig.Case
	example
	process *rig.Process
}

func start(t *testing.T, name string, fixtures ...fx.Fixture) *scene {
	e := build(t, name)
	c := &scene{Case: cluster.Case(t), example: e}
	c.Create(append(fixtures, fx.Class(fx.DefaultClass))...)
	c.process = c.Run(e.Scheduler)
	return c
}

func (c *scene) pod(name string, claims ...string) *fx.PodBuilder {
	return fx.Pod(name, claims...).ScheduledBy(c.profile)
}

// replicas creates pods with a hard spread over zones, and returns their names.
func (c *scene) replicas(names ...string) []string {
	for _, name := range names {
		c.Create(c.pod(name).WithLabels(fx.App("web")).WithSpread(fx.HardSpread("web")))
	}
	return names
}

func inBoth(t *testing.T, test func(t *testing.T, example string)) {
	for _, name := range []string{"plugins", "scheduler"} {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}
