package groupstatus_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/groupstatus"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

// harness plays the controller for one group across a, b and c, on a clock of its own.
type harness struct {
	t       *testing.T
	view    cluster.Static
	cluster *simulator.Cluster
	now     time.Time
	memory  groupstatus.Memory
	status  v1alpha1.NodeGroupStatus
	plan    *plan.Plan
}

func newHarness(t *testing.T, by v1alpha1.Method, objects ...runtime.Object) *harness {
	group := fx.Group("db", []string{"a", "b", "c"}, func(g *v1alpha1.NodeGroup) { g.Spec.ScaleUp.Method = by })
	view := fx.View(append(objects, group, fx.Class("gp3"))...)
	return &harness{t: t, view: view, now: fx.Now, cluster: simulator.NewCluster(view.View, groups.NewRegistry(view.View), limits.NewLedger(view.View, clock.RealClock{}))}
}

func waitingIn(zone, name string, edits ...fx.PodEdit) runtime.Object {
	return fx.All(fx.Disk(name, fx.InZone(zone)), fx.Pod(name, append(edits, fx.Mounts(name))...))
}

// round lets time pass, and gives the replies to the outstanding requests in turn.
func (d *harness) round(after time.Duration, replies ...groupstatus.Reply) {
	d.now = d.now.Add(after)
	m := d.cluster.Model(d.now)
	g, byID := m.Catalog.Get("db"), map[string]groupstatus.Reply{}
	for i, reply := range replies {
		byID[d.outstanding()[i].ID] = reply
	}
	var pods []*plan.Pod
	for _, pod := range d.view.UnboundPods() {
		p := plan.NewPod(m, pod, simulator.FullProfile())
		p.Declined = true // So zonewise steps in.
		pods = append(pods, p)
	}
	b := groupstatus.OpenAll(m, func(*groups.Group) groupstatus.Memory { return d.memory }, groupstatus.News{Replies: byID})["db"]
	b.JudgeDeliveries(pods)
	p := plan.Make(plan.Input{
		Model: m, Pods: pods, Groups: map[string]*plan.GroupState{"db": b.State()}, Caps: plan.DefaultCaps(),
	})
	b.Close(p, p.Orders, p.Waits)
	for _, order := range p.Orders {
		b.Ask(order, true)
	}
	written := g.DeepCopy()
	written.Status = *b.Status
	d.view.Put(written)
	d.memory, d.status, d.plan = b.Memory, *b.Status, p
}

func (d *harness) restart() { d.memory = groupstatus.Memory{} }

func (d *harness) join(name, zone string, edits ...fx.NodeEdit) {
	node := fx.Node(name, zone, edits...)
	node.CreationTimestamp = metav1.NewTime(d.now.Add(time.Second))
	d.view.Put(node)
}

func (d *harness) outstanding() []v1alpha1.Request {
	return slices.DeleteFunc(slices.Clone(d.status.Requests), func(r v1alpha1.Request) bool { return !r.Outstanding() })
}

func (d *harness) want(unavailable string, requests ...string) {
	d.t.Helper()
	var got []string
	for _, r := range d.status.Requests {
		got = append(got, fmt.Sprint(r.Zone, " ", r.State))
	}
	if diff := cmp.Diff(requests, got); diff != "" || d.status.UnavailableZones != unavailable {
		d.t.Fatalf("after %s: Unavailable zones are %q, want %q; requests (-want +got):\n%s", d.now.Sub(fx.Now), d.status.UnavailableZones, unavailable, diff)
	}
}

func (d *harness) wantFailures(zone string, want ...v1alpha1.FailureReason) {
	d.t.Helper()
	var got []v1alpha1.FailureReason
	for _, f := range d.status.Zone(zone).Failures {
		got = append(got, f.Reason)
	}
	if !slices.Equal(got, want) {
		d.t.Fatalf("after %s: zone %s has the failures %v, want %v", d.now.Sub(fx.Now), zone, d.status.Zone(zone).Failures, want)
	}
}

func TestAMarkLastsHalfAnHourAfterTheLastFailure(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodNone, waitingIn("b", "db"))
	d.round(0)
	d.round(14 * time.Minute)
	d.want("")
	d.round(time.Minute)
	d.want("b")
	d.round(15 * time.Minute) // The pod still waits, and fails again.
	d.view.Remove(fx.Pod("db"))
	d.restart()
	d.round(29 * time.Minute)
	d.want("b")
	d.round(time.Minute)
	d.want("")
}

