package cloud_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
	"zonewise.dev/zonewise/test/sim/aws"
)

const (
	nodeGroup  = "pool"
	cloudGroup = "pool-asg"
)

var threeZones = []string{"a", "b", "c"}

// launchCase is one group across three zones, at zero, and a pod whose disk is in the zone that balancing would reach last.
// An instance gets no node until boot, so that a test sees what zonewise does in between.
type launchCase struct {
	*rig.Case
	aws   *aws.Server
	world *sim.World
}

func newLaunchCase(t *testing.T, maxSize int) *launchCase {
	c := &launchCase{Case: cluster.Case(t)}
	labels := fx.Labels{"pool": "db"}
	var err error
	c.world, err = sim.Start(t.Context(), cluster.Kube, sim.Group{Name: cloudGroup, Zones: threeZones, Labels: labels})
	c.Must(err)
	t.Cleanup(c.world.Stop)
	c.aws = startAWS(c.Case, nil)
	c.aws.SetGroup(aws.Group{Name: cloudGroup, Zones: threeZones, MaxSize: maxSize, RebalanceSuspended: true})
	c.Create(fx.Class(fx.DefaultClass), fx.Disk("data", "c"), fx.Pod("db", "data"),
		fx.Group(nodeGroup, threeZones...).WithLabels(labels).WithMethod(v1alpha1.MethodAWSLaunch).
			With(func(spec *v1alpha1.NodeGroupSpec) { spec.ScaleUp.AutoScalingGroup = cloudGroup }))
	return c
}

func (c *launchCase) run() *rig.Process {
	return c.Run(rig.Scheduler{Env: c.aws.Env()})
}

func (c *launchCase) status() *v1alpha1.NodeGroupStatus {
	return &rig.Get[v1alpha1.NodeGroup](c.Case, nodeGroup).Status
}

// requestsAre holds when those with an instance, or still outstanding, are the given ones, each as "zone state instance".
func (c *launchCase) requestsAre(want ...string) rig.Condition {
	return rig.Equal("requests", want, func() ([]string, error) {
		var got []string
		for _, r := range c.status().Requests {
			if r.Outstanding() || r.Instance != "" {
				got = append(got, strings.TrimSpace(fmt.Sprintln(r.Zone, r.State, r.Instance)))
			}
		}
		return got, nil
	})
}

func (c *launchCase) instancesIn(zones ...string) rig.Condition {
	return rig.Equal("zones of the instances", zones, func() ([]string, error) {
		var got []string
		for _, instance := range c.aws.Instances() {
			got = append(got, instance.Zone)
		}
		return got, nil
	})
}

func (c *launchCase) readyIs(want metav1.ConditionStatus, text string) rig.Condition {
	return func() error {
		ready := meta.FindStatusCondition(c.status().Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.Status != want || !strings.Contains(ready.Message, text) {
			return fmt.Errorf("Ready is %+v, want %s with %q", ready, want, text)
		}
		return nil
	}
}

// awaitLaunch waits until zonewise has recorded the one instance, and returns it.
func (c *launchCase) awaitLaunch() aws.Instance {
	c.Helper()
	c.Eventually(c.instancesIn("c"))
	instance := c.aws.Instances()[0]
	c.Eventually(c.requestsAre("c Launched " + instance.ID))
	c.Reason("db", v1alpha1.PodReasonWaitingForNode)
	return instance
}

// finishWith boots the instance, and requires that the pod runs there and that nothing else was ever bought.
func (c *launchCase) finishWith(instance aws.Instance) {
	c.Helper()
	machine, err := c.world.Cloud.LaunchAs(instance.ID, instance.Group, instance.Zone)
	c.Must(err)
	c.Bound("db", machine.Node)
	c.Eventually(rig.PodIs(c.Case, "db", "phase", v1.PodRunning, func(p *v1.Pod) v1.PodPhase { return p.Status.Phase }))
	c.Eventually(c.requestsAre("c Delivered " + instance.ID))
	c.Eventually(c.readyIs(metav1.ConditionTrue, ""))
	c.Stays(c.instancesIn("c"))
	if unavailable := c.status().UnavailableZones; unavailable != "" {
		c.Errorf("zones %s are Unavailable, want none", unavailable)
	}
}

func (c *launchCase) requireOneToken() {
	c.Helper()
	tokens := sets.New[string]()
	for _, call := range c.aws.Calls(aws.Launch) {
		tokens.Insert(call.Form.Get("ClientToken"))
	}
	if want := sets.New(c.status().Requests[0].ID); !tokens.Equal(want) {
		c.Errorf("the calls had the tokens %v, want only the request's %v", sets.List(tokens), sets.List(want))
	}
}

func TestATerminatedInstanceEndsARequestThatNoPodWaitsFor(t *testing.T) {
	c := newLaunchCase(t, 9)
	c.run()
	instance := c.awaitLaunch()
	c.Delete(fx.Pod("db"))
	c.Eventually(rig.Equal("waiting pods", 0, func() (int32, error) { return c.status().WaitingPods, nil }))
	c.aws.Terminate(instance.ID)
	c.Eventually(c.requestsAre("c Lost " + instance.ID))
}

func TestOneInstanceDespiteAFault(t *testing.T) {
	tests := map[string]struct {
		fault   aws.Fault
		maxSize int
		// wantFailure is in an OrderFailed event.
		wantFailure string
	}{
		"partial success":                        {fault: aws.Partial, maxSize: 9},
		"throttling":                             {fault: aws.Throttled, maxSize: 9, wantFailure: "Throttling"},
		"a reply lost after the launch":          {fault: aws.ReplyLost, maxSize: 9, wantFailure: "will be made again"},
		"a lost reply that has filled the group": {fault: aws.ReplyLost, maxSize: 1, wantFailure: "will be made again"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			c := newLaunchCase(t, tc.maxSize)
			c.aws.Inject(aws.Launch, tc.fault, 1)
			c.run()
			instance := c.awaitLaunch()
			c.Told(nodeGroup, string(v1alpha1.EventNodeOrdered))
			if tc.wantFailure != "" {
				c.Told(nodeGroup, string(v1alpha1.EventOrderFailed), tc.wantFailure)
			}
			c.finishWith(instance)
			c.requireOneToken()
		})
	}
}

