package scaleup

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/scaleup/book"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// round is one pass from the cluster as it is to what should be.
type round struct {
	*Controller
	model *fit.Model
	// pods are to be planned. nominated only get their demand reported.
	pods, nominated []*plan.Pod
	// unbound are all pods of ours that have no node in the API yet.
	unbound sets.Set[types.UID]
	books   map[string]*book.Book
	// unwritten are the groups whose status could not be written, and whose books are void.
	unwritten map[string]error
	plan      *plan.Plan

	// due is when the next round must run though nothing has changed, and computed is how long this one thought.
	due      time.Time
	computed time.Duration
}

func (r *round) dueAt(at time.Time) { r.due = earlier(r.due, at) }

func (c *Controller) round(ctx context.Context, now time.Time) *round {
	// A change during the round must start another, also if this one finds the first waiting pod.
	c.busy.Store(true)
	replies, asking := c.asker.news()
	r := &round{Controller: c, model: c.cluster.Model(now), unwritten: map[string]error{}}
	if !r.isCurrent() || !r.gather() {
		return r
	}

	r.books = book.OpenAll(r.model, func(g *groups.Group) book.Memory { return r.recordOf(g).memory }, book.News{Replies: replies, Asking: asking, Declines: c.declines})
	states := map[string]*plan.GroupState{}
	for name, b := range r.books {
		b.JudgeDeliveries(r.pods)
		states[name] = b.State()
	}
	r.plan = plan.Make(plan.Input{Model: r.model, Pods: r.pods, Groups: states, Caps: c.caps})
	r.closeBooks()
	r.computed = c.Clock.Since(now)
	metrics.RoundDuration.Observe(r.computed.Seconds())

	// A request is in its group's status before it is made, and its placeholder is gone before its pods show again.
	calls, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	writeErr := r.writeBooks(calls, replies)
	shown, sweepErr := r.sweep(calls)
	if err := errors.Join(writeErr, sweepErr); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Scale-up round failed in part; retrying")
		r.dueAt(now.Add(4 * retryAfter))
	}
	r.publish(shown)
	outstanding := r.ask(ctx)
	r.probe()
	r.guard.Await(r.awaitedNodes())
	r.measure()

	for _, b := range r.books {
		r.dueAt(b.Due)
	}
	r.dueAt(r.model.PoolExpiry)
	c.busy.Store(len(r.pods)+len(r.nominated) > 0 || outstanding || r.model.PoolHolds > 0)
	return r
}

func (r *round) closeBooks() {
	orders, waits := map[string][]*plan.Order{}, map[string][]plan.Wait{}
	for _, order := range r.plan.Orders {
		orders[order.Group.Name] = append(orders[order.Group.Name], order)
	}
	for _, wait := range r.plan.Waits {
		waits[wait.Group] = append(waits[wait.Group], wait)
	}
	for name, b := range r.books {
		b.Close(r.plan, orders[name], waits[name])
	}
}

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
	return r.books[g.Name].Status.Requests
}

// isStuck reports whether the request has outlasted the timeout while its group's status cannot be written.
// Nothing can then record that it has failed, so its placeholder must go, or its pods would stay hidden for ever.
func (r *round) isStuck(g *groups.Group, request *v1alpha1.Request) bool {
	return r.recordOf(g).failedWrites >= mostFailedWrites && r.model.Now.After(request.OrderedAt.Add(g.Timeout))
}

// sweep removes the placeholders and labels of requests that are over. It returns the placeholders that autoscalers still see.
func (r *round) sweep(ctx context.Context) (shown []*v1.Pod, err error) {
	wanted, karpenterZones := sets.New[string](), sets.New[string]()
	for _, g := range r.model.Catalog.Groups {
		for _, request := range r.requestsOf(g) {
			if request.State == v1alpha1.RequestOpen && g.MethodOf(&request) != v1alpha1.MethodAWSLaunch && !r.isStuck(g, &request) {
				wanted.Insert(request.ID)
			}
			if request.State == v1alpha1.RequestOpen && g.Method == v1alpha1.MethodKarpenter {
				karpenterZones.Insert(request.Zone)
			}
		}
	}
	shown, err = r.placeholders.Sweep(ctx, wanted.Has)
	return shown, errors.Join(err, r.karpenter.Sweep(ctx, r.model.Layout, func(node *v1.Node) bool { return karpenterZones.Has(r.model.View.Keys.Of(node)) }))
}

// hasLeft reports whether the pod has gone or got a node since the round began. Its order is then in doubt, and another round follows.
func (r *round) hasLeft(pod *plan.Pod) bool {
	if view := r.model.View; view.IsUnbound(pod.Pod.Pod) && view.NodeNameOf(pod.Pod.Pod) == "" {
		return false
	}
	r.dueAt(r.model.Now)
	return true
}

// ask calls the methods, and reports whether any request is outstanding.
func (r *round) ask(ctx context.Context) bool {
	for _, order := range r.plan.Orders {
		b := r.books[order.Group.Name]
		if r.unwritten[order.Group.Name] != nil || slices.ContainsFunc(order.Pods, r.hasLeft) || !r.asker.isFree(order.ID) {
			continue
		}
		// A pod that is not to be hidden is one that autoscalers ignore.
		visible := slices.ContainsFunc(order.Pods, func(pod *plan.Pod) bool {
			return !pod.Assisted && r.plan.Outcomes[pod.UID].Covered && cluster.Says(pod.Pod.Pod, v1.PodReasonUnschedulable)
		})
		if request := b.Ask(order, !visible); request != nil {
			request.LastLaunch = r.lastLaunch(order)
			r.asker.ask(ctx, r.methods[order.Method], request, b.IsClear(order))
		}
	}
	return slices.ContainsFunc(r.model.Catalog.Groups, func(g *groups.Group) bool {
		return slices.ContainsFunc(r.requestsOf(g), func(request v1alpha1.Request) bool { return request.Outstanding() })
	})
}

// lastLaunch returns the latest time at which the statuses show that another request may have launched into the order's Auto Scaling group.
func (r *round) lastLaunch(order *plan.Order) (last time.Time) {
	if order.Method != v1alpha1.MethodAWSLaunch {
		return last
	}
	for _, g := range r.model.Catalog.Groups {
		if g.Spec.ScaleUp.AutoScalingGroup != order.Group.Spec.ScaleUp.AutoScalingGroup {
			continue
		}
		for _, request := range r.requestsOf(g) {
			switch {
			case request.ID == order.ID || request.State == v1alpha1.RequestWithdrawn || request.State == v1alpha1.RequestAbandoned || g.MethodOf(&request) != v1alpha1.MethodAWSLaunch:
			case request.Instance != "":
				// The time in the status is rounded down.
				last = later(last, request.OrderedAt.Add(time.Second))
			case request.OrderedAt.Add(time.Second).Before(r.started):
				// The leader before may have launched for it, and died before it could say so.
				last = later(last, r.started)
			}
		}
	}
	return last
}
