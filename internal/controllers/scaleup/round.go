package scaleup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/internal/controllers/scaleup/groupstatus"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/controllers/scaleup/times"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// round holds the data of one pass of the controller. The Controller's steps read it and fill it in, one after another.
type round struct {
	model *simulator.Model
	// leadingSince is when this replica became the leader.
	leadingSince time.Time
	// declines is autoscalerEvents.declines.
	declines func(*v1.Pod) (message string, declined bool)

	// pods are the waiting pods to plan. nominated have a node from preemption, so only their demand is reported.
	// assumed have a node and are not bound yet. skipped are past simulator.MaxShapes. unbound has the UIDs of them
	// all.
	pods, nominated  []*plan.Pod
	assumed, skipped []*v1.Pod
	unbound          sets.Set[types.UID]

	// drafts are the groups' next statuses, by name.
	drafts map[string]*groupstatus.Draft
	plan   *plan.Plan
	// unwritten are the groups whose status this round could not write, so that their drafts do not take effect.
	// unwritable are those of them whose writes have failed mostFailedWrites times in a row.
	unwritten  map[string]error
	unwritable sets.Set[string]

	// due is when the next round must run though nothing has changed, and computed is how long this one took to plan.
	due      time.Time
	computed time.Duration
}

func (r *round) dueAt(at time.Time) { r.due = times.Earlier(r.due, at) }

// round runs one pass of the controller. Of the result, Run uses only due and computed.
func (c *Controller) round(ctx context.Context, now time.Time) *round {
	// Set busy first. If this round finds the first waiting pod, a change during the round must still start another.
	c.busy.Store(true)
	replies, asking := c.requester.asker.news()
	r := &round{model: c.cluster.Model(now), leadingSince: c.started, declines: c.declines}
	if !c.statuses.isCurrent(r.model.Catalog) || !c.gatherer.gather(r) {
		return r
	}

	r.drafts = groupstatus.OpenAll(r.model, c.statuses.memoryOf, groupstatus.News{Replies: replies, Asking: asking, Declines: c.declines})
	states := map[string]*plan.GroupState{}
	for name, draft := range r.drafts {
		draft.JudgeDeliveries(r.pods)
		states[name] = draft.State()
	}
	r.plan = plan.Make(plan.Input{Model: r.model, Pods: r.pods, Groups: states, Caps: c.caps})
	r.closeDrafts()
	r.computed = c.Clock.Since(now)
	metrics.RoundDuration.Observe(r.computed.Seconds())

	// The order of these steps prevents buying a node twice. A request is written to its group's status before it is
	// made, and its placeholder is deleted before its pods become visible to autoscalers again.
	calls, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	writeErr := c.statuses.write(calls, r)
	c.Shared.Groups.Unattended.Store(len(r.unwritable) > 0)
	c.requester.forgetReplies(r, replies)
	shown, sweepErr := c.requester.sweep(calls, r)
	if err := errors.Join(writeErr, sweepErr); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Scale-up round failed in part; retrying")
		r.dueAt(now.Add(4 * retryAfter))
	}
	c.publisher.publish(r, shown)
	metrics.LastRound.Set(float64(c.Clock.Now().Unix()))
	c.requester.ask(ctx, r)
	c.prober.probe(r)
	c.ScaleDown.Await(r.awaitedNodes())
	c.gauges.measure(r, slices.Collect(maps.Keys(c.requester.methods)))

	for _, draft := range r.drafts {
		r.dueAt(draft.Due)
	}
	r.dueAt(r.model.PoolExpiry)
	r.dueAt(r.model.Catalog.Settles())
	c.busy.Store(len(r.pods)+len(r.nominated) > 0 || r.hasOutstanding())
	return r
}

// recheckAfter returns when to run the next round if no event or timer asks for one. Such a round only guards against a
// change that was missed, so it is put off in proportion to its cost. A nominated pod, a replica that has just left and a
// launched instance have no timers of their own, and so need one at every heartbeat.
func (r *round) recheckAfter() time.Duration {
	if len(r.nominated) > 0 || !r.model.View.Departures().IsEmpty || slices.ContainsFunc(r.model.Catalog.Groups, func(g *groups.Group) bool {
		return g.Method == v1alpha1.MethodAWSLaunch && hasRequests(g)
	}) {
		return heartbeat
	}
	return min(heartbeat*time.Duration(max(1, len(r.pods)/podsPerHeartbeat)), longestRecheck)
}

func (r *round) hasOutstanding() bool {
	return slices.ContainsFunc(r.model.Catalog.Groups, func(g *groups.Group) bool {
		return slices.ContainsFunc(r.requestsOf(g), func(request v1alpha1.Request) bool { return request.Outstanding() })
	})
}

func (r *round) closeDrafts() {
	orders, waits := map[string][]*plan.Order{}, map[string][]plan.Wait{}
	for _, order := range r.plan.Orders {
		orders[order.Group.Name] = append(orders[order.Group.Name], order)
	}
	for _, wait := range r.plan.Waits {
		waits[wait.Group] = append(waits[wait.Group], wait)
	}
	for name, draft := range r.drafts {
		draft.Close(r.plan, orders[name], waits[name])
	}
}

// awaitedNodes returns the Ready nodes that pods still wait on, for example for a CSI driver.
func (r *round) awaitedNodes() sets.Set[string] {
	nodes := sets.New[string]()
	for _, outcome := range r.plan.Outcomes {
		if outcome.Kind == plan.Booting && groups.Readiness(r.model.Node(outcome.Node.Name).Node).Status == v1.ConditionTrue {
			nodes.Insert(outcome.Node.Name)
		}
	}
	return nodes
}

// requestsOf returns the group's requests as the API server has them.
func (r *round) requestsOf(g *groups.Group) []v1alpha1.Request {
	if r.unwritten[g.Name] != nil {
		return g.Status.Requests
	}
	return r.drafts[g.Name].Status.Requests
}
