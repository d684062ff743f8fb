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