func TestTheClockSurvivesARestartAndRunsWhileANodeBoots(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodPinned, waitingIn("b", "db"))
	d.round(0)
	d.round(10 * time.Minute)
	d.join("b1", "b", fx.Ready(v1.ConditionFalse))
	d.restart()
	d.round(time.Minute)
	d.want("", "b Delivered")
	d.round(5 * time.Minute)
	d.want("b", "b Delivered")
	d.join("b1", "b")
	d.round(time.Second)
	d.want("", "b Delivered")
}

func TestAnOldLargePodsWaitDoesNotCountForANewSmallOne(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodNone, waitingIn("b", "large", fx.Requests(v1.ResourceCPU, "500")))
	d.round(0)
	d.view.Put(fx.Flatten(waitingIn("b", "small"))...)
	d.round(14 * time.Minute)
	d.round(time.Minute)
	failures := d.status.Zone("b").Failures
	if len(failures) != 1 || failures[0].Size.Cpu().String() != "500" {
		t.Fatalf("got the failures %v, want only the large pod's", failures)
	}
}

func TestAWithdrawnRequestCountsForAnHour(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodPinned, waitingIn("b", "db"))
	d.round(0)
	d.view.Remove(fx.Pod("db"))
	d.round(59 * time.Minute)
	d.want("", "b Withdrawn")
	d.round(time.Minute)
	d.want("")
}

func TestANodeFromBeforeARequestDoesNotAnswerItAfterARestart(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodPinned, waitingIn("b", "db"), fx.Node("b1", "b", fx.Tainted("builds")))
	d.round(0)
	d.restart()
	d.round(time.Minute)
	d.want("", "b Open")
}

func TestRepliesOfTheCloud(t *testing.T) {
	for name, c := range map[string]struct {
		reply           groupstatus.Reply
		wantRequest     string
		wantUnavailable string
		wantSameToken   bool
		wantReady       metav1.ConditionStatus
	}{
		"launched":   {groupstatus.Reply{Receipt: method.Receipt{Instance: "i-1"}}, "b Launched", "", true, metav1.ConditionTrue},
		"refused":    {groupstatus.Reply{Err: method.ErrRefused}, "b Open", "b", false, metav1.ConditionTrue},
		"denied":     {groupstatus.Reply{Err: method.ErrCannotAsk}, "b Open", "", true, metav1.ConditionFalse},
		"reply lost": {groupstatus.Reply{Err: errors.New("EOF")}, "b Open", "", true, metav1.ConditionTrue},
	} {
		t.Run(name, func(t *testing.T) {
			d := newHarness(t, v1alpha1.MethodAWSLaunch, waitingIn("b", "db"))
			d.round(0)
			token := d.outstanding()[0].ID
			d.round(time.Second, c.reply)
			d.want(c.wantUnavailable, c.wantRequest)
			if same, ready := d.outstanding()[0].ID == token, d.status.Conditions[0].Status; same != c.wantSameToken || ready != c.wantReady {
				t.Errorf("same token is %t and Ready is %s, want %t and %s", same, ready, c.wantSameToken, c.wantReady)
			}
		})
	}
}

func TestALaunchIsAnsweredOnlyByItsOwnMachine(t *testing.T) {
	machine := func(id string) fx.NodeEdit { return func(n *v1.Node) { n.Spec.ProviderID = "aws:///b/" + id } }
	d := newHarness(t, v1alpha1.MethodAWSLaunch, waitingIn("b", "db"))
	d.round(0)
	d.round(time.Second, groupstatus.Reply{Receipt: method.Receipt{Instance: "i-1"}})
	d.join("other", "b", machine("i-2"))
	d.round(time.Minute)
	d.want("", "b Launched")
	d.join("ours", "b", machine("i-1"))
	d.round(time.Minute)
	d.want("", "b Delivered")
}

func TestALaunchThatMayHaveHappenedIsKeptForTheNextPod(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodAWSLaunch, waitingIn("b", "db"))
	d.round(0)
	token := d.outstanding()[0].ID
	d.round(time.Second, groupstatus.Reply{Err: errors.New("EOF")})
	d.round(time.Minute)
	d.view.Remove(fx.Pod("db"))
	d.round(time.Second, groupstatus.Reply{Err: method.ErrCannotAsk})
	d.view.Put(fx.Flatten(waitingIn("b", "next"))...)
	d.round(time.Minute)
	if d.want("", "b Open"); d.outstanding()[0].ID != token {
		t.Error("the next pod got a new token, and so could get a second machine")
	}
}

