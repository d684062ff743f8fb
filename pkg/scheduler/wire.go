package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/discovery"
	"zonewise.dev/zonewise/internal/controllers/podstatus"
	"zonewise.dev/zonewise/internal/controllers/scaledown"
	"zonewise.dev/zonewise/internal/controllers/scaleup"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/upstream"
)

// stalledAfter is how long the scale-up controller may go without finishing a round before the liveness check fails.
const stalledAfter = 2 * podstatus.VerdictsLast

// wiring connects a scheduler that has been set up, and has not started, to the rest of zonewise.
type wiring struct {
	app     *appconfig.CompletedConfig
	sched   *kube.Scheduler
	shared  *shared.State
	sources discovery.Options
	// hasExtraPlugins is set if plugins that zonewise does not know may read the informers.
	hasExtraPlugins bool
	// fail stops the scheduler, if a controller cannot go on.
	fail func(error)
}

func (w wiring) connect(ctx context.Context) error {
	live, err := cluster.NewLive(w.shared.Keys, upstream.AssumedInCache(w.sched), w.app.InformerFactory, w.app.DynInformerFactory)
	if err == nil && !w.hasExtraPlugins {
		err = live.Trim()
	}
	if err != nil {
		return err
	}
	w.shared.Attach(live.View)
	upstream.ReportAssumptions(w.sched, live.View)
	for name := range w.shared.Profiles {
		if err := upstream.ReplaceVolumeBinder(klog.FromContext(ctx), w.app, w.sched.Profiles[name], live.View); err != nil {
			return err
		}
	}
	upstream.SearchShortlists(w.sched, upstream.Sampling{Percentage: w.app.ComponentConfig.PercentageOfNodesToScore, Keys: w.shared.Keys, ConstraintsOf: w.constraintsOf})
	if err := upstream.FilterQueue(ctx, w.sched); err != nil {
		return err
	}
	return w.addControllers(ctx, live)
}

// constraintsOf returns the pod's spread constraints, or else those that its profile gives it by default.
func (w wiring) constraintsOf(pod *v1.Pod) []v1.TopologySpreadConstraint {
	return cmp.Or(w.shared.Profiles[pod.Spec.SchedulerName], &simulator.Profile{}).ConstraintsOf(pod)
}

// addControllers creates the controllers, which start when the replica becomes the leader. Informers run on a standby
// too.
func (w wiring) addControllers(ctx context.Context, live *cluster.Live) error {
	// The controllers get clients with their own rate limit, so that status updates for a thousand waiting pods do not
	// delay bindings.
	own := rest.AddUserAgent(rest.CopyConfig(w.app.KubeConfig), "controller")
	client, err := kubernetes.NewForConfig(own)
	if err != nil {
		return err
	}
	custom, err := dynamic.NewForConfig(own)
	if err != nil {
		return err
	}
	activate := upstream.Activator(klog.FromContext(ctx), w.sched.SchedulingQueue)
	attempts := pending.NewStore(live.View)
	writer := podstatus.NewWriter(live.View, client, attempts, clock.RealClock{})
	marks := scaledown.New(client.CoreV1().Nodes(), simulator.NewCluster(live.View, w.shared.Groups, w.shared.Pools), clock.RealClock{}, w.shared.Ordering)
	controller := scaleup.New(scaleup.Config{
		Shared: w.shared, Live: live, Attempts: attempts, Writer: writer, Clock: clock.RealClock{}, Client: client, Dynamic: custom,
		ScaleDown: marks, Activate: activate, Leading: upstream.LeaseCheck(w.app),
	})

	listeners := map[string]*upstream.FailureListener{}
	for name, profile := range w.shared.Profiles {
		listeners[name] = &upstream.FailureListener{
			Attempts: attempts, WritesCondition: profile.ZoneDemand, WaitsItsTurn: w.shared.Yields.IsWaitingItsTurn,
			Failed: func(pod *v1.Pod) {
				if controller.Wake(); profile.ZoneDemand {
					writer.Attempted(pod)
				}
			},
		}
	}
	upstream.OnFailure(w.sched, listeners)
	upstream.AddLivenessCheck(w.app, func() error {
		if silence := writer.Silence(); silence > stalledAfter {
			return fmt.Errorf("the scale-up controller has finished no round for %s", silence.Round(time.Second))
		}
		return nil
	})
	upstream.OnLeading(w.sched, func() {
		replicas.RecallDepartures(live.View)
		w.shared.WakeOnChange(live, activate)
		if err := writer.Watch(live, w.shared.Explains); err != nil {
			w.fail(err)
			return
		}
		// The writer needs nothing of the scale-up controller, so it goes on if that stalls.
		go writer.Run(ctx)
		go marks.Run(ctx)
		go w.run(func() error { return controller.Run(ctx) })
		go w.run(func() error { return discovery.Run(ctx, own, live.View, w.sources) })
	})
	return nil
}

func (w wiring) run(controller func() error) {
	if err := controller(); err != nil {
		w.fail(err)
	}
}
