package soak

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"zonewise.dev/zonewise/test/soak/history"
)

var (
	flushedMetric = regexp.MustCompile(`(?m)^scheduler_pod_scheduled_after_flush_total (\d+)`)
	holdsMetric   = regexp.MustCompile(`(?m)^zonewise_pool_holds (\d+)`)
	stackCount    = regexp.MustCompile(`(?m)^(\d+) @`)
)

// vitals asks the leader. It fails while there is none, or a deposed one has yet to go.
func (s *replicas) vitals(ctx context.Context) (history.Vitals, error) {
	s.mu.Lock()
	var leaders []*replica
	for _, r := range s.alive {
		if r != nil && r.hasLed() {
			leaders = append(leaders, r)
		}
	}
	alone := len(leaders) == 1 && leaders[0].pausedUntil.IsZero()
	s.mu.Unlock()
	if !alone {
		return history.Vitals{}, errNoLeader
	}

	metrics, err1 := leaders[0].Get(ctx, "/metrics")
	stacks, err2 := leaders[0].Get(ctx, "/debug/pprof/goroutine?debug=1")
	flushed, err3 := numberIn(metrics, flushedMetric)
	holds, err4 := numberIn(metrics, holdsMetric)
	vitals := history.Vitals{Flushed: flushed, Holds: holds, IdleGoroutines: s.idle}
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if count, err := numberIn(stack, stackCount); err == nil && (strings.Contains(stack, "zonewise.dev/") || strings.Contains(stack, "pkg/scheduler")) {
			vitals.Goroutines += count
		}
	}
	return vitals, errors.Join(err1, err2, err3, err4)
}

func numberIn(text string, pattern *regexp.Regexp) (int, error) {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return 0, errors.New("the leader reports nothing like " + pattern.String())
	}
	return strconv.Atoi(match[1])
}
