package book

import (
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/scaleup/method"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

const (
	// A failed request is tried again after firstRetry, and then ever less often.
	firstRetry, slowestRetry = 500 * time.Millisecond, 2 * time.Minute
	// troubleAfter is how many errors in a row it takes to stop counting on a request.
	troubleAfter = 5
	// instanceCheck is how often the cloud is asked whether a launched machine still exists.
	instanceCheck = 10 * time.Second
)

// Ask returns the request to hand to the order's method, or nil if it is too early. It is for a Book whose Status has been written.
func (b *Book) Ask(order *plan.Order, podsHidden bool) *method.Request {
	e := b.Memory.errands[order.ID]
	if !b.passed(e.notBefore) {
		return nil
	}
	request := order.Request(b.model)
	request.Instance, request.MayHaveLaunched = b.request(order.ID).Instance, !e.clean
	// In trouble the pods are not hidden, and only a real try can show that it is over.
	if request.PodsHidden = podsHidden || e.trouble != ""; request.PodsHidden {
		e.clean, e.wasClean = false, e.clean
		b.Memory.errands[order.ID] = e
	}
	return request
}

func (b *Book) request(id string) *v1alpha1.Request {
	return &b.Status.Requests[slices.IndexFunc(b.Status.Requests, func(r v1alpha1.Request) bool { return r.ID == id })]
}

// IsClear reports whether the request's last try went well, so that another success is no news.
func (b *Book) IsClear(order *plan.Order) bool {
	e := b.Memory.errands[order.ID]
	return e.trouble == "" && e.failures == 0
}

func (b *Book) takeReplies(replies map[string]Reply) {
	for i := range b.Status.Requests {
		r := &b.Status.Requests[i]
		reply, replied := replies[r.ID]
		if !replied || !r.Outstanding() {
			continue
		}
		e := b.Memory.errands[r.ID]
		if r.State == v1alpha1.RequestLaunched {
			e.notBefore = b.now.Add(instanceCheck)
			if b.Memory.errands[r.ID] = e; reply.Receipt.Terminated {
				b.lose(r, "was terminated before it joined the cluster: see the Auto Scaling group's activity history")
			}
			continue
		}
		if e.faulty = reply.Err != nil && !errors.Is(reply.Err, method.ErrRefused); !e.faulty {
			e.trouble = ""
		}
		if reply.Err == nil {
			e.failures = 0
			b.takeReceipt(r, &e, reply.Receipt)
		} else {
			e.notBefore = b.now.Add(min(firstRetry<<min(e.failures, 16), slowestRetry))
			e.failures++
			b.takeError(r, &e, reply.Err)
		}
		b.Memory.errands[r.ID] = e
		if !e.faulty && !slices.ContainsFunc(b.Status.Requests, func(other v1alpha1.Request) bool {
			return other.Zone == r.Zone && b.Memory.errands[other.ID].trouble != ""
		}) {
			delete(b.Memory.trouble, r.Zone)
		}
	}
}

func (b *Book) takeReceipt(r *v1alpha1.Request, e *errand, receipt method.Receipt) {
	if receipt.FullSpeed != nil {
		b.setCondition(v1alpha1.ConditionFullSpeed, *receipt.FullSpeed)
	}
	switch {
	case receipt.Instance != "":
		r.State, r.Instance, r.OrderedAt = v1alpha1.RequestLaunched, receipt.Instance, metav1.NewTime(b.now)
		e.notBefore = b.now.Add(instanceCheck)
	case receipt.MustWalk:
		e.clean = true
		b.walkInstead(r)
	case !receipt.RetryAt.IsZero():
		e.notBefore, e.clean = receipt.RetryAt, e.wasClean
	}
}

func (b *Book) takeError(r *v1alpha1.Request, e *errand, err error) {
	text := fmt.Sprintf("%.600s", err)
	if errors.Is(err, method.ErrRefused) {
		// The cloud would give the same token the same answer.
		b.tally(metrics.Refused, r, text)
		r.ID, e.clean = b.newID(), true
		for _, blame := range e.blames {
			b.mark(r.Zone, blame.Profile, v1alpha1.FailureCloudRefused, text)
		}
		return
	}
	b.tally(metrics.Failed, r, text)
	cannot := errors.Is(err, method.ErrCannotAsk)
	if e.failures == 1 || cannot && e.trouble == "" {
		b.say(v1alpha1.EventOrderFailed, "The request for a node in zone %s failed, and will be tried again: %s.", r.Zone, text)
	}
	if cannot || e.failures >= troubleAfter {
		e.trouble, b.Memory.trouble[r.Zone] = text, trouble{text, b.now.Add(2 * slowestRetry)}
	}
	// A denial of this try says nothing of an earlier one whose reply was lost.
	e.clean = e.clean || cannot && e.wasClean
}

// troubles returns Failing and Trouble of plan.GroupState. One request that fails, as under a full quota, casts no doubt on the others.
func (b *Book) troubles() (byRequest, byZone map[string]string) {
	byRequest, byZone = map[string]string{}, map[string]string{}
	say := func(text string) string { return fmt.Sprintf("NodeGroup %s: %s", b.Group.Name, text) }
	for zone, t := range b.Memory.trouble {
		byZone[zone] = say(t.text)
	}
	for i := range b.Status.Requests {
		switch r := &b.Status.Requests[i]; {
		case !r.Outstanding():
		case b.Memory.errands[r.ID].trouble != "" && !b.IsMade(r.ID):
			byRequest[r.ID] = say(b.Memory.errands[r.ID].trouble)
		default:
			delete(byZone, r.Zone)
		}
	}
	return byRequest, byZone
}

// leftBy returns what left becomes by the plan, in which the order continues the request.
func (e *errand) leftBy(p *plan.Plan, order *plan.Order) (left []types.UID) {
	for _, pod := range e.left {
		if other := p.Outcomes[pod].Order; other != nil && other != order {
			left = append(left, pod)
		}
	}
	for _, pod := range e.pods {
		if other := p.Outcomes[pod].Order; e.trouble != "" && other != nil && other.Place() != order.Place() {
			left = append(left, pod)
		}
	}
	return left
}

// IsMade reports whether a node may come of the request, whatever fails now: autoscalers see its placeholder, or the cloud
// has launched its machine. Its pods must then stay hidden, or an autoscaler would buy for them too.
func (b *Book) IsMade(id string) bool {
	return slices.ContainsFunc(b.model.View.PlaceholdersOf(id), func(pod *v1.Pod) bool { return cluster.Says(pod, v1.PodReasonUnschedulable) }) ||
		slices.ContainsFunc(b.Status.Requests, func(r v1alpha1.Request) bool { return r.ID == id && r.State == v1alpha1.RequestLaunched })
}
