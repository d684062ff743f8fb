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
	// Progress, if set, hears what is being waited for.
	Progress func(doing string)
	// Inspect, if set, may look at the cluster once the last act has turned out right. Its error fails the story.
	Inspect func(ctx context.Context, fault Fault) error
}

// Result is how far a side came.
type Result struct {
	// Outcomes has one entry for each act that was begun: the last thing seen in it.
	Outcomes []Outcome
	// Hour is what the closing hour did. Only zonewise is held to one.
	Hour *Hour
	// Log is the end of the scheduler's log.
	Log string
}

// Play returns an error if the side's outcome is not what the story wants. It then resets the cluster.
func (p *Player) Play(ctx context.Context, story *Story, side Side) (Result, error) {
	playing, abort := context.WithCancelCause(ctx)
	stage := &Stage{Cluster: p.Cluster, story: story, side: side}
	result, err := p.play(playing, stage, abort)
	err = errors.Join(err, context.Cause(playing))
	abort(nil)
	if stage.scheduler != nil {
		result.Log = stage.scheduler.Tail(30)
	}
	return result, errors.Join(err, stage.strike(ctx))
}

func (p *Player) play(ctx context.Context, stage *Stage, abort func(error)) (result Result, err error) {
	p.report("starting the scheduler and the first nodes")
	if err := stage.set(ctx, abort); err != nil {
		return result, fmt.Errorf("setting the stage: %w", err)
	}
	for i := range stage.story.Acts {
		act := &stage.story.Acts[i]
		p.report(act.Caption)
		outcome, err := stage.act(ctx, act)
		if result.Outcomes = append(result.Outcomes, outcome); err != nil {
			return result, fmt.Errorf("%q: %w", act.Caption, err)
		}
	}

	fault := stage.story.StockFault
	if stage.side != Stock {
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
	want, plays := act.Want[s.side]
	if !plays {
		return outcome, fmt.Errorf("the story states no outcome for %s", s.side)
	}
	if act.Do != nil {
		if err := act.Do(ctx, s); err != nil {
			return outcome, err
		}
	}
	if act.Round > 0 && s.side != Stock {
		if err := s.await(ctx, rig.Equal("placeholders at once", act.Round, func() (int, error) {
			pods, err := s.Cluster.Placeholders(ctx)
			return len(pods), err
		})); err != nil {
			return outcome, err
		}
	}

	right := func() error {
		if !act.NoAutoscaler {
			if _, err := s.model.Scan(ctx, autoscaler.ScanInterval); err != nil {
				return err
			}
		}
		atRest := s.cloudAtRest()
		if outcome, err = s.observe(ctx); err != nil {
			return err
		}
		if bought := s.World.Cloud.Bought(); len(bought) > len(want.Bought) {
			return rig.Final(fmt.Errorf("too many nodes bought: want them in %v, got %+v", want.Bought, bought))
		}
		return errors.Join(atRest, outcome.compare(&want))
	}
	if err := s.await(ctx, right); err != nil {
		return outcome, err
	}
	return outcome, rig.Consistently(ctx, settle, right)
}
