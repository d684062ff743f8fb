package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// quotas looks for ResourceQuotas and LimitRanges that would reject placeholder pods or change their requests.
func (c *checker) quotas(ctx context.Context) error {
	const namespace = v1alpha1.PlaceholderNamespace
	if c.scheduler != nil && len(c.View.Namespaces.List()) > 0 && c.View.Namespaces.Get(namespace) == nil {
		c.record(Fail, fmt.Sprintf("Namespace %s does not exist.", namespace), cureReinstall)
	}
	quotas, err := c.client.CoreV1().ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range quotas.Items {
		c.checkQuota(&quotas.Items[i])
	}
	ranges, err := c.client.CoreV1().LimitRanges(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range ranges.Items {
		name := ranges.Items[i].Name
		c.record(Warn, fmt.Sprintf("LimitRange %s may refuse a placeholder, which can be as large as a node, or change its size.", name),
			fmt.Sprintf("kubectl -n %s delete limitrange %s", namespace, name))
	}
	c.passIfNoResult(fmt.Sprintf("No quota or LimitRange in %s holds placeholders back.", namespace))
	return nil
}

func (c *checker) checkQuota(quota *v1.ResourceQuota) {
	cure := fmt.Sprintf("Placeholders never run, and zonewise caps them itself: kubectl -n %s delete quota %s", quota.Namespace, quota.Name)
	// A quota with a scope may not cover placeholders at all.
	blocked := Fail
	if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
		blocked = Warn
	}
	var capped []string
	for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
		hard, used := quota.Spec.Hard[name], quota.Status.Used[name]
		switch {
		case name == v1.ResourceLimitsCPU, name == v1.ResourceLimitsMemory:
			c.record(blocked, fmt.Sprintf("ResourceQuota %s demands %s, which placeholders do not state.", quota.Name, name), cure)
			return
		case !slices.Contains([]v1.ResourceName{v1.ResourcePods, "count/pods", v1.ResourceCPU, v1.ResourceMemory, v1.ResourceRequestsCPU, v1.ResourceRequestsMemory}, name):
		case used.Cmp(hard) >= 0:
			c.record(blocked, fmt.Sprintf("ResourceQuota %s has %s of %s %s in use, so no placeholder can be created.", quota.Name, &used, &hard, name), cure)
			return
		default:
			capped = append(capped, fmt.Sprintf("%s=%s", name, &hard))
		}
	}
	if len(capped) > 0 {
		c.record(Warn, fmt.Sprintf("ResourceQuota %s caps the nodes on order at %s.", quota.Name, strings.Join(capped, ", ")), cure)
	}
}
