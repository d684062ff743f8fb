package awslaunch

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// A launch can make Auto Scaling terminate another instance without draining it, in two ways:
//
//   - Cluster Autoscaler sets a group's size as an absolute number, from a count that is up to a minute old. It adds at
//     least one, so a single launch that it has not seen is harmless. After two, it would shrink the group.
//   - The AZRebalance process replaces instances until the zones are even.
//
// Neither terminates an instance that is protected from scale-in.
const (
	// LaunchPause is the least time between two launches into a group. It allows for the minute for which Cluster
	// Autoscaler caches the group's size, and for one slow loop.
	LaunchPause = 90 * time.Second
	// settleTime is how long to wait before looking again at a group whose size is changing.
	settleTime = 5 * time.Second

	// tagEKSNodeGroup is on the group behind an EKS managed node group.
	tagEKSNodeGroup = "eks:nodegroup-name"
)

// checkSafety returns a receipt with RetryAt or MustWalk if the request may not launch now. It always sets FullSpeed.
func checkSafety(group *types.AutoScalingGroup, request *method.Request, lastLaunch, now time.Time) method.Receipt {
	name := groupName(request)
	if isProtected(group) {
		return method.Receipt{FullSpeed: &metav1.Condition{
			Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonProtectedFromScaleIn,
			Message: fmt.Sprintf("Auto Scaling group %q protects its instances from scale-in", name),
		}}
	}
	receipt := method.Receipt{Rebalanced: rebalances(group), FullSpeed: &metav1.Condition{
		Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonLaunchesPaced,
		Message: fmt.Sprintf("launches into Auto Scaling group %q are %s apart, or Cluster Autoscaler could shrink it from an old count", name, LaunchPause),
	}}
	switch uneven := receipt.Rebalanced && !isEmptiest(group, request.Zone); {
	case isGrowing(group), uneven && request.MayHaveLaunched && mayHold(group, request):
		// Wait, because the counts by zone are about to change, or may include this request's own instance. Also, if a
		// growing group cannot deliver, Cluster Autoscaler shrinks it again from its old count.
		receipt.RetryAt = now.Add(settleTime)
	case uneven:
		receipt.MustWalk, receipt.FullSpeed.Reason = true, v1alpha1.ReasonWalking
		receipt.FullSpeed.Message = fmt.Sprintf("after a launch in zone %s, AZRebalance would terminate an instance of Auto Scaling group %q, so the request walks", request.Zone, name)
	case now.Before(lastLaunch.Add(LaunchPause)):
		receipt.RetryAt = lastLaunch.Add(LaunchPause)
	}
	return receipt
}

func isProtected(group *types.AutoScalingGroup) bool {
	return aws.ToBool(group.NewInstancesProtectedFromScaleIn) && !slices.ContainsFunc(group.Instances, func(instance types.Instance) bool {
		return isLive(instance) && !aws.ToBool(instance.ProtectedFromScaleIn)
	})
}

// rebalances reports whether AZRebalance runs. EKS needs it for upgrades, and may resume it on a managed group at any time.
func rebalances(group *types.AutoScalingGroup) bool {
	return slices.ContainsFunc(group.Tags, func(tag types.TagDescription) bool { return aws.ToString(tag.Key) == tagEKSNodeGroup }) ||
		!slices.ContainsFunc(group.SuspendedProcesses, func(p types.SuspendedProcess) bool { return aws.ToString(p.ProcessName) == "AZRebalance" })
}

// isEmptiest reports whether the group's own balancing could have chosen the zone.
func isEmptiest(group *types.AutoScalingGroup, zone string) bool {
	capacity := capacityByZone(group)
	return !slices.ContainsFunc(group.AvailabilityZones, func(other string) bool { return capacity[other] < capacity[zone] })
}
