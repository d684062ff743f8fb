// Command soak runs seeds of the soak, and fails if one breaks a rule. `make soak` builds and runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/soak"
)

const mostSeeds = 100_000

func main() {
	// The simulation's informers complain of each fault.
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	t := &tally{out: out, opts: soak.Defaults, total: soak.Result{Faults: map[soak.FaultKind]int{}}}
	flags := flag.NewFlagSet("soak", flag.ExitOnError)
	list := flags.String("seeds", "1", "the seeds, such as 7 or 1-20 or 3,8")
	parallel := flags.Uint("parallel", 1, "how many control planes run seeds side by side")
	flags.IntVar(&t.opts.Faults, "faults", t.opts.Faults, "faults in each seed; more make it longer")
	flags.IntVar(&t.opts.APIServerRestarts, "restarts", t.opts.APIServerRestarts, "how many of the faults restart the API server")
	flags.DurationVar(&t.opts.Pace, "pace", t.opts.Pace, "time between faults")
	flags.IntVar(&t.opts.ScaleDowns, "scale-downs", t.opts.ScaleDowns, "times that the autoscaler may remove nodes once all is at rest")
	flags.DurationVar(&t.opts.Lag, "lag", t.opts.Lag, "time within which a running scheduler is assumed to act on what it was sent")
	flags.DurationVar(&t.opts.Patience, "patience", t.opts.Patience, "time within which the cluster must come to rest")
	flags.StringVar(&t.opts.Scheduler, "scheduler", "", "the program to test, in place of bin/zonewise-scheduler")
	if err := flags.Parse(args); err != nil {
		return err
	}
	seeds, err := parseSeeds(*list)
	switch {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: give seeds with -seeds", flags.Arg(0))
	case *parallel == 0 || min(t.opts.Faults, t.opts.APIServerRestarts, t.opts.ScaleDowns) < 0:
		return errors.New("-parallel must be at least 1, and -faults, -restarts and -scale-downs at least 0")
	}

	queue := make(chan uint64, len(seeds))
	for _, seed := range seeds {
		queue <- seed
	}
	close(queue)
	started := time.Now()
	var planes errgroup.Group
	for range min(int(*parallel), len(seeds)) {
		planes.Go(func() error { return t.runSeeds(ctx, queue) })
	}
	err = planes.Wait()
	t.total.Took = time.Since(started)
	fmt.Fprintf(out, "%d of %d seeds passed in %s\n", t.passed, len(seeds), t.total.Figures())
	for _, kind := range slices.Sorted(maps.Keys(t.total.Faults)) {
		fmt.Fprintf(out, "  %4d %s\n", t.total.Faults[kind], kind)
	}
	if err == nil && t.passed < len(seeds) {
		err = fmt.Errorf("%d of the seeds did not pass; set %s to a directory to keep the logs and histories", len(seeds)-t.passed, rig.EnvLogs)
	}
	return err
}

func parseSeeds(list string) (seeds []uint64, err error) {
	for part := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 63)
		last, err2 := strconv.ParseUint(to, 10, 63)
		if err1 != nil || err2 != nil || last < first || last-first >= mostSeeds {
			return nil, fmt.Errorf("%q is not a seed or a range of at most %d: write 7, 1-20 or 3,8", part, mostSeeds)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	if len(seeds) == 0 {
		return nil, errors.New("no seed is given: write 7, 1-20 or 3,8")
	}
	return seeds, nil
}

// A tally reports the seeds as they end.
type tally struct {
	opts soak.Options

	mu     sync.Mutex
	out    io.Writer
	total  soak.Result
	passed int
}

// runSeeds runs seeds from the queue on one control plane.
func (t *tally) runSeeds(ctx context.Context, queue <-chan uint64) (err error) {
	cluster, err := soak.StartCluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	opts := t.opts
	for opts.Seed = range queue {
		result, failure := soak.Run(ctx, cluster, opts)
		if err := errors.Join(t.report(result, failure), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) report(result *soak.Result, failure error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total.Add(result)
	verdict := "FAILED"
	if failure == nil && len(result.Violations) == 0 {
		verdict = "passed"
		t.passed++
	}
	fmt.Fprintf(t.out, "%sseed %d %s in %s\n", result.Report(), result.Seed, verdict, result.Figures())
	if failure != nil {
		fmt.Fprintln(t.out, failure)
	}
	dir := os.Getenv(rig.EnvLogs)
	if dir == "" {
		return nil
	}
	return os.WriteFile(filepath.Join(dir, fmt.Sprintf("seed-%d.txt", result.Seed)), []byte(soak.Tell(result.History.Story())), 0o600)
}
