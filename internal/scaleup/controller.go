// Package scaleup is the controller. On the leader, it works out what the
// waiting pods need, plans their nodes, keeps the NodeGroups' status, asks the
// methods, and has the outcome reported on the pods.
//
// All of that happens in rounds, in one goroutine, each from the cluster as it
// is. So no order of events can leave it in a wrong state. It imports the rules
// and the packages below it, and nothing of the scheduler framework.
package scaleup

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/host"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/report"
	"zonewise.dev/zonewise/internal/scaleup/awslaunch"
	"zonewise.dev/zonewise/internal/scaleup/karpenter"
	"zonewise.dev/zonewise/internal/scaleup/method"
	"zonewise.dev/zonewise/internal/scaleup/none"
	"zonewise.dev/zonewise/internal/scaleup/pinned"
	"zonewise.dev/zonewise/internal/scaleup/placeholder"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/internal/scaleup/protect"
	"zonewise.dev/zonewise/internal/scaleup/walk"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

const (
	// gatherFor lets a burst of changes, such as a StatefulSet's pods, into one round.
	gatherFor = 100 * time.Millisecond
	// After a round the controller rests restFactor times as long as it computed, which leaves the CPU to scheduling.
	restFactor  = 9
	longestRest = 4 * time.Second
	retryAfter  = 250 * time.Millisecond
	// heartbeat is the longest time between two rounds, so that silence shows a stall.
	heartbeat = 10 * time.Second
	// callTimeout bounds one call to the API server or a cloud.
	callTimeout = 30 * time.Second
)

// Config is what a Controller works with.
type Config struct {
	Host *host.Host
	Live *cluster.Live
	// Attempts come from the scheduler, and verdicts go to Writer. Nothing flows the other way.
	Attempts *pending.Store
	Writer   *report.Writer
	Clock    clock.Clock
	Client   kubernetes.Interface
	Dynamic  dynamic.Interface
	// Activate has the scheduler try the pods at once.
	Activate func(...*v1.Pod)
	// Leading returns an error once the replica's lease has run out. It is asked before each call that changes something in a cloud.
	Leading func() error
}

// Controller is the scale-up controller.
type Controller struct {
	Config
	caps         plan.Caps
	cluster      *fit.Cluster
	placeholders *placeholder.Client
	karpenter    karpenter.Method
	methods      map[v1alpha1.Method]method.Method
	// declines returns Cluster Autoscaler's message, if its last word on a pod is that it will add no node.
	declines func(*v1.Pod) (message string, declined bool)
	guard    *protect.Guard
	asker    *asker

	// wakeRound and wakeLoop hold one signal each. busy is set while any pod waits or any request is outstanding.
	wakeRound atomic.Bool
	wakeLoop  chan struct{}
	busy      atomic.Bool

	// The rest belongs to the loop.
	started time.Time
	settled bool
	records map[types.UID]*record
	probes  map[types.UID]*probe
	// usableSince has when each node was first seen usable.
	usableSince map[types.UID]time.Time
	// covered has, for each pod that has had a verdict, whether the last one hid it from autoscalers.
	covered map[types.UID]bool
	// orphans has since when each placeholder has outlived its request.
	orphans map[types.UID]time.Time

	waitingGauge, unavailableGauge metrics.Series
}

// New returns a Controller that does nothing until Run.
func New(config Config) *Controller {
	args := config.Host.Demand
	placeholders := &placeholder.Client{
		View: config.Host.View, Client: config.Client,
		Image: ptr.Deref(args.PlaceholderImage, placeholder.DefaultImage), PriorityCutoff: config.Host.Groups.PriorityCutoff,
	}
	c := &Controller{
		Config:       config,
		caps:         plan.CapsOf(args),
		cluster:      fit.NewCluster(config.Host.View, config.Host.Groups, config.Host.Pools),
		placeholders: placeholders,
		karpenter:    karpenter.Method{Placeholders: placeholders, Client: config.Client},
		wakeLoop:     make(chan struct{}, 1),
		records:      map[types.UID]*record{}, probes: map[types.UID]*probe{}, usableSince: map[types.UID]time.Time{}, covered: map[types.UID]bool{},
	}
	c.methods = map[v1alpha1.Method]method.Method{
		v1alpha1.MethodPinned:    pinned.Method{Placeholders: placeholders},
		v1alpha1.MethodWalk:      walk.Method{Placeholders: placeholders},
		v1alpha1.MethodAWSLaunch: awslaunch.New(config.Clock, config.Leading),
		v1alpha1.MethodKarpenter: c.karpenter,
		v1alpha1.MethodNone:      none.Method{},
	}
	c.guard = protect.NewGuard(config.Client.CoreV1().Nodes(), fit.NewCluster(config.Host.View, config.Host.Groups, config.Host.Pools), config.Clock, c.ordering)
	c.asker = newAsker(c.Wake)
	return c
}

// ordering returns the profile of a pod that may order nodes.
func (c *Controller) ordering(pod *v1.Pod) (fit.Profile, bool) {
	if profile := c.Host.Profiles[pod.Spec.SchedulerName]; profile != nil && profile.ZoneDemand && c.Host.Groups.Catalog().Admits(pod) {
		return *profile, true
	}
	return fit.Profile{}, false
}

// Wake asks for a round. It never blocks.
func (c *Controller) Wake() {
	c.wakeRound.Store(true)
	c.nudge()
}

func (c *Controller) nudge() {
	select {
	case c.wakeLoop <- struct{}{}:
	default:
	}
}

// Run works until the context ends. Only the leader may call it, once its informers have synced.
func (c *Controller) Run(ctx context.Context) error {
	c.started = c.Clock.Now()
	metrics.LastRound.Set(float64(c.started.Unix()))
	events, err := watchAutoscaler(ctx, c.Client, c.Wake)
	if err != nil {
		return err
	}
	c.declines = events.declines
	if err := c.watch(); err != nil {
		return err
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	defer c.asker.wait()
	wg.Go(func() { c.guard.Run(ctx) })

	// due is when a round must run though nothing has changed. None starts before rested.
	var due, rested time.Time
	for c.Wake(); ; {
		next := due
		if c.wakeRound.Load() {
			next = later(rested, c.Clock.Now().Add(gatherFor))
		}
		if !c.sleep(ctx, next) {
			if ctx.Err() != nil {
				return nil
			}
			continue
		}
		if now := c.Clock.Now(); c.wakeRound.Swap(false) || !now.Before(due) {
			r := c.round(ctx, now)
			rested = c.Clock.Now().Add(min(restFactor*r.computed, longestRest))
			due = later(earlier(r.due, now.Add(heartbeat)), rested)
		}
	}
}

// sleep waits until the time. It returns false if it was cut short. A round that is already asked for is not put off by more changes.
func (c *Controller) sleep(ctx context.Context, until time.Time) bool {
	alarm, nudged := c.Clock.After(until.Sub(c.Clock.Now())), c.wakeLoop
	if c.wakeRound.Load() {
		nudged = nil
	}
	select {
	case <-alarm:
		return true
	case <-nudged:
	case <-ctx.Done():
	}
	return false
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
