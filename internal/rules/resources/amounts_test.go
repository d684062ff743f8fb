package resources_test

import (
	"fmt"
	"maps"
	"math/big"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

func TestValueAndBack(t *testing.T) {
	for text, tc := range map[string]struct {
		name     v1.ResourceName
		want     int64
		wantText string
	}{
		"1.5":   {v1.ResourceCPU, 1500, "1500m"},
		"100u":  {v1.ResourceCPU, 1, "1m"},
		"1e16":  {v1.ResourceCPU, resources.Unlimited, "4611686018427387903m"},
		"1.5Gi": {v1.ResourceMemory, 3 << 29, "1536Mi"},
		"128M":  {v1.ResourceMemory, 128e6, "128M"},
		"1e30":  {v1.ResourceMemory, resources.Unlimited, "4611686018427387903"},
	} {
		t.Run(text, func(t *testing.T) {
			got := resources.Value(tc.name, resource.MustParse(text))
			if back := resources.Quantity(tc.name, got).String(); got != tc.want || back != tc.wantText {
				t.Errorf("got %d, written %s; want %d, written %s", got, back, tc.want, tc.wantText)
			}
		})
	}
}

func TestArithmeticStopsAtUnlimited(t *testing.T) {
	// Left to itself, rapid draws mostly small numbers.
	amount := rapid.OneOf(rapid.Int64Range(0, resources.Unlimited), rapid.Int64Range(resources.Unlimited/2, resources.Unlimited))
	seeded.Check(t, func(t *rapid.T) bool {
		a, b := amount.Draw(t, "a"), amount.Draw(t, "b")
		capped := func(exact *big.Int) int64 {
			if exact.Cmp(big.NewInt(resources.Unlimited)) > 0 {
				return resources.Unlimited
			}
			return exact.Int64()
		}
		sum, product := capped(new(big.Int).Add(big.NewInt(a), big.NewInt(b))), capped(new(big.Int).Mul(big.NewInt(a), big.NewInt(b)))
		if resources.Sum(a, b) != sum || resources.Times(a, b) != product {
			t.Fatalf("sum, product = %d, %d, want %d, %d", resources.Sum(a, b), resources.Times(a, b), sum, product)
		}
		return product == resources.Unlimited
	})
}

func drawRequests(t *rapid.T) v1.ResourceList {
	return rapid.SampledFrom([]v1.ResourceList{
		nil, {}, {v1.ResourceCPU: resource.MustParse("1")}, {v1.ResourceCPU: resource.MustParse("1000m")}, {v1.ResourceCPU: resource.MustParse("2")},
		{v1.ResourceCPU: resource.MustParse("1"), v1.ResourceMemory: resource.MustParse("1Gi")},
	}).Draw(t, "requests")
}

// drawContainers gives containers, and statuses for most of them that mostly agree with the spec.
func drawContainers(t *rapid.T, prefix string) (containers []v1.Container, statuses []v1.ContainerStatus) {
	for i := range rapid.IntRange(0, 2).Draw(t, "containers") {
		c := v1.Container{Name: fmt.Sprint(prefix, i), Resources: v1.ResourceRequirements{Requests: drawRequests(t)}}
		if prefix == "init" && rapid.Bool().Draw(t, "sidecar") {
			c.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
		}
		status := v1.ContainerStatus{Name: c.Name, AllocatedResources: c.Resources.Requests, Resources: &c.Resources}
		switch rapid.SampledFrom([]string{"same", "absent", "allocated", "actuated", "not started"}).Draw(t, "status") {
		case "absent":
			status.Name = "another"
		case "allocated":
			status.AllocatedResources = drawRequests(t)
		case "actuated":
			status.Resources = &v1.ResourceRequirements{Requests: drawRequests(t)}
		case "not started":
			status.Resources = nil
		}
		containers, statuses = append(containers, c), append([]v1.ContainerStatus{status}, statuses...)
	}
	return containers, statuses
}

func TestARunningPodRequestsWhatTheSchedulerCounts(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		pod := &v1.Pod{Spec: v1.PodSpec{NodeName: "n", Overhead: drawRequests(t)}}
		pod.Spec.Containers, pod.Status.ContainerStatuses = drawContainers(t, "app")
		pod.Spec.InitContainers, pod.Status.InitContainerStatuses = drawContainers(t, "init")
		if requests := drawRequests(t); len(requests) > 0 && rapid.Bool().Draw(t, "has pod-level requests") {
			pod.Spec.Resources = &v1.ResourceRequirements{Requests: requests}
		}
		if reason := rapid.SampledFrom([]string{"", v1.PodReasonDeferred, v1.PodReasonInfeasible}).Draw(t, "resize"); reason != "" {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodResizePending, Reason: reason}}
		}
		count := func(useStatus bool) resources.Amounts {
			return resources.FromList(helpers.PodRequests(pod, helpers.PodResourcesOptions{UseStatusResources: useStatus}))
		}
		got, want := resources.OfPod(pod), count(true)
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		return !maps.Equal(want, count(false))
	})
}
