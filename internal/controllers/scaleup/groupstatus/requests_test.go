package groupstatus_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"zonewise.dev/zonewise/internal/controllers/scaleup/groupstatus"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

func cpu(cores int) fx.PodEdit { return fx.Requests(v1.ResourceCPU, strconv.Itoa(cores)) }

// sizedHarness has nodes of 8 CPUs.
func sizedHarness(t *testing.T, by v1alpha1.Method, objects ...runtime.Object) *harness {
	d := newHarness(t, by, objects...)
	g := d.cluster.Model(d.now).Catalog.Get("db").DeepCopy()
	fx.Allocatable(map[v1.ResourceName]string{"cpu": "8"})(g)
	d.view.Put(g)
	return d
}

func (d *harness) outcomeOf(pod string) plan.Outcome { return d.plan.Outcomes[fx.Pod(pod).UID] }

// twoRequests returns a harness whose zone b has two, of which the first cannot be made.
func twoRequests(t *testing.T) *harness {
	d := sizedHarness(t, v1alpha1.MethodWalk, waitingIn("b", "first", cpu(6)), waitingIn("b", "second", cpu(6)))
	d.round(0)
	d.round(time.Second, groupstatus.Reply{Err: method.ErrCannotAsk}, groupstatus.Reply{})
	return d
}

func TestARequestThatCannotBeMadeDoesNotStopAnothersClock(t *testing.T) {
	d := twoRequests(t)
	d.round(15*time.Minute, groupstatus.Reply{Err: method.ErrCannotAsk})
	d.want("b", "b Open", "b Open")
	if ready := d.status.Conditions[0]; ready.Reason != v1alpha1.ReasonCannotAsk {
		t.Errorf("the group's condition is %+v, want it to say that a request cannot be made", ready)
	}
}

func TestARequestThatCannotBeMadeIsTheFirstToGo(t *testing.T) {
	for unavailable, after := range map[string]time.Duration{"": time.Second, "b": 15 * time.Minute} {
		t.Run(fmt.Sprint("after ", after), func(t *testing.T) {
			d := twoRequests(t)
			made := d.outstanding()[1].ID
			d.round(after, groupstatus.Reply{Err: method.ErrCannotAsk})
			d.view.Remove(fx.Pod("second"))
			d.round(time.Second)
			if d.want(unavailable, "b Open"); d.outstanding()[0].ID != made {
				t.Error("the request that was made has gone, and the one that fails has stayed")
			}
		})
	}
}

func TestAPodWhoseRequestIsDeniedDoesNotTakeItsNeighbours(t *testing.T) {
	d := sizedHarness(t, v1alpha1.MethodPinned, waitingIn("b", "small", cpu(5)))
	d.round(0)
	made := d.outstanding()[0].ID
	d.view.Put(fx.Flatten(waitingIn("b", "large", cpu(7)))...)
	d.round(time.Second)
	for range 3 {
		if small := d.outcomeOf("small"); small.Order.ID != made || !small.Covered {
			t.Fatalf("after %s the small pod has request %s and hidden is %t, want %s and true", d.now.Sub(fx.Now), small.Order.ID, small.Covered, made)
		}
		d.round(time.Minute, groupstatus.Reply{}, groupstatus.Reply{Err: method.ErrCannotAsk})
	}
	if large := d.outcomeOf("large"); large.Covered || large.Why == "" {
		t.Errorf("the large pod's outcome is %+v, want it shown and told why", large)
	}
}

func TestAPodThatGoesTakesItsOwnRequestAlong(t *testing.T) {
	d := sizedHarness(t, v1alpha1.MethodPinned, waitingIn("b", "first", cpu(7)), waitingIn("b", "second", cpu(6)))
	d.round(0)
	d.view.Remove(fx.Pod("first"))
	d.round(time.Second)
	d.want("", "b Withdrawn", "b Open")
}

func TestALaunchedMachineIsCountedOnBeforeOneThatMayBe(t *testing.T) {
	throttled, launched := groupstatus.Reply{Err: errors.New("throttled")}, groupstatus.Reply{Receipt: method.Receipt{Instance: "i-1"}}
	for i, replies := range [][]groupstatus.Reply{{launched, throttled}, {throttled, launched}} {
		for gone, stays := range map[string]string{"first": "second", "second": "first"} {
			t.Run(fmt.Sprintf("request %d is launched, and the %s pod goes", i, gone), func(t *testing.T) {
				d := sizedHarness(t, v1alpha1.MethodAWSLaunch, waitingIn("b", "first", cpu(6)), waitingIn("b", "second", cpu(6)))
				d.round(0)
				d.round(time.Second, replies...)
				d.view.Remove(fx.Pod(gone))
				d.round(time.Second)
				if d.outcomeOf(stays).Order.ID != d.outstanding()[i].ID {
					t.Error("a machine is on its way, and the cloud would be asked for another")
				}
			})
		}
	}
}

func TestAPodThatLeftAFailingRequestDoesNotComeAndGo(t *testing.T) {
	for name, denies := range map[string]func(*plan.Order) bool{
		"a request of over 4 CPUs is denied": func(o *plan.Order) bool { return o.Resources[v1.ResourceCPU] > 4000 },
		"any request for that pod is denied": func(o *plan.Order) bool {
			return slices.ContainsFunc(o.Pods, func(p *plan.Pod) bool { return p.Name == "free" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := sizedHarness(t, v1alpha1.MethodPinned, waitingIn("a", "db", cpu(3)), fx.Disk("free", fx.InZone("a", "b")), fx.Pod("free", cpu(3), fx.Mounts("free")))
			d.round(0)
			for i := range 20 {
				var replies []groupstatus.Reply
				for _, r := range d.outstanding() {
					var reply groupstatus.Reply
					if slices.ContainsFunc(d.plan.Orders, func(o *plan.Order) bool { return o.ID == r.ID && denies(o) }) {
						reply.Err = method.ErrCannotAsk
					}
					replies = append(replies, reply)
				}
				if d.round(time.Second, replies...); i > 0 && (!d.outcomeOf("db").Covered || len(d.status.Requests) != 2) {
					t.Fatalf("after %s db is hidden: %t, and the requests are %v; want true, and one for each pod", d.now.Sub(fx.Now), d.outcomeOf("db").Covered, d.status.Requests)
				}
			}
		})
	}
}
