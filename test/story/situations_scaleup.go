package story

import (
	"context"

	v1 "k8s.io/api/core/v1"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/sim"
)

// asStock wants the same of both sides.
func asStock(want Want) map[Side]Want { return map[Side]Want{Stock: want, Pinned: want} }

// choice is a story of one pod with a disk in c, for which the autoscaler would grow the group that is named.
func choice(cpu, group string, pools ...Pool) *Story {
	want := runsAfterBuying("c")
	want.Groups = []string{group}
	return &Story{
		Pools: pools,
		Acts:  []Act{{Caption: "The pod is created.", Do: create(single(fx.Pod("db").WithRequest(v1.ResourceCPU, cpu), "c")), Want: asStock(want)}},
	}
}

func perZone(name string, seeds ...string) Pool {
	return Pool{Group: group(name, Zones...), PerZone: true, Seeds: seeds}
}

func preferredGroup() *Story {
	s := choice("1", "spot-c", perZone("ondemand"), perZone("spot"))
	s.Name, s.Title = "priority", "The priority expander prefers spot"
	s.Premise = "Two groups would take a pod whose disk is in an empty zone."
	s.Priorities = []string{"spot", "ondemand"}
	return s
}

func preferredGroupInEachZone() *Story {
	s := preferredGroup()
	s.Name, s.Title = "priority-spread", s.Title+", also for placeholders"
	s.Premise = "Three replicas ask for a hard spread, so zonewise orders their nodes. Two groups would take them."
	s.Acts = []Act{{
		Caption: "The StatefulSet is created.", Do: create(spreadSet(3)), Round: 3,
		Want: map[Side]Want{Pinned: {Running: []int{1, 1, 1}, Disks: []int{1, 1, 1}, Bought: Zones, Groups: []string{"spot-a", "spot-b", "spot-c"}}},
	}}
	return s
}

func leastWaste() *Story {
	big, small := perZone("big"), perZone("small")
	big.CPU, small.CPU = "32", "2"
	s := choice("1", "small-c", big, small)
	s.Name, s.Title = "least-waste", "The default expander prefers the small node"
	s.Premise = "A pod of one CPU has its disk in an empty zone. One group's nodes have 32 CPUs, and another's have two."
	return s
}

func fallback() *Story {
	db := perZone("db", "c")
	db.MaxSize = 1
	s := choice("2", "spare-c", db, perZone("spare", "c"))
	s.Name, s.Title = "max-fallback", "The preferred group is at its maximum size"
	s.Premise = "Two groups each have a full node in the zone of a pod's disk. Only the second can grow."
	s.Priorities = []string{"db", "spare"}
	s.Props = func() []fx.Fixture { return []fx.Fixture{bystander("db-c-1", "7"), bystander("spare-c-2", "7")} }
	return s
}

func undescribedFallback() *Story {
	s := fallback()
	s.Name, s.Title = "max-fallback-undescribed", s.Title+", and the other has no NodeGroup"
	s.Pools[1].Undescribed = true
	return s
}

// slowBoot does something, and keeps the nodes that come of it from turning Ready.
func slowBoot(do func(context.Context, *Stage) error) func(context.Context, *Stage) error {
	return func(ctx context.Context, s *Stage) error {
		s.World.SetFaults(sim.Faults{HoldBoot: true})
		return do(ctx, s)
	}
}

func daemonSets() *Story {
	three := []string{"c", "c", "c"}
	set := fx.StatefulSet(fx.Pod("db").WithRequest(v1.ResourceCPU, "1"), 16)
	return &Story{
		Name:         "daemonsets",
		Title:        "A DaemonSet takes room on each new node",
		Premise:      "Sixteen pods of one CPU have their disks in an empty zone. A node has eight CPUs, of which a DaemonSet takes half of one.",
		Pools:        []Pool{{Group: group("db", "c")}},
		OrdinaryPods: true,
		Props: func() []fx.Fixture {
			props := []fx.Fixture{daemonSet("500m")}
			for n := range int(*set.Spec.Replicas) {
				props = append(props, set.ReplicaDisk(n, "c"))
			}
			return props
		},
		Acts: []Act{{
			Caption: "The pods are created. All their nodes boot together.", Do: slowBoot(create(set)), Brief: true,
			Want: map[Side]Want{Stock: {Disks: []int{16}, Waiting: 16, Bought: three}, Pinned: {Disks: []int{16}, Waiting: 16, Needs: "c", Bought: three}},
		}, {
			Caption: "The nodes turn Ready.", Do: heal, Want: asStock(Want{Running: []int{16}, Disks: []int{16}, Bought: three}),
		}},
	}
}

func ordinaryDuringBoot() *Story {
	waiting := func(pods int, bought ...string) map[Side]Want {
		return map[Side]Want{Stock: {Disks: []int{1}, Waiting: pods, Bought: bought}, Pinned: {Disks: []int{1}, Waiting: pods, Needs: "c", Bought: bought}}
	}
	return &Story{
		Name:         "ordinary-during-boot",
		Title:        "An ordinary pod comes while a node boots",
		Premise:      "Each pod needs a node of its own. The autoscaler must not take the first pod's node for room for the second.",
		Pools:        []Pool{{Group: group("db", "c")}},
		OrdinaryPods: true,
		Acts: []Act{
			{Caption: "A pod is created, and its node registers.", Do: slowBoot(create(single(large("db"), "c"))), Brief: true, Want: waiting(1, "c")},
			{Caption: "An ordinary pod is created.", Do: create(ordinary(large("web"))), Brief: true, Want: waiting(2, "c", "c")},
			{Caption: "The nodes turn Ready.", Do: heal, Want: asStock(Want{Running: []int{2}, Disks: []int{1}, Bought: []string{"c", "c"}})},
		},
	}
}
