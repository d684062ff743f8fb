package awslaunch_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/controllers/scaleup/awslaunch"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/sim/aws"
)

// outcome is what the controller makes of an Ask.
type outcome string

const (
	launched  outcome = "launched"
	refused   outcome = "refused"
	cannotAsk outcome = "cannot ask"
	unsure    outcome = "unsure"
	nothing   outcome = "nothing"
)

func outcomeOf(receipt method.Receipt, err error) outcome {
	switch {
	case errors.Is(err, method.ErrRefused):
		return refused
	case errors.Is(err, method.ErrCannotAsk):
		return cannotAsk
	case err != nil:
		return unsure
	case receipt.Instance != "":
		return launched
	}
	return nothing
}

// group is one into which any launch is safe.
func group(maxSize int) aws.Group {
	return aws.Group{Name: "db-asg", Zones: []string{"a", "b", "c"}, MaxSize: maxSize, Protected: true}
}

func leading() error { return nil }

func newLauncher() *awslaunch.Launcher { return awslaunch.New(clock.RealClock{}, leading) }

func start(t *testing.T) *aws.Server {
	server := aws.Start(nil)
	t.Cleanup(server.Close)
	server.Setenv(t.Setenv)
	server.SetGroup(group(9))
	return server
}

func newRequest() *method.Request {
	return &method.Request{ID: "request-1", Zone: "c", PodsHidden: true, Group: &v1alpha1.NodeGroup{
		Spec: v1alpha1.NodeGroupSpec{ScaleUp: v1alpha1.ScaleUp{AutoScalingGroup: "db-asg"}},
	}}
}

func nodeOf(instance aws.Instance) *v1.Node {
	return &v1.Node{Spec: v1.NodeSpec{ProviderID: instance.ProviderID()}}
}

