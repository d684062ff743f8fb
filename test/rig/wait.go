package rig

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	// Patience is how long a condition may take to come true. It allows for a loaded machine,
	// and is far below the scheduler's five-minute flush, so that a missing wake-up fails.
	Patience = 90 * time.Second
	// Settle is how long Case's checks watch that something stays as it is.
	Settle = time.Second

	pollInterval = 50 * time.Millisecond
)

// A Condition returns nil when it holds, and otherwise an error that says what is the case.
type Condition func() error

// Equal holds when read returns want. An empty map or slice equals a nil one.
func Equal[T any](what string, want T, read func() (T, error)) Condition {
	return func() error {
		got, err := read()
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", what, err)
		case !cmp.Equal(want, got, cmpopts.EquateEmpty()):
			return fmt.Errorf("%s: want %+v, got %+v", what, want, got)
		}
		return nil
	}
}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks a Condition's error as one that waiting cannot cure.
func Final(err error) error { return finalError{err} }

// Eventually waits until the condition holds, for at most Patience.
func Eventually(ctx context.Context, condition Condition) error {
	return Within(ctx, Patience, condition)
}

// Within waits until the condition holds, for at most the given time.
func Within(ctx context.Context, limit time.Duration, condition Condition) error {
	for start := time.Now(); ; {
		err := condition()
		if err == nil || errors.As(err, new(finalError)) {
			return err
		}
		if time.Since(start) > limit {
			return fmt.Errorf("after %s: %w", limit, err)
		}
		// A long wait polls less often, and leaves the processor to what it waits for.
		if stopped := pause(ctx, min(pollInterval+time.Since(start)/20, time.Second)); stopped != nil {
			return fmt.Errorf("%w: %w", stopped, err)
		}
	}
}

// Consistently requires that the condition holds throughout the given time.
func Consistently(ctx context.Context, period time.Duration, condition Condition) error {
	for start := time.Now(); ; {
		if err := condition(); err != nil {
			return fmt.Errorf("held for only %s: %w", time.Since(start).Round(time.Millisecond), err)
		}
		if time.Since(start) > period {
			return nil
		}
		if err := pause(ctx, 2*pollInterval); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
