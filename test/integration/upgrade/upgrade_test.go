package upgrade_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim/aws"
)

const scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// podOf has the waiting pod of each group that has one.
var podOf = map[string]string{
	"pinned": "ordered", "spread": "web-1", "failing": "failed", "refusing": "refused", "walk": "walking", "launch": "launched", "karpenter": "limited",
}

func TestAnUpgradeLosesNothingAndBuysNothingTwice(t *testing.T) {
	c := cluster.Case(t)
	cloud := restore(c)
	before := map[string]*v1alpha1.NodeGroupStatus{}
	for name := range podOf {
		before[name] = group(c, name)
	}
	requireOneDemandPerGroup(c)
	installCRD(c, newCRD)
	c.Run(rig.Scheduler{ServiceAccount: true, Env: cloud.Env()})

	// A pod whose zone has failed is shown to the autoscaler in place of its placeholder. Every other request goes on as it was.
	c.Reason("failed", v1.PodReasonUnschedulable)
	c.Told("refused", string(v1alpha1.EventNodeNotOrdered), "two nodes", "surprise")
	c.Requested("a", "c", "k", "")
	for name, pod := range podOf {
		want, reason := requestsOf(before[name]), v1alpha1.PodReasonWaitingForNode
		if name == "failing" {
			want[before[name].Requests[0].ID] = v1alpha1.RequestAbandoned
		}
		if name == "failing" || name == "refusing" {
			reason = v1.PodReasonUnschedulable
		}
		same(c, "the requests of "+name, want, requestsOf(group(c, name)))
		c.Reason(pod, reason)
	}
	same(c, "the failure", before["failing"].Zone("d").Failures[0].Size, group(c, "failing").Zone("d").Failures[0].Size)
	same(c, "the walk", before["walk"].Zone("h").Walk, group(c, "walk").Zone("h").Walk)
	if refusals := group(c, "refusing").Refusals; len(refusals) != 1 || refusals[0].Nodes != 2 || refusals[0].Need == "" || refusals[0].Pod != "" {
		t.Errorf("got the refusals %+v, want one of two nodes, for a need in place of a pod", refusals)
	}

	// The autoscaler can see that the disk of l1's pod needs its zone. It knows nothing of the walk that f1 is a step of, or of m1's keepZones.
	c.Stays(marked(c, map[string]bool{"l1": false, "f1": true, "m1": true}))

	instance := node("j1", "launch")
	instance.Spec.ProviderID = cloud.Instances()[0].ProviderID()
	c.Create(node("a1", "pinned"), node("c1", "spread"), node("k2", "karpenter"), instance, node("g1", "walk"))
	c.Eventually(rig.Equal("the walk's next step is the only placeholder", true, func() (bool, error) {
		steps := group(c, "walk").Requests
		pods, err := cluster.Placeholders(t.Context())
		return len(steps) == 3 && len(pods) == 1 && pods[0].Labels[v1alpha1.LabelPlaceholder] == steps[2].ID && rig.Refusal(&pods[0]) != nil, err
	}))
	c.Create(node("h1", "walk"))
	for pod, node := range map[string]string{"ordered": "a1", "web-1": "c1", "limited": "k2", "launched": "j1", "walking": "h1"} {
		c.Bound(pod, node)
	}
	c.Requested()
	for name, nodes := range map[string][]string{"pinned": {"a1"}, "spread": {"c1"}, "karpenter": {"k2"}, "launch": {"j1"}, "walk": {"f1", "g1", "h1"}} {
		c.Eventually(rig.Equal("the nodes that answered the requests of "+name, nodes, func() (got []string, _ error) {
			for _, request := range group(c, name).Requests {
				got = append(got, request.Node)
			}
			return got, nil
		}))
	}
	same(c, "launches", 0, len(cloud.Calls(aws.Launch)))
}

// The old CRD lacks fields that the scheduler writes, so no request can be recorded, and no timeout either.
func TestUnderTheOldCRDPodsAreShownAndToldWhy(t *testing.T) {
	c := cluster.Case(t)
	cloud := restore(c)
	requireOneDemandPerGroup(c)
	c.Run(rig.Scheduler{ServiceAccount: true, Env: cloud.Env()})
	isShown := func(pod string) {
		t.Helper()
		c.Told(pod, string(v1alpha1.EventNodeNotOrdered), "unknown field", "kubectl apply -f manifests/crds")
		c.Reason(pod, v1.PodReasonUnschedulable)
	}
	c.Create(fx.CostlyDisk("new", "l"), fx.Pod("new", "new").WithNodeSelector(pool("idle")).WithRequest(v1.ResourceCPU, "7950m"))
	isShown("new")
	c.Requested("a", "c", "k", "")

	// A request that the old scheduler made may yet bring its node, so it hides its pod until the timeout.
	c.Reason("web-1", v1alpha1.PodReasonWaitingForNode)
	rig.Edit(c, "spread", func(g *v1alpha1.NodeGroup) { g.Spec.ScaleUp.Timeout.Duration = time.Second })
	isShown("web-1")
	c.Requested("a", "k", "")

	installCRD(c, newCRD)
	c.Reason("new", v1alpha1.PodReasonWaitingForNode)
	c.Eventually(rig.Equal("requests of the new pod's group", 1, func() (int, error) { return len(group(c, "idle").Requests), nil }))
}

func same[T any](c *rig.Case, what string, want, got T) {
	c.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func requestsOf(status *v1alpha1.NodeGroupStatus) map[string]v1alpha1.RequestState {
	states := map[string]v1alpha1.RequestState{}
	for _, request := range status.Requests {
		states[request.ID] = request.State
	}
	return states
}

// marked holds when the nodes have both of a scale-down mark's annotations, or neither.
func marked(c *rig.Case, want map[string]bool) rig.Condition {
	return func() error {
		for name, isMarked := range want {
			annotations := rig.Get[v1.Node](c, name).Annotations
			if (annotations[scaleDownDisabled] != "") != isMarked || (annotations[v1alpha1.AnnotationScaleDownMark] != "") != isMarked {
				return fmt.Errorf("node %s has the annotations %v, and whether it is marked should be %t", name, annotations, isMarked)
			}
		}
		return nil
	}
}

// requireOneDemandPerGroup fails the test if an autoscaler could ever see two pods for one group: two placeholders, or one and the pod that it stands for.
func requireOneDemandPerGroup(c *rig.Case) {
	c.Helper()
	pods, err := cluster.Kube.CoreV1().Pods(metav1.NamespaceAll).Watch(c.Context(), metav1.ListOptions{})
	c.Must(err)
	var watching sync.WaitGroup
	watching.Go(func() {
		visible := map[string]map[string]bool{}
		for event := range pods.ResultChan() {
			pod, ok := event.Object.(*v1.Pod)
			if !ok {
				continue
			}
			group := pod.Spec.NodeSelector["pool"]
			if owner := metav1.GetControllerOf(pod); owner != nil {
				group = owner.Name
			}
			if visible[group] == nil {
				visible[group] = map[string]bool{}
			}
			delete(visible[group], pod.Name)
			if refusal := rig.Refusal(pod); event.Type != watch.Deleted && refusal != nil && refusal.Reason == v1.PodReasonUnschedulable {
				visible[group][pod.Name] = true
			}
			if len(visible[group]) > 1 {
				c.Errorf("an autoscaler could add a node of %s for each of %v", group, slices.Sorted(maps.Keys(visible[group])))
			}
		}
		if c.Context().Err() == nil {
			c.Errorf("the watch of pods has ended early")
		}
	})
	c.Cleanup(watching.Wait)
}
