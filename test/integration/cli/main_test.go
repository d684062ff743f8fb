// Package cli_test runs bin/kubectl-zonewise against a real API server.
// The cluster starts with nothing of zonewise's, and TestAdoption installs it.
package cli_test

import (
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { os.Exit(rig.Main(m, &cluster, rig.Options{Install: rig.Nothing})) }

// zonewise requires the status, and the words in what was printed, however that was wrapped.
func zonewise(c *rig.Case, line string, wantStatus int, wantWords ...string) rig.Result {
	c.Helper()
	r, err := cluster.Exec(c.Context(), "kubectl-zonewise", strings.Fields(line)...)
	c.Must(err)
	if r.Status != wantStatus {
		c.Errorf("%s: want the status %d, got %+v", line, wantStatus, r)
	}
	printed := strings.Join(strings.Fields(r.Stdout+r.Stderr), " ")
	for _, words := range wantWords {
		if !strings.Contains(printed, words) {
			c.Errorf("%s: want %q in:\n%s%s", line, words, r.Stdout, r.Stderr)
		}
	}
	if testing.Verbose() {
		c.Logf("$ kubectl zonewise %s\n%s%s", line, r.Stderr, r.Stdout)
	}
	return r
}

func stock(name string, claims ...string) *fx.PodBuilder {
	return fx.Pod(name, claims...).ScheduledBy(v1.DefaultSchedulerName)
}

func clusterAutoscaler(flags ...string) fx.Fixture {
	labels := fx.App("cluster-autoscaler")
	return fx.Raw{&appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "autoscaler"},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: v1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "main", Image: "example.com/cluster-autoscaler:v1.36.1", Args: flags}}},
		}},
	}}
}
