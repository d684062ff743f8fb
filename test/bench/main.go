// Bench schedules the same pods with stock kube-scheduler and with zonewise, in
// turns, on one loaded cluster, and reports what a pod cost each of them. It
// judges nothing, and sees a scheduler only from outside: it imports the rig
// and the public API. It reads /proc, so it runs on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// A scheduler is one of the two programs that are compared.
type scheduler string

const (
	stock    scheduler = "stock"
	zonewise scheduler = "zonewise"
)

type options struct {
	nodes, pods, waiting, rounds int
	free, claims, replicas       int
	limit, idle                  time.Duration
	workloads                    []workload
	schedulers                   []scheduler
	chart, profiles              string
}

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parse(os.Args[1:])
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, opts)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.IntVar(&o.nodes, "nodes", 500, "nodes in three zones, each with ten pods and their attached volumes")
	flags.IntVar(&o.pods, "pods", 600, "pods that a run measures")
	flags.IntVar(&o.waiting, "waiting", 5000, "pods that wait for the lost zone in outage and bystanders")
	flags.IntVar(&o.free, "free", 2, "static PVs for each pod of local")
	flags.IntVar(&o.claims, "claims", 20, "claims that get bound in bystanders, two a second")
	flags.IntVar(&o.replicas, "replicas", 3000, "replicas that wake up in wakeup")
	flags.IntVar(&o.rounds, "rounds", 3, "runs of each workload with each scheduler")
	flags.DurationVar(&o.limit, "limit", 2*time.Minute, "end a step of a run early, and judge it on the pods handled by then")
	flags.DurationVar(&o.idle, "idle", 10*time.Second, "how long to watch the scheduler in the outage, with nothing changing")
	flags.StringVar(&o.chart, "chart", "", "draw the CPU per pod into this SVG `file`, such as docs/performance.svg")
	flags.StringVar(&o.profiles, "profiles", "", "write a CPU profile of zonewise for each workload into this `directory`, from one more run")
	workloads := flags.String("workloads", "plain,bound,new,capacity,local,hostname,statefulsets,restart,outage,bystanders,wakeup", "workloads, with commas between them")
	schedulers := flags.String("schedulers", "stock,zonewise", "schedulers, with commas between them")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	var errs []error
	if o.workloads, err = choose("workloads", *workloads, allWorkloads...); err != nil {
		errs = append(errs, err)
	}
	if o.schedulers, err = choose("schedulers", *schedulers, stock, zonewise); err != nil {
		errs = append(errs, err)
	}
	if flags.NArg() > 0 {
		errs = append(errs, fmt.Errorf("%q is not a flag: put commas between the names of a list", flags.Arg(0)))
	}
	if min(o.pods, o.waiting, o.free, o.claims, o.rounds) < 1 || min(o.limit, o.idle) <= 0 {
		errs = append(errs, errors.New("-pods, -waiting, -free, -claims, -rounds, -limit and -idle must be above zero"))
	}
	// zonewise leaves a zone that needs one node to the autoscaler, and orders no more than the group's cap.
	if least, most := len(emptyZones)*(fx.DefaultSlots+1), mostOrders*9/10*fx.DefaultSlots; o.replicas < least || o.replicas > most {
		errs = append(errs, fmt.Errorf("-replicas must be from %d to %d", least, most))
	}
	// The outage binds its pods twice, and each zone must take its third of them.
	if most := o.nodes/len(zones)*len(zones)*(fx.DefaultSlots-residentsPerNode)/2 - warmUp; o.pods > most {
		errs = append(errs, fmt.Errorf("%d nodes have slots for %d pods: raise -nodes, or lower -pods", o.nodes, max(most, 0)))
	}
	return o, errors.Join(errs...)
}

func choose[T ~string](flag, list string, known ...T) ([]T, error) {
	var chosen []T
	for _, name := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if !slices.Contains(known, T(name)) {
			return nil, fmt.Errorf("-%s has the unknown name %q: choose from %v", flag, name, known)
		}
		if !slices.Contains(chosen, T(name)) {
			chosen = append(chosen, T(name))
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-%s is empty: choose from %v", flag, known)
	}
	return chosen, nil
}

func run(ctx context.Context, opts options) (err error) {
	if opts.profiles != "" {
		if err := os.MkdirAll(opts.profiles, 0o750); err != nil {
			return err
		}
	}
	cluster, err := rig.Start(ctx, rig.Options{APIServerFlags: map[string]string{"delete-collection-workers": "16"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()

	b := &bench{options: opts, cluster: cluster}
	if err := b.load(ctx); err != nil {
		return err
	}
	// What was measured before a failure or Ctrl-C is still printed.
	r := &report{options: opts, samples: map[series][]sample{}}
	for _, w := range opts.workloads {
		if err = b.measure(ctx, w, r); err != nil {
			break
		}
	}
	if err := errors.Join(err, r.print(os.Stdout)); err != nil || opts.chart == "" {
		return err
	}
	return os.WriteFile(opts.chart, r.draw(), 0o644)
}
