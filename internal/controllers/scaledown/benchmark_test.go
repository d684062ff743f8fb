package scaledown

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	fx "zonewise.dev/zonewise/test/fixture"
)

// An app has one replica on each of its nodes.
type app struct {
	name   string
	number int
	nodes  []string
}

// replicas builds the app's pods, and whatever each of them needs.
func (a app) replicas(with func(pod *fx.PodBuilder) fx.Fixture) fx.Fixture {
	var all []fx.Fixture
	for i, node := range a.nodes {
		all = append(all, with(running(fmt.Sprint(a.name, "-", i), node).WithLabels(fx.App(a.name)).WithRequest(v1.ResourceCPU, fmt.Sprint(100+a.number%10*30, "m"))))
	}
	return fx.All(all...)
}

func (a app) withDisks(edits ...fx.PodEdit) fx.Fixture {
	return a.replicas(func(pod *fx.PodBuilder) fx.Fixture {
		return fx.All(fx.Disk(pod.Name, zoneOf(pod.Spec.NodeName)), pod.WithClaims(pod.Name).Apply(edits...))
	})
}

func (a app) spreadOver(key string) fx.Fixture {
	constraint := fx.HardSpread(a.name)
	constraint.TopologyKey = key
	return a.replicas(func(pod *fx.PodBuilder) fx.Fixture { return pod.WithSpread(constraint) })
}

func (a app) ownSize(pod *fx.PodBuilder) {
	pod.WithRequest(v1.ResourceMemory, fmt.Sprint(100_000+a.number, "Ki"))
}

func (a app) withLocalDisks() fx.Fixture {
	return a.replicas(func(pod *fx.PodBuilder) fx.Fixture {
		return fx.All(fx.Disk(pod.Name, "a").WithTerms(fx.In(fx.HostKey, pod.Spec.NodeName)), pod.WithClaims(pod.Name))
	})
}

func (a app) asStatefulSet() fx.Fixture {
	set := fx.StatefulSet(fx.Pod(a.name).WithAntiAffinity(a.name, fx.HostKey), int32(len(a.nodes)))
	set.StatefulSet = set.Stored()
	all := []fx.Fixture{set}
	for i, node := range a.nodes {
		all = append(all, set.ReplicaDisk(i, zoneOf(node)), set.Replica(i).OnNode(node))
	}
	return fx.All(all...)
}

// BenchmarkNeededNodes simulates clusters with ten pods on each node. They belong to apps of ten replicas, all in one
// namespace. Ten times the nodes should take about ten times as long, unless they also bring ten times the sizes.
func BenchmarkNeededNodes(b *testing.B) {
	for _, tc := range []struct {
		name    string
		setting fx.Objects
		build   func(app) fx.Fixture
	}{
		{"disks", nil, func(a app) fx.Fixture { return a.withDisks() }},
		{"disks under a limit", fx.Objects{fx.Limit("slots").WithMaxVolumes(15)}, func(a app) fx.Fixture { return a.withDisks() }},
		{"disks and a size for each app", nil, func(a app) fx.Fixture { return a.withDisks(a.ownSize) }},
		{"local disks", nil, app.withLocalDisks},
		{"StatefulSets with anti-affinity", nil, app.asStatefulSet},
		{"zone spread", nil, func(a app) fx.Fixture { return a.spreadOver(fx.ZoneKey) }},
		{"zone spread and an empty zone", fx.Objects{group([]string{"a", "b", "c", "d"})}, func(a app) fx.Fixture { return a.spreadOver(fx.ZoneKey) }},
		{"hostname spread", nil, func(a app) fx.Fixture { return a.spreadOver(fx.HostKey) }},
	} {
		for _, size := range []int{500, 5000} {
			b.Run(fmt.Sprint(tc.name, "/", size), func(b *testing.B) {
				view := fx.View(fx.Class(fx.DefaultClass), group(abc), fx.All(tc.setting...), running("web", "a0").WithSpread(fx.HardSpread("web")))
				nodes := make([]string, size)
				for i := range nodes {
					nodes[i] = fmt.Sprint(abc[i%3], i)
					view.Put(member(nodes[i]).Stored(), fx.Slots(nodes[i], 25).Stored())
				}
				for i := range size {
					view.Put(fx.Flatten(tc.build(app{fmt.Sprint("app-", i), i, nodes[i-i%10:][:10]}))...)
				}
				b.ReportAllocs()
				for b.Loop() {
					b.ReportMetric(float64(len(neededNodes(clusterOf(view).Model(fx.Now), profileOf, nil))), "marks")
				}
			})
		}
	}
}
