package asg_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"zonewise.dev/zonewise/internal/controllers/scaleup/awslaunch/asg"
)

func TestUnsupported(t *testing.T) {
	const mixes = "it mixes Spot with On-Demand"
	onDemand := func(base, percent int32) types.AutoScalingGroup {
		return types.AutoScalingGroup{MixedInstancesPolicy: &types.MixedInstancesPolicy{
			InstancesDistribution: &types.InstancesDistribution{OnDemandBaseCapacity: &base, OnDemandPercentageAboveBaseCapacity: &percent},
		}}
	}
	tests := map[string]struct {
		group types.AutoScalingGroup
		want  string
	}{
		"a launch template":          {group: types.AutoScalingGroup{LaunchTemplate: &types.LaunchTemplateSpecification{}}},
		"a launch configuration":     {group: types.AutoScalingGroup{LaunchConfigurationName: new("old")}, want: "it has no launch template"},
		"several instance types":     {group: types.AutoScalingGroup{MixedInstancesPolicy: &types.MixedInstancesPolicy{}}},
		"all On-Demand":              {group: onDemand(2, 100)},
		"all Spot":                   {group: onDemand(0, 0)},
		"half Spot":                  {group: onDemand(0, 50), want: mixes},
		"Spot on an On-Demand floor": {group: onDemand(2, 0), want: mixes},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			if got := asg.Unsupported(&tc.group); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