func TestAMachineThatNeverJoinsIsLost(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodAWSLaunch, waitingIn("b", "db"))
	d.round(0)
	d.round(time.Second, groupstatus.Reply{Receipt: method.Receipt{Instance: "i-1"}})
	d.round(15 * time.Minute)
	d.want("b", "b Lost", "b Open")
}

func TestAWalk(t *testing.T) {
	for name, c := range map[string]struct {
		landings        []string
		wantUnavailable string
		wantRequests    []string
	}{
		"goes on while nodes land in balance": {[]string{"a", "b"}, "", []string{"c Delivered", "c Delivered", "c Open"}},
		"ends in its zone":                    {[]string{"a", "c"}, "", []string{"c Delivered", "c Delivered"}},
		"gives up when its zone is skipped":   {[]string{"a", "b", "a"}, "c", []string{"c Delivered", "c Delivered", "c Delivered"}},
		"gives up in a zone not listed":       {[]string{"d"}, "c", []string{"c Delivered"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newHarness(t, v1alpha1.MethodWalk, waitingIn("c", "db"))
			d.round(0)
			for i, zone := range c.landings {
				d.join(fmt.Sprint("n", i), zone)
				d.restart()
				d.round(time.Minute)
			}
			d.want(c.wantUnavailable, c.wantRequests...)
		})
	}
}

func TestAWalkThatIsTooLongDoesNotStart(t *testing.T) {
	full := fx.Times(6, "a", func(name string) runtime.Object { return fx.Node(name, "a", fx.Has(v1.ResourcePods, "0")) })
	d := newHarness(t, v1alpha1.MethodWalk, waitingIn("a", "db"), full)
	d.round(0)
	d.want("")
	d.round(15 * time.Minute)
	d.want("a")
}

func TestANodeAnswersTheRequestThatItSuits(t *testing.T) {
	arch := func(name string) fx.Labels { return fx.Labels{v1.LabelArchStable: name} }
	d := newHarness(t, v1alpha1.MethodPinned, waitingIn("b", "first", fx.Selects(arch("arm64"))), waitingIn("b", "second", fx.Selects(arch("amd64"))))
	d.round(0)
	d.join("b1", "b", fx.NodeLabels(arch("amd64")))
	d.round(time.Minute)
	d.want("", "b Open", "b Delivered")
}

func TestANodeJoinsThoughThePodThatWaitedOnItIsLeftOver(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodNone, waitingIn("b", "db"))
	d.round(0)
	d.round(15 * time.Minute)
	d.join("b1", "b", fx.Ready(v1.ConditionFalse))
	d.round(time.Minute)
	d.want("b")
	d.join("b1", "b")
	d.view.Put(fx.Pod("rival", fx.On("b1"), fx.Requests(v1.ResourceCPU, "8")))
	d.round(time.Minute)
	d.wantFailures("b", v1alpha1.FailureDeadlinePassed)
}

func TestAMissingDriverMarksTheZoneOnlyForItsOwnPods(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodNone, waitingIn("b", "db"), fx.Driver("ebs.csi.aws.com", false))
	d.round(0)
	d.join("b1", "b")
	d.round(time.Minute)
	d.round(20 * time.Minute)
	if failures := d.status.Zone("b").Failures; len(failures) != 1 || !slices.Equal(failures[0].Choices, []string{"CSI driver ebs.csi.aws.com"}) {
		t.Fatalf("got the failures %v, want one for the driver's pods", failures)
	}
}

func TestOnlyThePodsDeadlineRunsWhileARequestCannotBeMade(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodPinned, waitingIn("b", "db"))
	d.round(0)
	d.round(time.Second, groupstatus.Reply{Err: errors.New("failed calling webhook")})
	d.round(time.Hour)
	d.wantFailures("b", v1alpha1.FailureDeadlinePassed)
}

func TestABootingNodeOfNoGroupAnswersNothing(t *testing.T) {
	d := newHarness(t, v1alpha1.MethodPinned, waitingIn("b", "db"))
	d.view.Put(fx.Group("db", []string{"b"}, fx.GroupLabels(fx.Labels{"pool": "db"})))
	d.join("stranger", "b", fx.Ready(v1.ConditionFalse))
	d.round(time.Minute)
	d.want("", "b Open")
}