func TestARefusalMakesTheZoneUnavailable(t *testing.T) {
	tests := map[string]struct {
		arrange       func(*aws.Server)
		wantText      string
		wantInstances []string
	}{
		"a capacity error inside a successful reply": {
			arrange:  func(s *aws.Server) { s.SetCapacity("c", false) },
			wantText: "InsufficientInstanceCapacity",
		},
		"a group at its maximum": {
			arrange:  func(s *aws.Server) { s.Grow(cloudGroup, 2) },
			wantText: "raise its MaxSize", wantInstances: []string{"a", "b"},
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			c := newLaunchCase(t, 2)
			tc.arrange(c.aws)
			c.run()
			c.Eventually(func() error {
				zone := c.status().Zone("c")
				if zone == nil || zone.State != v1alpha1.ZoneUnavailable || !slices.ContainsFunc(zone.Failures, func(f v1alpha1.Failure) bool {
					return f.Reason == v1alpha1.FailureCloudRefused && strings.Contains(f.Message, tc.wantText)
				}) {
					return fmt.Errorf("zone c is %+v, want it Unavailable for %q", zone, tc.wantText)
				}
				return nil
			})
			c.Told(nodeGroup, string(v1alpha1.EventZoneUnavailable), tc.wantText)
			c.Stays(c.instancesIn(tc.wantInstances...))
			if got := c.status().UnavailableZones; got != "c" {
				t.Errorf("the Unavailable zones are %q, want only c", got)
			}
		})
	}
}

func TestDeniedAccessIsTheGroupsFaultAndNotTheZones(t *testing.T) {
	c := newLaunchCase(t, 9)
	c.aws.Inject(aws.Launch, aws.Denied, aws.Always)
	c.run()
	const cure = "allow autoscaling:LaunchInstances"
	c.Eventually(c.readyIs(metav1.ConditionFalse, cure))
	c.Told(nodeGroup, string(v1alpha1.EventOrderFailed), cure)
	if unavailable := c.status().UnavailableZones; unavailable != "" {
		t.Errorf("zones %s are Unavailable, want none", unavailable)
	}

	c.aws.Heal()
	c.finishWith(c.awaitLaunch())
}

func TestACrashNeitherLosesNorRepeatsTheLaunch(t *testing.T) {
	// killAt kills the scheduler while its call is held at a stage, and lets the call finish.
	killAt := func(stage aws.Stage) func(*launchCase) *rig.Process {
		return func(c *launchCase) *rig.Process {
			gate := c.aws.Hold(stage)
			defer gate.Open()
			scheduler := c.run()
			c.Eventually(func() error {
				select {
				case <-gate.Reached:
					return nil
				default:
					return fmt.Errorf("no call has come to %s", stage)
				}
			})
			c.Must(c.requestsAre("c Open")())
			scheduler.Kill()
			return scheduler
		}
	}
	tests := map[string]func(*launchCase) *rig.Process{
		"before the call": func(c *launchCase) *rig.Process {
			c.aws.Inject(aws.Describe, aws.Throttled, aws.Always)
			defer c.aws.Heal()
			scheduler := c.run()
			c.Eventually(c.requestsAre("c Open"))
			scheduler.Kill()
			return scheduler
		},
		"during the call, before the launch": killAt(aws.BeforeLaunch),
		"during the call, after the launch":  killAt(aws.AfterLaunch),
		"after the call": func(c *launchCase) *rig.Process {
			scheduler := c.run()
			c.awaitLaunch()
			return scheduler
		},
	}
	for name, crash := range tests {
		t.Run(name, func(t *testing.T) {
			c := newLaunchCase(t, 9)
			c.Must(crash(c).Restart())
			// A pod that no group can serve shows that the new process is at work before the node joins.
			c.Create(fx.Disk("elsewhere", "d"), fx.Pod("probe", "elsewhere"))
			c.Needs("probe", "d")
			c.finishWith(c.awaitLaunch())
			c.requireOneToken()
		})
	}
}

