package story

import (
	v1 "k8s.io/api/core/v1"

	fx "zonewise.dev/zonewise/test/fixture"
)

func besideEmptyNode() *Story {
	s := atByteCap("3Ti", "3Ti", "1Ti")
	s.Name, s.Title = "consolidate-beside-empty", "An empty node beside two that are needed"
	s.Premise = "Two nodes are at their byte cap, and a third falls empty. Either pod would fit there, but the autoscaler removes that node in the same loop."
	s.Removes = []string{"db-3"}
	s.Acts = []Act{
		{Caption: "Each node runs a pod.", Want: map[Side]Want{Pinned: {Running: []int{3}, Disks: []int{3}}}},
		{Caption: "The third pod goes.", Do: scale(tenant(3), 0), Want: map[Side]Want{Pinned: {Running: []int{2}, Disks: []int{3}}}},
	}
	return s
}

func besideExpendablePod() *Story {
	return &Story{
		Name:    "consolidate-expendable",
		Title:   "A node can go if its pod preempts an expendable one",
		Premise: "A small pod has a node to itself. The other node is full, but partly of a pod that is below the autoscaler's priority cutoff.",
		Pools:   []Pool{{Group: group("db", "a"), Seeds: []string{"a", "a"}}},
		Props: func() []fx.Fixture {
			filler := bystander("db-2", "3").WithPriority(expendable)
			filler.Name = "filler"
			return []fx.Fixture{bystander("db-2", "5"), filler}
		},
		Acts: []Act{{
			Caption: "The pod is created.", Do: create(single(fx.Pod("db").WithRequest(v1.ResourceCPU, "1"), "a")), Want: asStock(runsAfterBuying()),
		}},
		Removes: []string{"db-1"},
	}
}
