package story

import (
	"context"
	"fmt"
	"slices"
	"time"

	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim/autoscaler"
)

// Autoscaler is Cluster Autoscaler as a story uses it: the model, or the real one.
// On the side AWSLaunch it has the aws provider, and changes the cloud through Stage.AWS.
type Autoscaler interface {
	// ScaleUp lets it add nodes. It is called again and again while an act lasts, with the time that passes for the model.
	ScaleUp(ctx context.Context, elapsed time.Duration) error
	// ScaleDown also lets it remove nodes, and returns when it will remove no more. It may give up early if one of the needed is to go.
	ScaleDown(ctx context.Context, needed []string) error
	// Pause keeps it from acting until the next ScaleUp or ScaleDown.
	Pause()
	// Close removes what it has put into the cluster.
	Close(ctx context.Context) error
}

// A model acts only while it is called, and so needs no pausing or closing.
type model struct {
	scanner *autoscaler.Model
	stage   *Stage
}

func newModel(ctx context.Context, stage *Stage) (Autoscaler, error) {
	scanner, err := autoscaler.New(ctx, stage.Cluster.Kube, stage.World.Cloud)
	if err != nil {
		return nil, err
	}
	scanner.Priorities = stage.Story.Priorities
	if stage.Side == AWSLaunch {
		scanner.AutoScaling = stage.AWS
	}
	return &model{scanner, stage}, nil
}

func (*model) Pause()                      {}
func (*model) Close(context.Context) error { return nil }

func (m *model) ScaleUp(ctx context.Context, elapsed time.Duration) error {
	_, err := m.scanner.Scan(ctx, elapsed)
	return err
}

// ScaleDown lets an hour pass on the model's clock.
func (m *model) ScaleDown(ctx context.Context, needed []string) error {
	m.scanner.ScaleDown = true
	defer func() { m.scanner.ScaleDown = false }()

	// In life zonewise has ten minutes to put its marks right. Here those pass in an instant, so the clock waits for it.
	marked := func() error {
		if _, err := m.scanner.Scan(ctx, 0); err != nil {
			return err
		}
		for _, node := range m.scanner.Unneeded() {
			if slices.Contains(needed, node) {
				return fmt.Errorf("the autoscaler would remove %s, which is needed", node)
			}
		}
		for _, node := range m.stage.Story.Removes {
			if !slices.Contains(m.scanner.Unneeded(), node) {
				return fmt.Errorf("the autoscaler would keep %s, which could go", node)
			}
		}
		return nil
	}
	if err := m.stage.Await(ctx, func() error { return rig.Consistently(ctx, settle, marked) }); err != nil {
		return err
	}

	const step = 2 * time.Minute
	for range time.Hour / step {
		if _, err := m.scanner.Scan(ctx, step); err != nil {
			return err
		}
		if err := m.stage.Await(ctx, m.stage.cloudAtRest); err != nil {
			return err
		}
	}
	return nil
}
