package story

import (
	"context"
	"errors"
	"fmt"
	"time"

	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim/autoscaler"
)

// settle is how long an outcome must last, with the autoscaler scanning, before it is believed.
const settle = 300 * time.Millisecond

// Player plays stories, one at a time, on a cluster that was started with ClusterOptions.
type Player struct {
	Cluster *rig.Cluster
	// Autoscaler, if set, stands in for the model. It may take longer by Slack, and an outcome must last longer by Settle.
	Autoscaler    NewAutoscaler
	Slack, Settle time.Duration
	// Progress, if set, hears what is being waited for.
	Progress func(doing string)
	// Inspect, if set, may look at the cluster once the last act has turned out right. Its error fails the story.
	Inspect func(ctx context.Context, fault Fault) error
}

// NewAutoscaler sets an autoscaler up, when the stage's cloud has its groups and no machines yet.
type NewAutoscaler func(context.Context, *Stage) (Autoscaler, error)

// Result is how far a side came.
type Result struct {
	// Outcomes has one entry for each act that was begun: the last thing seen in it.
	Outcomes []Outcome
	// Hour is what the closing hour did. Stock is held to one only in a story with Removes.
	Hour *Hour
	// Log is the end of the scheduler's log.
	Log string
}

// Play returns an error if the side's outcome is not what the story wants. It then resets the cluster.
func (p *Player) Play(ctx context.Context, story *Story, side Side) (Result, error) {
	playing, abort := context.WithCancelCause(ctx)
	stage := &Stage{Cluster: p.Cluster, Story: story, Side: side, patience: rig.Patience + story.Takes + p.Slack, settle: settle + p.Settle}
	result, err := p.play(playing, stage, abort)
	err = errors.Join(err, context.Cause(playing))
	abort(nil)
	if len(stage.schedulers) > 0 {
		result.Log = stage.schedulers[0].Tail(30)
	}
	return result, errors.Join(err, stage.strike(ctx))
}

func (p *Player) play(ctx context.Context, stage *Stage, abort func(error)) (result Result, err error) {
	p.report("starting the scheduler and the first nodes")
	newAutoscaler := newModel
	if p.Autoscaler != nil {
		newAutoscaler = p.Autoscaler
	}
	if err := stage.set(ctx, newAutoscaler, abort); err != nil {
		return result, fmt.Errorf("setting the stage: %w", err)
	}
	for i := range stage.Story.Acts {
		act := &stage.Story.Acts[i]
		p.report(act.Caption)
		outcome, err := stage.act(ctx, act)
		if result.Outcomes = append(result.Outcomes, outcome); err != nil {
			return result, fmt.Errorf("%q: %w", act.Caption, err)
		}
	}

	fault := stage.Story.StockFault
	if stage.Side != Stock || len(stage.Story.Removes) > 0 {
		p.report("an hour with scale-down on")
		hour, err := stage.PassHour(ctx)
		if err != nil {
			return result, fmt.Errorf("in the closing hour: %w", err)
		}
		result.Hour, fault = &hour, NoFault
	}
	if p.Inspect == nil {
		return result, nil
	}
	return result, p.Inspect(ctx, fault)
}

func (p *Player) report(doing string) {
	if p.Progress != nil {
		p.Progress(doing)
	}
}

func (s *Stage) act(ctx context.Context, act *Act) (outcome Outcome, err error) {
	want, plays := act.Want[s.Side]
	if !plays {
		return outcome, fmt.Errorf("the story states no outcome for %s", s.Side)
	}
	// The autoscaler has had a look at the cloud before the act begins, unless it has to keep out.
	round := act.Round > 0 && s.Side != Stock
	if act.NoAutoscaler || round {
		s.autoscaler.Pause()
	} else if err := s.autoscaler.ScaleUp(ctx, 0); err != nil {
		return outcome, err
	}
	if act.Do != nil {
		if err := act.Do(ctx, s); err != nil {
			return outcome, err
		}
	}
	if round {
		if err := s.Await(ctx, rig.Equal("placeholders at once", act.Round, func() (int, error) {
			pods, err := s.Cluster.Placeholders(ctx)
			return len(pods), err
		})); err != nil {
			return outcome, err
		}
	}

	elapsed := autoscaler.ScanInterval
	if act.Brief {
		elapsed = 0
	}
	right := func() error {
		if !act.NoAutoscaler {
			if err := s.autoscaler.ScaleUp(ctx, elapsed); err != nil {
				return err
			}
		}
		if err := s.rebalance(); err != nil {
			return rig.Final(err)
		}
		atRest := s.cloudAtRest()
		if outcome, err = s.observe(ctx); err != nil {
			return err
		}
		if err := want.allows(s.World.Cloud.Bought()); err != nil {
			return rig.Final(err)
		}
		return errors.Join(atRest, outcome.compare(&want))
	}
	if err := s.Await(ctx, right); err != nil {
		return outcome, err
	}
	return outcome, rig.Consistently(ctx, s.settle, right)
}

// rebalance lets AZRebalance act. It is an error if the cloud has terminated an instance by itself, now or before.
func (s *Stage) rebalance() error {
	if s.Side == AWSLaunch {
		s.AWS.Rebalance()
	}
	if lost := s.AWS.Undrained(); len(lost) > 0 {
		return fmt.Errorf("the cloud terminated instances that nobody had drained: %+v", lost)
	}
	return nil
}