func TestAsk(t *testing.T) {
	tests := map[string]struct {
		arrange func(*aws.Server, *method.Request)
		env     map[string]string
		// restart gives each Ask a new Launcher, as after a crash.
		restart bool
		// want has an entry for each Ask, all with one ID.
		want []outcome
		// wantText is in the last error.
		wantText      string
		wantCalls     int
		wantInstances int
	}{
		"a repeat gets the same instance": {
			want: []outcome{launched, launched}, wantCalls: 2, wantInstances: 1,
		},
		"pods that autoscalers still see": {
			arrange: func(_ *aws.Server, r *method.Request) { r.PodsHidden = false },
			want:    []outcome{nothing},
		},
		"a capacity error inside a successful reply": {
			arrange: func(s *aws.Server, _ *method.Request) { s.SetCapacity("c", false) },
			want:    []outcome{refused}, wantCalls: 1,
			wantText: "launched nothing in c (InsufficientInstanceCapacity: There is not enough m6i.2xlarge capacity in c): wait for capacity",
		},
		"partial success": {
			arrange: func(s *aws.Server, _ *method.Request) { s.Inject(aws.Launch, aws.Partial, 1) },
			want:    []outcome{launched}, wantCalls: 1, wantInstances: 1,
		},
		"throttling": {
			arrange: func(s *aws.Server, _ *method.Request) {
				s.Inject(aws.Describe, aws.Throttled, 1)
				s.Inject(aws.Launch, aws.Throttled, 1)
			},
			want: []outcome{unsure, unsure, launched}, wantText: "Throttling", wantCalls: 2, wantInstances: 1,
		},
		"throttling leaves no doubt for a denial to heed": {
			arrange: func(s *aws.Server, _ *method.Request) {
				s.Inject(aws.Launch, aws.Throttled, 1)
				s.Inject(aws.Launch, aws.Denied, 1)
			},
			want: []outcome{unsure, cannotAsk}, wantCalls: 2,
		},
		"a reply lost after the launch, and the call still in progress": {
			arrange: func(s *aws.Server, _ *method.Request) {
				s.Inject(aws.Launch, aws.ReplyLost, 1)
				s.Inject(aws.Launch, aws.InProgress, 1)
			},
			restart: true,
			want:    []outcome{unsure, unsure, launched}, wantText: "IdempotentCallInProgress", wantCalls: 3, wantInstances: 1,
		},
		"a reply with only the token": {
			arrange: func(s *aws.Server, _ *method.Request) { s.Inject(aws.Launch, aws.Unfinished, 1) },
			want:    []outcome{unsure, launched}, wantText: "has not finished", wantCalls: 2, wantInstances: 1,
		},
		"a lost reply to the call that filled the group": {
			arrange: func(s *aws.Server, _ *method.Request) {
				s.SetGroup(group(1))
				s.Inject(aws.Launch, aws.ReplyLost, 1)
			},
			restart: true,
			want:    []outcome{unsure, launched}, wantCalls: 2, wantInstances: 1,
		},
		"the same, if AWS checks the size before the token": {
			arrange: func(s *aws.Server, _ *method.Request) {
				s.SetGroup(group(1))
				s.Inject(aws.Launch, aws.ReplyLost, 1)
				s.Inject(aws.Launch, aws.SizeBeforeToken, aws.Always)
			},
			restart: true,
			want:    []outcome{unsure, unsure}, wantText: "an instance is starting", wantCalls: 2, wantInstances: 1,
		},
		"a denial after a lost reply promises nothing": {
			arrange: func(s *aws.Server, _ *method.Request) {
				s.Inject(aws.Launch, aws.ReplyLost, 1)
				s.Inject(aws.Launch, aws.Denied, 1)
			},
			want: []outcome{unsure, unsure, launched}, wantText: "may have launched an instance", wantCalls: 3, wantInstances: 1,
		},
		"denied the launch": {
			arrange: func(s *aws.Server, _ *method.Request) { s.Inject(aws.Launch, aws.Denied, 1) },
			want:    []outcome{cannotAsk, launched}, wantText: "allow autoscaling:LaunchInstances", wantCalls: 2, wantInstances: 1,
		},
		"denied the description": {
			arrange: func(s *aws.Server, _ *method.Request) { s.Inject(aws.Describe, aws.Denied, 1) },
			want:    []outcome{cannotAsk}, wantText: "allow autoscaling:DescribeAutoScalingGroups",
		},
		"a group at its maximum, whose instances are all accounted for": {
			arrange: func(s *aws.Server, r *method.Request) {
				s.SetGroup(group(4))
				s.AddInstance("db-asg", "a")
				r.Full = []*v1.Node{nodeOf(s.AddInstance("db-asg", "c"))}
				r.Refusers = []*v1.Node{nodeOf(s.AddInstance("db-asg", "c"))}
				r.Group.Status.Requests = []v1alpha1.Request{{ID: "request-0", Instance: s.AddInstance("db-asg", "c").ID}}
			},
			want: []outcome{refused}, wantText: "maximum size of 4: raise its MaxSize", wantInstances: 4,
		},
		"a group that is not there": {
			arrange: func(s *aws.Server, _ *method.Request) { s.DeleteGroup("db-asg") },
			want:    []outcome{cannotAsk}, wantText: `region us-east-1 has no Auto Scaling group "db-asg"`,
		},
		"a zone that the group does not span": {
			arrange: func(_ *aws.Server, r *method.Request) { r.Zone = "d" },
			want:    []outcome{refused}, wantText: "spans a, b, c, and not d",
		},
		"a group with a warm pool": {
			arrange: func(s *aws.Server, _ *method.Request) {
				s.SetGroup(aws.Group{Name: "db-asg", Zones: []string{"c"}, MaxSize: 9, WarmPool: true})
			},
			want: []outcome{cannotAsk}, wantText: "warm pool: change that, or use the method Walk",
		},
		"a call that AWS finds invalid": {
			arrange: func(_ *aws.Server, r *method.Request) { r.ID = strings.Repeat("x", 65) },
			want:    []outcome{cannotAsk}, wantText: "ValidationError: ClientToken", wantCalls: 1,
		},
		"no region": {
			env:  map[string]string{"AWS_REGION": "", "AWS_DEFAULT_REGION": ""},
			want: []outcome{cannotAsk}, wantText: "set AWS_REGION",
		},
		"no credentials": {
			env:  map[string]string{"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
			want: []outcome{cannotAsk}, wantText: "give the scheduler's service account an IAM role",
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			server, request, launcher := start(t), newRequest(), newLauncher()
			for key, value := range tc.env {
				t.Setenv(key, value)
			}
			if tc.arrange != nil {
				tc.arrange(server, request)
			}

			var got []outcome
			var text string
			for range tc.want {
				if tc.restart {
					launcher = newLauncher()
				}
				receipt, err := launcher.Ask(t.Context(), request)
				got = append(got, outcomeOf(receipt, err))
				if err != nil {
					text = err.Error()
				} else if receipt.Instance != "" && receipt.Instance != server.Instances()[0].ID {
					t.Errorf("the receipt names %s, and AWS has %v", receipt.Instance, server.Instances())
				}
			}

			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("outcomes (-want +got):\n%s\nlast error: %s", diff, text)
			}
			if !strings.Contains(text, tc.wantText) {
				t.Errorf("the last error is %q, want %q in it", text, tc.wantText)
			}
			if calls, instances := len(server.Calls(aws.Launch)), len(server.Instances()); calls != tc.wantCalls || instances != tc.wantInstances {
				t.Errorf("got %d calls and %d instances, want %d and %d", calls, instances, tc.wantCalls, tc.wantInstances)
			}
		})
	}
}

