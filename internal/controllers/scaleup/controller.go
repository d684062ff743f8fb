// Package scaleup is the controller that orders nodes for waiting pods. It runs on the leader only.
//
// It works in rounds, in one goroutine. A round gathers the waiting pods, plans their nodes (package plan), writes the
// NodeGroups' status (package groupstatus), hands a verdict on each pod to package podstatus, and makes the requests
// (package method). Each round starts from the current state of the cluster, so the result does not depend on the order
// in which events arrive. Start reading at Controller.round.
package scaleup

import (
	"context"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/podstatus"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/controllers/scaleup/times"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
)

const (
	// gatherFor delays a round, so that a burst of changes, such as a StatefulSet's pods, is planned at once.
	gatherFor = 100 * time.Millisecond
	// After a round the controller rests restFactor times as long as it computed, which leaves the CPU to scheduling.
	restFactor  = 9
	longestRest = 4 * time.Second
	retryAfter  = 250 * time.Millisecond
	// heartbeat is how often the controller shows that it is alive, so that an old metrics.LastRound always means a
	// stall. It does so with a round, unless more than podsPerHeartbeat pods wait and nothing has changed: see round.recheckAfter.
	heartbeat        = 10 * time.Second
	podsPerHeartbeat = 200
	longestRecheck   = 2 * time.Minute
	// callTimeout bounds one call to the API server or a cloud.
	callTimeout = 30 * time.Second
)

// Config is what a Controller works with.
type Config struct {
	Shared *shared.State
	Live   *cluster.Live
	// Attempts has the scheduler's failed attempts, which the controller reads. Writer takes the controller's verdicts.
	Attempts  *pending.Store
	Writer    *podstatus.Writer
	Clock     clock.Clock
	Client    kubernetes.Interface
	Dynamic   dynamic.Interface
	ScaleDown ScaleDown
	// Activate has the scheduler try the pods at once.
	Activate func(...*v1.Pod)
	// Leading returns an error once the replica's lease has run out. It is asked before each call that changes something in a cloud.
	Leading func() error
}

// ScaleDown is what this controller tells the scale-down controller.
type ScaleDown interface {
	// Changed says that something has changed which bears on where pods can run.
	Changed()
	// Await names the Ready nodes on which pods wait for a driver.
	Await(nodes sets.Set[string])
}

// Controller is the scale-up controller. Each step of a round has its own type, which keeps that step's state between
// rounds.
type Controller struct {
	Config
	caps    plan.Caps
	cluster *simulator.Cluster

	gatherer  *gatherer
	statuses  *statusWriter
	requester *requester
	publisher *publisher
	prober    *prober
	gauges    gauges

	// declines is autoscalerEvents.declines, once Run has started.
	declines func(*v1.Pod) (message string, declined bool)
	// started is when this replica became the leader.
	started time.Time

	// wakeRound is set when a round has been asked for, and wakeLoop interrupts the loop's sleep. busy is set while any
	// pod waits or any request is outstanding.
	wakeRound atomic.Bool
	wakeLoop  chan struct{}
	busy      atomic.Bool
}

// New returns a Controller that does nothing until Run.
func New(config Config) *Controller {
	state := config.Shared
	c := &Controller{
		Config: config, caps: plan.CapsOf(state.Demand), cluster: simulator.NewCluster(state.View, state.Groups, state.Pools),
		statuses: newStatusWriter(config.Dynamic, config.Writer), publisher: newPublisher(config.Writer), prober: newProber(config.Attempts, config.Activate),
		wakeLoop: make(chan struct{}, 1),
	}
	c.gatherer = &gatherer{profiles: state.Profiles, attempts: config.Attempts, publisher: c.publisher, refuses: c.prober.refuses}
	c.requester = newRequester(config, c.Wake)
	return c
}

// Wake asks for a round. It never blocks.
func (c *Controller) Wake() {
	c.wakeRound.Store(true)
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
	c.watch()
	defer c.requester.asker.wait()

	// due is when a round must run even if nothing changes. No round starts before rested. beat is the next heartbeat.
	var due, rested, beat time.Time
	for c.Wake(); ; {
		next := times.Earlier(due, beat)
		if c.wakeRound.Load() {
			next = times.Later(rested, c.Clock.Now().Add(gatherFor))
		}
		if !c.sleep(ctx, next) {
			if ctx.Err() != nil {
				return nil
			}
			continue
		}
		now := c.Clock.Now()
		if beat = now.Add(heartbeat); c.wakeRound.Swap(false) || !now.Before(due) {
			r := c.round(ctx, now)
			rested = c.Clock.Now().Add(min(restFactor*r.computed, longestRest))
			due = times.Later(times.Earlier(r.due, now.Add(r.recheckAfter())), rested)
		} else {
			c.Writer.Confirm()
			metrics.LastRound.Set(float64(now.Unix()))
		}
	}
}

// sleep waits until the time, and returns false if Wake or the context cut it short. Once a round has been asked for,
// sleep ignores Wake, so that a stream of changes cannot put the round off for ever.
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
