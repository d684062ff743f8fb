package awslaunch_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/controllers/scaleup/awslaunch"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/sim/aws"
)

var noon = time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)

// defaultGroup has AWS's default settings.
func defaultGroup() aws.Group {
	return aws.Group{Name: "db-asg", Zones: []string{"a", "b", "c"}, MaxSize: 99}
}

func TestALaunchHappensOnlyWhereItIsSafe(t *testing.T) {
	suspended := func(g *aws.Group) { g.RebalanceSuspended = true }
	tests := map[string]struct {
		edit            func(*aws.Group)
		instancesIn     []string
		lastLaunch      time.Duration
		mayHaveLaunched bool
		want, wantWhy   string
	}{
		"into an empty group":        {want: "launch", wantWhy: v1alpha1.ReasonLaunchesPaced},
		"into one of the emptiest":   {instancesIn: []string{"a", "b", "c", "a"}, want: "launch", wantWhy: v1alpha1.ReasonLaunchesPaced},
		"into a fuller zone":         {instancesIn: []string{"a", "c"}, want: "walk", wantWhy: v1alpha1.ReasonWalking},
		"with AZRebalance suspended": {edit: suspended, instancesIn: []string{"c"}, want: "launch", wantWhy: v1alpha1.ReasonLaunchesPaced},
		"suspended on a group that EKS manages": {
			edit:        func(g *aws.Group) { g.RebalanceSuspended, g.Tags = true, map[string]string{"eks:nodegroup-name": "db"} },
			instancesIn: []string{"c"}, want: "walk", wantWhy: v1alpha1.ReasonWalking,
		},
		"a minute after another":     {edit: suspended, lastLaunch: time.Minute, want: "wait 30s", wantWhy: v1alpha1.ReasonLaunchesPaced},
		"a whole pause after it":     {lastLaunch: awslaunch.LaunchPause, want: "launch", wantWhy: v1alpha1.ReasonLaunchesPaced},
		"beside what may be its own": {instancesIn: []string{"c"}, mayHaveLaunched: true, want: "wait 5s", wantWhy: v1alpha1.ReasonLaunchesPaced},
		"with scale-in protection": {
			edit:        func(g *aws.Group) { g.Protected = true },
			instancesIn: []string{"c"}, lastLaunch: time.Second, want: "launch", wantWhy: v1alpha1.ReasonProtectedFromScaleIn,
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			server, request, g := start(t), newRequest(), defaultGroup()
			if tc.edit != nil {
				tc.edit(&g)
			}
			server.SetGroup(g)
			for _, zone := range tc.instancesIn {
				server.AddInstance(g.Name, zone)
			}
			if request.MayHaveLaunched = tc.mayHaveLaunched; tc.lastLaunch > 0 {
				request.LastLaunch = noon.Add(-tc.lastLaunch)
			}
			receipt, err := awslaunch.New(clocktesting.NewFakeClock(noon), leading).Ask(t.Context(), request)
			if err != nil {
				t.Fatal(err)
			}
			got := fmt.Sprint("wait ", receipt.RetryAt.Sub(noon))
			if len(server.Calls(aws.Launch)) > 0 {
				got = "launch"
			} else if receipt.MustWalk {
				got = "walk"
			}
			if got != tc.want || receipt.FullSpeed.Reason != tc.wantWhy {
				t.Errorf("got %q for the reason %s, want %q for %s", got, receipt.FullSpeed.Reason, tc.want, tc.wantWhy)
			}
		})
	}
}

// Whatever is asked and whichever replies are lost, a group with default settings stays even, and never gets two instances within a minute.
func TestLaunchesNeverGiveCauseToTerminate(t *testing.T) {
	launches := 0
	seeded.Check(t, func(rt *rapid.T) (reached bool) {
		now := clocktesting.NewFakeClock(noon)
		server := aws.Start(nil)
		defer server.Close()
		server.Setenv(t.Setenv)
		server.SetGroup(defaultGroup())
		launcher := awslaunch.New(now, leading)

		var last time.Time
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 5), 1, 12).Draw(rt, "requests") {
			now.Step(time.Duration(rapid.IntRange(0, 120).Draw(rt, "seconds")) * time.Second)
			if rapid.Bool().Draw(rt, "reply lost") {
				server.Inject(aws.Launch, aws.ReplyLost, 1)
			}
			request, before := newRequest(), len(server.Instances())
			request.ID, request.Zone = fmt.Sprint("request-", n), defaultGroup().Zones[n%3]
			_, _ = launcher.Ask(t.Context(), request) // What AWS did is what counts.
			if len(server.Instances()) == before {
				continue
			}
			perZone := make([]int, 3)
			for _, instance := range server.Instances() {
				perZone[slices.Index(defaultGroup().Zones, instance.Zone)]++
			}
			if now.Since(last) < awslaunch.LaunchPause || slices.Max(perZone)-slices.Min(perZone) > 1 {
				rt.Fatalf("a launch came %s after the last, and left %v instances in the zones", now.Since(last), perZone)
			}
			last, launches, reached = now.Now(), launches+1, !last.IsZero()
		}
		return reached
	})
	if launches < 100 {
		t.Errorf("only %d launches were judged", launches)
	}
}

func TestATerminatedInstanceIsNoticed(t *testing.T) {
	server, request, launcher := start(t), newRequest(), newLauncher()
	request.Instance = server.AddInstance("db-asg", "c").ID
	for _, want := range []bool{false, true} {
		if receipt, err := launcher.Ask(t.Context(), request); err != nil || receipt.Terminated != want {
			t.Fatalf("got %+v and %v, want terminated to be %t", receipt, err, want)
		}
		server.Terminate(request.Instance)
	}
	if calls := server.Calls(aws.Launch); len(calls) > 0 {
		t.Errorf("got the launches %v, want none", calls)
	}
}

func TestAReplicaThatNoLongerLeadsLaunchesNothing(t *testing.T) {
	server, expired := start(t), errors.New("the lease has run out")
	_, err := awslaunch.New(clock.RealClock{}, func() error { return expired }).Ask(t.Context(), newRequest())
	if !errors.Is(err, expired) || errors.Is(err, method.ErrRefused) || len(server.Calls(aws.Launch)) > 0 {
		t.Errorf("got %v and the launches %v, want the lease's error and none", err, server.Calls(aws.Launch))
	}
}