func (c *launchCase) fullSpeedIs(reason string) rig.Condition {
	return func() error {
		if got := meta.FindStatusCondition(c.status().Conditions, v1alpha1.ConditionFullSpeed); got == nil || got.Reason != reason {
			return fmt.Errorf("FullSpeed is %+v, want the reason %s", got, reason)
		}
		return nil
	}
}

func TestASecondLaunchWaitsForTheAutoscalerToSeeTheFirst(t *testing.T) {
	c := newLaunchCase(t, 9)
	scheduler := c.run()
	first := "c Launched " + c.awaitLaunch().ID
	scheduler.Kill()
	c.Create(fx.Disk("more", "b"), fx.Pod("second", "more"))
	c.Must(scheduler.Restart())
	c.Eventually(c.requestsAre(first, "b Open"))
	c.Reason("second", v1alpha1.PodReasonWaitingForNode)
	c.Eventually(c.fullSpeedIs(v1alpha1.ReasonLaunchesPaced))
	c.Stays(c.instancesIn("c"))
}

func TestAProtectedGroupLaunchesAtFullSpeed(t *testing.T) {
	c := newLaunchCase(t, 9)
	c.aws.SetGroup(aws.Group{Name: cloudGroup, Zones: threeZones, MaxSize: 9, Protected: true})
	c.run()
	c.awaitLaunch()
	c.Create(fx.Disk("more", "b"), fx.Pod("second", "more"))
	c.Must(rig.Within(c.Context(), time.Minute, c.instancesIn("c", "b")))
	c.Eventually(c.fullSpeedIs(v1alpha1.ReasonProtectedFromScaleIn))
}

func TestARequestWalksWhereALaunchWouldBeRebalanced(t *testing.T) {
	c := newLaunchCase(t, 9)
	c.aws.SetGroup(aws.Group{Name: cloudGroup, Zones: threeZones, MaxSize: 9})
	c.aws.AddInstance(cloudGroup, "c")
	c.run()
	c.Eventually(c.fullSpeedIs(v1alpha1.ReasonWalking))
	c.Requested("")
	if calls := c.aws.Calls(aws.Launch); len(calls) > 0 {
		t.Errorf("got the launches %v, want none", calls)
	}
}

func TestARequestEndsWithItsInstance(t *testing.T) {
	c := newLaunchCase(t, 9)
	c.run()
	instance := c.awaitLaunch()
	c.aws.Terminate(instance.ID)
	c.Must(rig.Within(c.Context(), time.Minute, c.requestsAre("c Lost "+instance.ID, "c Open")))
	c.Told(nodeGroup, string(v1alpha1.EventOrderFailed), instance.ID, "terminated")
}

// The group is on the last page of the listing, and the hook boots its node as AWS would.
func TestADiscoveredGroupGetsItsNode(t *testing.T) {
	c := cluster.Case(t)
	world, err := sim.Start(t.Context(), cluster.Kube, sim.Group{Name: "z-db", Zones: threeZones, Labels: fx.Labels{"pool": "z-db"}})
	c.Must(err)
	t.Cleanup(world.Stop)
	server := startAWS(c, func(i aws.Instance) {
		if _, err := world.Cloud.LaunchAs(i.ID, i.Group, i.Zone); err != nil {
			t.Error(err)
		}
	})
	for i := range 2 * aws.PageSize {
		server.SetGroup(taggedGroup(fmt.Sprint("web-", i), threeZones...))
	}
	server.SetGroup(taggedGroup("z-db", threeZones...))
	c.Create(fx.Class(fx.DefaultClass), fx.Disk("data", "c"), fx.Pod("db", "data").WithNodeSelector(fx.Labels{"pool": "z-db"}))

	c.Run(rig.Scheduler{Env: server.Env(), Args: []string{"--discover=aws", "--discover-aws-tags=" + clusterTag}})
	c.Bound("db", "z-db-1")
	c.Told("aws-z-db", string(v1alpha1.EventNodeOrdered))
	c.Stays(rig.Equal("instances", 1, func() (int, error) { return len(server.Instances()), nil }))
}
