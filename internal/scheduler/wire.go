package scheduler

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/pkg/features"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/binder"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/discovery"
	"zonewise.dev/zonewise/internal/host"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/report"
	"zonewise.dev/zonewise/internal/scaleup"
	"zonewise.dev/zonewise/internal/sieve"
)

// wire connects a scheduler that has been set up, and has not started, to the rest of zonewise. It calls fail if the controller cannot go on.
func wire(ctx context.Context, app *appconfig.CompletedConfig, sched *kube.Scheduler, h *host.Host, sources discovery.Options, fail func(error)) error {
	logger := klog.FromContext(ctx)
	live, err := cluster.NewLive(h.Keys, assumedIn(sched), app.InformerFactory, app.DynInformerFactory)
	if err != nil {
		return err
	}
	h.Attach(live.View)
	if err := speedUpBinding(logger, app, sched, h); err != nil {
		return err
	}
	if err := speedUpQueue(ctx, sched); err != nil {
		return err
	}

	// The controller has a rate limit of its own, so that reports on a thousand waiting pods delay no binding.
	own := rest.AddUserAgent(rest.CopyConfig(app.KubeConfig), "controller")
	client, err := kubernetes.NewForConfig(own)
	if err != nil {
		return err
	}
	custom, err := dynamic.NewForConfig(own)
	if err != nil {
		return err
	}
	activate := func(pods ...*v1.Pod) {
		byName := make(map[string]*v1.Pod, len(pods))
		for _, pod := range pods {
			byName[cluster.Key(pod.Namespace, pod.Name)] = pod
		}
		if len(byName) > 0 {
			sched.SchedulingQueue.Activate(logger, byName)
		}
	}
	attempts := pending.NewStore(live.View)
	writer := report.NewWriter(live.View, client, attempts, clock.RealClock{})
	controller := scaleup.New(scaleup.Config{
		Host: h, Live: live, Attempts: attempts, Writer: writer, Clock: clock.RealClock{}, Client: client, Dynamic: custom, Activate: activate,
		Leading: leading(app),
	})
	sched.FailureHandler = failureHandler(sched.FailureHandler, h, attempts, writer, controller.Wake)
	app.Authorization.Authorizer = livenessCheck{app.Authorization.Authorizer, writer.Silence}

	// Informers run on a standby too. Only the leader ever asks the queue for a pod, so that is when writing starts.
	lead, next := sync.OnceFunc(func() {
		for _, work := range []func() error{
			func() error { return writeStatuses(ctx, live, h, attempts, writer) },
			func() error { return errors.Join(wakeOnChange(live, h, activate), controller.Run(ctx)) },
			func() error { return discovery.Run(ctx, own, sources) },
		} {
			go func() {
				if err := work(); err != nil {
					fail(err)
				}
			}()
		}
	}), sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		lead()
		return next(logger)
	}
	return nil
}

// writeStatuses runs the writer of pods' conditions. It needs nothing of the controller, so that it goes on if that stalls.
func writeStatuses(ctx context.Context, live *cluster.Live, h *host.Host, attempts *pending.Store, writer *report.Writer) error {
	err := live.OnChange(cluster.Pod, func(before, after metav1.Object) {
		was, _ := before.(*v1.Pod)
		is, _ := after.(*v1.Pod)
		profile := h.Profiles[cmp.Or(is, was).Spec.SchedulerName]
		attempts.Changed(was, is)
		writer.Changed(was, is, profile != nil && profile.ZoneDemand)
	})
	if err == nil {
		writer.Run(ctx)
	}
	return err
}

func assumedIn(sched *kube.Scheduler) cluster.Assumed {
	return func(pod *v1.Pod) string {
		// A pod that the cache does not have is an error to it. Asking first keeps that off the common path.
		if assumed, _ := sched.Cache.IsAssumedPod(pod); !assumed {
			return ""
		}
		if cached, err := sched.Cache.GetPod(pod); err == nil {
			return cached.Spec.NodeName
		}
		return ""
	}
}

// speedUpQueue puts the stock queue behind a sieve, unless that has pod groups.
func speedUpQueue(ctx context.Context, sched *kube.Scheduler) error {
	if utilfeature.DefaultFeatureGate.Enabled(features.GenericWorkload) {
		return nil
	}
	sieved, err := sieve.New(ctx, sched.SchedulingQueue, sched.Profiles)
	if err != nil {
		return err
	}
	sched.SchedulingQueue, sched.NextEntity = sieved, sieved.Pop
	return nil
}

// speedUpBinding gives stock VolumeBinding, in each profile of ours, a binder that is shown less.
func speedUpBinding(logger klog.Logger, app *appconfig.CompletedConfig, sched *kube.Scheduler, h *host.Host) error {
	gates := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	for _, profile := range app.ComponentConfig.Profiles {
		if h.Profiles[profile.SchedulerName] == nil {
			continue
		}
		var timeout time.Duration
		for _, plugin := range profile.PluginConfig {
			if args, ok := plugin.Args.(*config.VolumeBindingArgs); ok {
				timeout = time.Duration(args.BindTimeoutSeconds) * time.Second
			}
		}
		// The framework lists its plugins' instances nowhere else.
		for _, plugin := range sched.Profiles[profile.SchedulerName].EnqueueExtensions() {
			if stock, ok := plugin.(*volumebinding.VolumeBinding); ok {
				fast, err := binder.New(logger, app.Client, gates, app.InformerFactory, h.View, timeout)
				if err != nil {
					return err
				}
				stock.Binder = fast
			}
		}
	}
	return nil
}
