// Package awslaunch is the AWSLaunch method: it launches one instance of an
// Auto Scaling group into the zone that a pod needs.
//
// The request's ID is the call's idempotency token, so a repeat gets the same
// instance. The work here is to tell a failure that promises "no node is coming"
// from one that does not, since the controller orders anew after the former.
// It imports method, asg and the AWS SDK.
package awslaunch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"zonewise.dev/zonewise/internal/scaleup/awslaunch/asg"
	"zonewise.dev/zonewise/internal/scaleup/method"
)

// tokenLife is how long AWS honours an idempotency token.
const tokenLife = 8 * time.Hour

// Launcher launches instances. It is safe for concurrent use.
type Launcher struct {
	aws asg.Connection
	// inDoubt holds the IDs of requests with a call that may have launched, for all that this process has heard.
	inDoubt *cache.Expiring
}

var _ method.Method = (*Launcher)(nil)

// New returns a Launcher that does not touch AWS, or look for credentials, until it is asked for a node.
func New() *Launcher {
	return &Launcher{inDoubt: cache.NewExpiring()}
}

// Ask launches the request's instance, or returns the one that an earlier call launched.
// Until the pods are hidden it does nothing.
func (l *Launcher) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	if !request.PodsHidden {
		return method.Receipt{}, nil
	}
	instance, err := l.launch(ctx, request)
	if _, doubt := l.inDoubt.Get(request.ID); doubt && errors.Is(err, method.ErrCannotAsk) {
		// Not wrapped, because ErrCannotAsk would promise that no node is coming.
		err = errors.New("an earlier call may have launched an instance, and now zonewise " + err.Error())
	}
	return method.Receipt{Instance: instance}, err
}

func (l *Launcher) launch(ctx context.Context, request *method.Request) (string, error) {
	client, err := l.aws.Client(ctx)
	if err != nil {
		return "", fmt.Errorf("%w: %w", method.ErrCannotAsk, err)
	}
	group, err := describe(ctx, client, request)
	if err != nil {
		return "", err
	}
	if err := canLaunch(group, request); err != nil {
		return "", err
	}
	// A full group is called only to learn whether this request is what filled it.
	if full(group) && !mayHold(group, request) {
		return "", refusedAtMaximum(group)
	}

	reply, err := client.LaunchInstances(ctx, &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: group.AutoScalingGroupName,
		AvailabilityZones:    []string{request.Zone},
		ClientToken:          &request.ID,
		RequestedCapacity:    new(int32(1)),
		// Any other strategy would go on trying in whichever zone the group likes.
		RetryStrategy: types.RetryStrategyNone,
	})
	switch {
	case err == nil && unfinished(reply):
		err = errUnfinished
	case err == nil:
		l.inDoubt.Delete(request.ID)
		return launched(reply, request)
	case asg.Denied(err):
		return "", denied(err, request, "autoscaling:LaunchInstances, ec2:CreateFleet and ec2:DescribeLaunchTemplateVersions")
	case throttled(err):
		return "", tryAgain(err, request)
	case rejected(err):
		return "", explainRejection(ctx, client, request, err)
	}
	l.inDoubt.Set(request.ID, struct{}{}, tokenLife)
	return "", tryAgain(err, request)
}

// explainRejection looks at the group again: AWS has one error code for a full group and for a wrong call.
func explainRejection(ctx context.Context, client *autoscaling.Client, request *method.Request, rejection error) error {
	group, err := describe(ctx, client, request)
	switch {
	case err != nil:
		return err
	case !full(group):
		return fmt.Errorf("%w: Auto Scaling group %q rejected the launch (%s): correct the group, or use the method Walk",
			method.ErrCannotAsk, groupName(request), asg.Brief(rejection))
	case mayHold(group, request):
		return fmt.Errorf("the Auto Scaling group %q is at its maximum size, but an instance is starting that may answer this request: waiting for it",
			groupName(request))
	}
	return refusedAtMaximum(group)
}

func groupName(request *method.Request) string {
	return request.Group.Spec.ScaleUp.AutoScalingGroup
}