func TestWhatIsSent(t *testing.T) {
	server := start(t)
	if _, err := newLauncher().Ask(t.Context(), newRequest()); err != nil {
		t.Fatal(err)
	}
	want := []aws.Call{{Action: aws.Launch, Form: url.Values{
		"Action": {"LaunchInstances"}, "Version": {"2011-01-01"},
		"AutoScalingGroupName": {"db-asg"}, "AvailabilityZones.member.1": {"c"},
		"ClientToken": {"request-1"}, "RequestedCapacity": {"1"}, "RetryStrategy": {"none"},
	}}}
	if diff := cmp.Diff(want, server.Calls(aws.Launch)); diff != "" {
		t.Errorf("calls (-want +got):\n%s", diff)
	}
}

// askUpTo starts an Ask, and returns once its call is held at the stage.
func askUpTo(ctx context.Context, t *testing.T, server *aws.Server, stage aws.Stage) (*aws.Gate, <-chan outcome) {
	gate, result := server.Hold(stage), make(chan outcome, 1)
	t.Cleanup(gate.Open)
	go func() { result <- outcomeOf(newLauncher().Ask(ctx, newRequest())) }()
	select {
	case <-gate.Reached:
	case got := <-result:
		t.Fatalf("Ask came to %q before its call was held", got)
	}
	return gate, result
}

func TestAGroupThatFillsDuringTheCallRefuses(t *testing.T) {
	server := start(t)
	server.SetGroup(group(1))
	gate, result := askUpTo(t.Context(), t, server, aws.BeforeLaunch)
	server.Grow("db-asg", 1)
	gate.Open()
	if got := <-result; got != refused {
		t.Errorf("got %q, want %q", got, refused)
	}
}

func TestADeadlinePromisesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, result := askUpTo(ctx, t, start(t), aws.AfterLaunch)
	cancel()
	if got := <-result; got != unsure {
		t.Errorf("got %q, want %q", got, unsure)
	}
}

// Whatever goes wrong, one ID gets at most one instance, and a refusal means that it got none.
func TestOneInstanceUnderAnyFaults(t *testing.T) {
	faults := rapid.SampledFrom([]aws.Fault{aws.Throttled, aws.Denied, aws.InProgress, aws.ReplyLost, aws.Unfinished, aws.Partial, aws.SizeBeforeToken})
	seeded.Check(t, func(rt *rapid.T) (reached bool) {
		server := aws.Start(nil)
		defer server.Close()
		server.Setenv(t.Setenv)
		server.SetGroup(group(rapid.SampledFrom([]int{2, 2, 1, 0}).Draw(rt, "maximum size")))
		server.SetCapacity("c", rapid.SampledFrom([]bool{true, true, true, false}).Draw(rt, "capacity"))

		launcher := newLauncher()
		for _, fault := range rapid.SliceOfN(faults, 3, 5).Draw(rt, "faults") {
			server.Heal()
			server.Inject(rapid.SampledFrom([]aws.Action{aws.Launch, aws.Launch, aws.Describe}).Draw(rt, "action"), fault, 1)
			if rapid.Bool().Draw(rt, "restart") {
				launcher = newLauncher()
			}
			reached = reached || len(server.Instances()) > 0 // This request could launch a second one.
			got, instances := outcomeOf(launcher.Ask(t.Context(), newRequest())), len(server.Instances())
			if instances > 1 || got == refused && instances > 0 || got == launched && instances == 0 {
				rt.Fatalf("Ask came to %q with %d instances", got, instances)
			}
		}
		return reached
	})
}
