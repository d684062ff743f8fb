package aws_test

import (
	"errors"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/google/go-cmp/cmp"

	"zonewise.dev/zonewise/test/sim/aws"
)

func TestGrowBalancesZones(t *testing.T) {
	tests := map[string]struct {
		existing, exhausted []string
		by                  int
		want                []string
	}{
		"from zero, in the order listed":      {by: 4, want: []string{"a", "b", "c", "a"}},
		"the emptiest zone first":             {existing: []string{"a", "a", "b"}, by: 3, want: []string{"c", "b", "c"}},
		"around a zone with no capacity":      {exhausted: []string{"a"}, by: 3, want: []string{"b", "c", "b"}},
		"nowhere when no zone has capacity":   {exhausted: []string{"a", "b", "c"}, by: 1},
		"no further than the group's maximum": {existing: []string{"a", "a", "a", "a", "b"}, by: 3, want: []string{"c"}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			var got []string
			server := aws.Start(func(i aws.Instance) { got = append(got, i.Zone) })
			defer server.Close()
			server.SetGroup(aws.Group{Name: "db", Zones: []string{"a", "b", "c"}, MaxSize: 6})
			for _, zone := range tc.existing {
				server.AddInstance("db", zone)
			}
			for _, zone := range tc.exhausted {
				server.SetCapacity(zone, false)
			}
			server.Grow("db", tc.by)
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("zones of the new instances (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAGroupTerminatesOnItsOwn(t *testing.T) {
	scaleIn := func(s *aws.Server) { s.SetDesiredCapacity("db", 2) }
	tests := map[string]struct {
		group                   aws.Group
		do                      func(*aws.Server)
		wantLeft, wantUndrained []string
	}{
		"scale-in takes the fullest zone": {do: scaleIn, wantLeft: []string{"a", "b"}, wantUndrained: []string{"a", "a"}},
		"protection stops scale-in":       {group: aws.Group{Protected: true}, do: scaleIn, wantLeft: []string{"a", "a", "a", "b"}},
		"AZRebalance evens the zones out": {do: (*aws.Server).Rebalance, wantLeft: []string{"a", "a", "b", "b"}, wantUndrained: []string{"a"}},
		"unless it is suspended":          {group: aws.Group{RebalanceSuspended: true}, do: (*aws.Server).Rebalance, wantLeft: []string{"a", "a", "a", "b"}},
		"or the group is protected":       {group: aws.Group{Protected: true}, do: (*aws.Server).Rebalance, wantLeft: []string{"a", "a", "a", "b"}},
		"or the emptier zone has no capacity": {
			do: func(s *aws.Server) { s.SetCapacity("b", false); s.Rebalance() }, wantLeft: []string{"a", "a", "a", "b"},
		},
	}
	zones := func(instances []aws.Instance) (zones []string) {
		for _, instance := range instances {
			zones = append(zones, instance.Zone)
		}
		return zones
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			server := aws.Start(nil)
			defer server.Close()
			var hooked []aws.Instance
			server.OnTerminate(func(i aws.Instance) { hooked = append(hooked, i) })
			tc.group.Name, tc.group.Zones, tc.group.MaxSize = "db", []string{"a", "b"}, 9
			server.SetGroup(tc.group)
			for _, zone := range []string{"a", "a", "a", "b"} {
				server.AddInstance("db", zone)
			}
			tc.do(server)
			want := [][]string{tc.wantLeft, tc.wantUndrained, tc.wantUndrained}
			if diff := cmp.Diff(want, [][]string{zones(server.Instances()), zones(server.Undrained()), zones(hooked)}); diff != "" {
				t.Errorf("zones of the instances left, undrained, and given to the hook (-want +got):\n%s", diff)
			}
		})
	}
}

func TestATokenStandsForOneCall(t *testing.T) {
	server := aws.Start(nil)
	defer server.Close()
	server.Setenv(t.Setenv)
	server.SetGroup(aws.Group{Name: "db", Zones: []string{"a", "b"}, MaxSize: 9})
	cfg, err := config.LoadDefaultConfig(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	launch := func(token, zone string) error {
		_, err := autoscaling.NewFromConfig(cfg).LaunchInstances(t.Context(), &autoscaling.LaunchInstancesInput{
			AutoScalingGroupName: new("db"), ClientToken: &token, AvailabilityZones: []string{zone}, RequestedCapacity: new(int32(2)),
		})
		return err
	}

	if err := errors.Join(launch("one", "b"), launch("one", "b"), launch("two", "a")); err != nil {
		t.Fatal(err)
	}
	if err := launch("one", "a"); !errors.As(err, new(*types.IdempotentParameterMismatchError)) {
		t.Errorf("a token with another zone: got %v, want a mismatch", err)
	}
	var got []string
	for _, instance := range server.Instances() {
		got = append(got, instance.Zone)
	}
	if diff := cmp.Diff([]string{"b", "b", "a", "a"}, got); diff != "" {
		t.Errorf("zones of the instances (-want +got):\n%s", diff)
	}
}
