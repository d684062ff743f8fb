package awslaunch

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/controllers/scaleup/awslaunch/asg"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
)

func describe(ctx context.Context, client *autoscaling.Client, request *method.Request) (*types.AutoScalingGroup, error) {
	groups, err := asg.Describe(ctx, client, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{groupName(request)}})
	switch {
	case asg.Denied(err):
		return nil, denied(err, request, "autoscaling:DescribeAutoScalingGroups")
	case err != nil:
		return nil, tryAgain(err, request)
	case len(groups) == 0:
		return nil, fmt.Errorf("%w: region %s has no Auto Scaling group %q: correct spec.scaleUp.autoScalingGroup (a name, not an ARN), or the scheduler's AWS_REGION",
			method.ErrCannotAsk, client.Options().Region, groupName(request))
	}
	return &groups[0], nil
}

// canLaunch checks for the misconfigurations for which it can give a more helpful message than AWS would.
func canLaunch(group *types.AutoScalingGroup, request *method.Request) error {
	if why := asg.Unsupported(group); why != "" {
		return fmt.Errorf("%w: LaunchInstances does not support Auto Scaling group %q, because %s: change that, or use the method Walk",
			method.ErrCannotAsk, groupName(request), why)
	}
	// This is ErrRefused and not ErrCannotAsk, because the zone will not deliver and pods should try their other zones.
	if !slices.Contains(group.AvailabilityZones, request.Zone) {
		return fmt.Errorf("%w: Auto Scaling group %q spans %s, and not %s: give it a subnet there, or remove the zone from spec.zones",
			method.ErrRefused, groupName(request), strings.Join(group.AvailabilityZones, ", "), request.Zone)
	}
	return nil
}

func full(group *types.AutoScalingGroup) bool {
	return aws.ToInt32(group.DesiredCapacity) >= aws.ToInt32(group.MaxSize)
}

// mayHold reports whether the group may already have an instance from an earlier call for this request. That is an
// instance in the request's zone that is not a node and belongs to no other request, or one that the desired capacity
// counts but that is not listed yet. It uses no state of this process, so it also works after a crash.
func mayHold(group *types.AutoScalingGroup, request *method.Request) bool {
	known := sets.New[string]()
	for _, node := range slices.Concat(request.Refusers, request.Full) {
		known.Insert(path.Base(node.Spec.ProviderID))
	}
	for _, other := range request.Group.Status.Requests {
		if other.ID != request.ID {
			known.Insert(other.Instance)
		}
	}

	return isGrowing(group) || slices.ContainsFunc(group.Instances, func(instance types.Instance) bool {
		return isLive(instance) && aws.ToString(instance.AvailabilityZone) == request.Zone && !known.Has(aws.ToString(instance.InstanceId))
	})
}

// isLive reports whether the instance counts toward its group's desired capacity.
func isLive(instance types.Instance) bool {
	return instance.LifecycleState == types.LifecycleStateInService || strings.HasPrefix(string(instance.LifecycleState), "Pending")
}

// isGrowing reports whether the group wants instances that it does not list yet.
func isGrowing(group *types.AutoScalingGroup) bool {
	listed := 0
	for _, capacity := range capacityByZone(group) {
		listed += capacity
	}
	return listed < int(aws.ToInt32(group.DesiredCapacity))
}

func capacityByZone(group *types.AutoScalingGroup) map[string]int {
	capacity := map[string]int{}
	for _, instance := range group.Instances {
		if isLive(instance) {
			capacity[aws.ToString(instance.AvailabilityZone)] += weight(instance)
		}
	}
	return capacity
}

// isTerminated reports whether an instance that was launched into the group has left it.
// A new instance is counted before it is listed, so absence says nothing while the group grows.
func isTerminated(group *types.AutoScalingGroup, id string) bool {
	i := slices.IndexFunc(group.Instances, func(instance types.Instance) bool { return aws.ToString(instance.InstanceId) == id })
	if i < 0 {
		return !isGrowing(group)
	}
	return strings.HasPrefix(string(group.Instances[i].LifecycleState), "Terminat")
}

// weight is how much of its group's desired capacity an instance makes up.
func weight(instance types.Instance) int {
	if units, err := strconv.Atoi(aws.ToString(instance.WeightedCapacity)); err == nil {
		return units
	}
	return 1
}

func refusedAtMaximum(group *types.AutoScalingGroup) error {
	return fmt.Errorf("%w: Auto Scaling group %q is at its maximum size of %d: raise its MaxSize",
		method.ErrRefused, aws.ToString(group.AutoScalingGroupName), aws.ToInt32(group.MaxSize))
}
