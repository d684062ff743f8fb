// Package trust_test tries zonewise under faults, under a flood, and against a tenant who means harm.
package trust_test

import (
	"context"
	"log"
	"testing"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/soak"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = soak.StartCluster(context.Background()); err == nil {
		m.Run()
		err = cluster.Stop()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// tenantName is that of the tenant, and of its namespace.
const tenantName = "tenant"

// A tenant is a user whose only right is to create pods in one namespace.
type tenant struct {
	c   *rig.Case
	api client.Client
}

func newTenant(c *rig.Case) *tenant {
	c.Helper()
	c.Create(fx.CostlyClass(), fx.SharedDisk(metav1.NamespaceDefault), namespace(tenantName, nil))
	meta := metav1.ObjectMeta{Name: tenantName, Namespace: tenantName}
	// A reset leaves these two.
	c.Must(client.IgnoreAlreadyExists(cluster.Client.Create(c.Context(), &rbacv1.Role{
		ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"create"}}},
	})))
	c.Must(client.IgnoreAlreadyExists(cluster.Client.Create(c.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: tenantName}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: tenantName}},
	})))

	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = tenantName
	api, err := client.New(config, client.Options{Mapper: cluster.Client.RESTMapper()})
	c.Must(err)
	c.Eventually(func() error {
		return api.Create(c.Context(), fx.Pod("may").InNamespace(tenantName).Pod, client.DryRunAll)
	})
	if err := api.Create(c.Context(), fx.Pod("may-not").InNamespace(v1alpha1.PlaceholderNamespace).Pod); !apierrors.IsForbidden(err) {
		c.Fatalf("the tenant creating a pod among the placeholders: want Forbidden, got %v", err)
	}
	return &tenant{c, api}
}

func (t *tenant) create(pods ...*fx.PodBuilder) {
	t.c.Helper()
	for _, pod := range pods {
		t.c.Must(t.api.Create(t.c.Context(), pod.InNamespace(tenantName).Pod))
	}
}

// namespace builds one with the disk that its ordering pods mount.
func namespace(name string, labels fx.Labels) fx.Raw {
	return append(fx.Namespace(name, labels), fx.SharedDisk(name).Objects()...)
}

func inZone(name, zone string, claims ...string) *fx.PodBuilder {
	return fx.Pod(name, claims...).WithNodeSelector(fx.Labels{fx.ZoneKey: zone})
}

// ordering builds a pod for which zonewise orders the node, since no autoscaler counts what its disk costs.
func ordering(name, zone string) *fx.PodBuilder { return inZone(name, zone, fx.SharedClaim) }

// wholeNode builds an ordering pod that shares a node of sizedGroup with no other of its kind.
func wholeNode(name, zone string) *fx.PodBuilder {
	return ordering(name, zone).WithRequest(v1.ResourceCPU, "3")
}

func sizedGroup(name string) *fx.GroupBuilder {
	return fx.Group(name, "a", "b", "c").WithLabels(fx.Labels{"pool": name}).WithResource(v1.ResourceCPU, "4")
}

// requests holds when the NodeGroups' outstanding requests are so many for each namespace.
func requests(c *rig.Case, want map[string]int) rig.Condition {
	return rig.Equal("outstanding requests by namespace", want, func() (map[string]int, error) {
		var groups v1alpha1.NodeGroupList
		err := cluster.Client.List(c.Context(), &groups)
		got := map[string]int{}
		for _, group := range groups.Items {
			for _, request := range group.Status.Requests {
				if request.Outstanding() {
					got[request.Namespace]++
				}
			}
		}
		return got, err
	})
}
