package main

import (
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/google/pprof/profile"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"

	"zonewise.dev/zonewise/test/rig"
)

// usage is what the kernel has charged a process so far.
type usage struct{ cpuSeconds, peakMiB float64 }

func usageOf(p *rig.Process) (usage, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return usage{}, err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	return usage{cpuSeconds: stat.CPUTime(), peakMiB: float64(status.VmHWM) / (1 << 20)}, errors.Join(statErr, statusErr)
}

// A histogram has, for each upper bound, how many observations were at most that.
type histogram map[float64]float64

// counters are what a scheduler says of itself on /metrics.
type counters struct {
	// attempts has the durations of the scheduling attempts, in seconds.
	attempts histogram
	// writes counts the requests to the API server that are not reads.
	writes float64
}

func countersOf(ctx context.Context, p *rig.Process) (counters, error) {
	text, err := p.Get(ctx, "/metrics")
	if err != nil {
		return counters{}, err
	}
	return parseCounters(text)
}

func parseCounters(text string) (counters, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	c := counters{attempts: histogram{}}
	for _, metric := range families["scheduler_scheduling_attempt_duration_seconds"].GetMetric() {
		for _, bucket := range metric.GetHistogram().GetBucket() {
			c.attempts[bucket.GetUpperBound()] += float64(bucket.GetCumulativeCount())
		}
	}
	for _, metric := range families["rest_client_requests_total"].GetMetric() {
		if !slices.ContainsFunc(metric.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == http.MethodGet }) {
			c.writes += metric.GetCounter().GetValue()
		}
	}
	return c, err
}

// quantileSince interpolates, as Prometheus does, among the observations that an earlier reading lacks.
// Past the last finite bound it returns that bound, and with no observations, NaN.
func (h histogram) quantileSince(earlier histogram, q float64) float64 {
	rank := q * (h[math.Inf(1)] - earlier[math.Inf(1)])
	var lower, below float64
	for _, upper := range slices.Sorted(maps.Keys(h)) {
		count := h[upper] - earlier[upper]
		switch {
		case rank == 0 || count < rank:
			lower, below = upper, count
		case math.IsInf(upper, 1):
			return lower
		default:
			return lower + (upper-lower)*(rank-below)/(count-below)
		}
	}
	return math.NaN()
}

// recordProfile writes the scheduler's CPU profile from now until done is closed.
// The endpoint wants a duration beforehand, so the profile is joined from short ones.
func recordProfile(ctx context.Context, p *rig.Process, path string, done <-chan struct{}) error {
	var parts []*profile.Profile
	for recording := true; recording; {
		data, err := p.Get(ctx, "/debug/pprof/profile?seconds=3")
		if err != nil {
			return err
		}
		part, err := profile.ParseData([]byte(data))
		if err != nil {
			return err
		}
		parts = append(parts, part)
		select {
		case <-done:
			recording = false
		default:
		}
	}
	whole, err := profile.Merge(parts)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(whole.Write(file), file.Close())
}
