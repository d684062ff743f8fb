package story

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
)

// bystanders is the namespace of the pods that only take up room.
const bystanders = "bystanders"

// expendable is a PriorityClass below the autoscaler's cutoff.
const expendable = "expendable"

func group(name string, zones ...string) sim.Group {
	return sim.Group{Name: name, Zones: zones, Labels: fx.Labels{"pool": name}, BootDelay: 200 * time.Millisecond}
}

// bystander has no controller, so the autoscaler never evicts it.
func bystander(node, cpu string) *fx.PodBuilder {
	return fx.Pod("on-"+node).InNamespace(bystanders).OnNode(node).WithRequest(v1.ResourceCPU, cpu)
}

// large builds a pod of more than half a node.
func large(name string) *fx.PodBuilder { return fx.Pod(name).WithRequest(v1.ResourceCPU, "6") }

// ordinary gives a pod to kube-scheduler, on every side.
func ordinary(pod *fx.PodBuilder) *fx.PodBuilder { return pod.ScheduledBy(v1.DefaultSchedulerName) }

// daemonSet has a pod on every node, from when the node registers.
func daemonSet(cpu string) fx.Fixture {
	pod := ordinary(fx.Pod("agent")).WithLabels(fx.App("agent")).WithRequest(v1.ResourceCPU, cpu).Tolerating("")
	return fx.Raw{&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: bystanders, Name: pod.Name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}}
}

func spreadSet(replicas int32) fx.Fixture {
	return fx.StatefulSet(fx.Pod("db").WithSpread(fx.HardSpread("db")), replicas)
}

// single is a StatefulSet whose one replica already has a disk.
func single(template *fx.PodBuilder, zone string) fx.Fixture {
	set := fx.StatefulSet(template, 1)
	return append(fx.Raw(set.ReplicaDisk(0, zone).Objects()), set.StatefulSet)
}

func tenant(n int) string { return fmt.Sprint("db", n) }

// tenants are StatefulSets of one replica each. With a zone, their disks are there already.
func tenants(first, last int, claim *fx.ClaimBuilder, zone string) []fx.Fixture {
	var disks, sets []fx.Fixture
	for n := first; n <= last; n++ {
		set := fx.StatefulSet(fx.Pod(tenant(n)), 1).WithClaims(claim)
		if sets = append(sets, set); zone != "" {
			disks = append(disks, set.ReplicaDisk(0, zone))
		}
	}
	return append(disks, sets...)
}

func prefer(node string) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 100, Preference: fx.In(fx.HostKey, node)}},
		}}
	}
}

func create(fixtures ...fx.Fixture) func(context.Context, *Stage) error {
	return func(ctx context.Context, s *Stage) error { return s.Create(ctx, fixtures...) }
}

// createRefused also waits until the scheduler has refused the pod, so that the autoscaler's next scan sees it.
func createRefused(pod *fx.PodBuilder) func(context.Context, *Stage) error {
	return func(ctx context.Context, s *Stage) error {
		if err := s.Create(ctx, pod); err != nil {
			return err
		}
		return s.Await(ctx, rig.Equal(pod.Name+" has had its turn", true, func() (bool, error) {
			var live v1.Pod
			err := s.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(pod.Pod), &live)
			return rig.Refusal(&live) != nil || live.Spec.NodeName != "", err
		}))
	}
}

func heal(_ context.Context, s *Stage) error {
	s.World.SetFaults(sim.Faults{})
	return nil
}

func scale(name string, replicas int) func(context.Context, *Stage) error {
	return func(ctx context.Context, s *Stage) error {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}}
		return s.Cluster.Client.Patch(ctx, set, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)))
	}
}
