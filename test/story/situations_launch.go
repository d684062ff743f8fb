package story

import (
	"context"
	"time"

	"zonewise.dev/zonewise/test/rig"
)

func launchThenOrdinary() *Story {
	return &Story{
		Name:  "launch-then-ordinary",
		Title: "The autoscaler grows a group that zonewise has just launched into",
		Premise: "Each pod needs a node of its own. The autoscaler sets the group's size from a count that is up to a minute old. " +
			"After two launches that it has not seen, that size is too low, and the group terminates an instance.",
		Pools:        []Pool{{Group: group("db", Zones...)}},
		OrdinaryPods: true,
		Takes:        90 * time.Second,
		Acts: []Act{{
			Caption: "A pod with a disk in c is created.", Do: create(single(large("db"), "c")), Brief: true,
			Want: map[Side]Want{AWSLaunch: runsAfterBuying("c")},
		}, {
			Caption: "One with a disk in b follows, and then an ordinary pod.",
			Do: func(ctx context.Context, s *Stage) error {
				if err := s.Create(ctx, single(large("second"), "b")); err != nil {
					return err
				}
				// zonewise may launch now or later. If it does so now, the ordinary pod must not compete for that node.
				launched := rig.Equal("instances", 2, func() (int, error) { return len(s.AWS.Instances()), nil })
				if rig.Within(ctx, 2*rig.Settle, launched) == nil {
					if err := s.awaitRunning(ctx, map[string]int{"b": 1, "c": 1}); err != nil {
						return err
					}
				}
				return createRefused(ordinary(large("web")))(ctx, s)
			},
			Want: map[Side]Want{AWSLaunch: {Running: []int{1, 1, 1}, Disks: []int{1, 1}, Bought: Zones}},
		}},
	}
}

func protectedLaunches() *Story {
	s := launchThenOrdinary()
	s.Name, s.Title = "launch-protected", s.Title+", with scale-in protection"
	s.Premise = "The group protects its instances from scale-in, so a size that is too low does no harm."
	s.Pools[0].Protected, s.Takes = true, 0
	return s
}

func rebalancedGroup() *Story {
	s := fullZone("a")
	s.Name, s.Title = "launch-rebalanced", "A launch would upset the balance that AZRebalance keeps"
	s.Premise += " AZRebalance is on, so zonewise must walk."
	s.Pools[0].RebalanceSuspended = false
	s.Acts[0].Want = map[Side]Want{AWSLaunch: runsAfterBuying("a", "b")}
	return s
}
