// Package awslaunch implements the method AWSLaunch, which launches one instance of an EC2 Auto Scaling group into the
// zone that a pod needs.
//
// The request's ID is the idempotency token of the call, so a repeated call gets the same instance. Most of the code
// tells errors after which no node can come from errors after which one may, since the controller orders another node
// after the former. It launches only when that cannot get another instance terminated: see checkSafety.
package awslaunch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/controllers/scaleup/awslaunch/asg"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
)

// tokenLife is how long AWS honours an idempotency token.
const tokenLife = 8 * time.Hour

// Launcher launches instances. It is safe for concurrent use.
type Launcher struct {
	aws     asg.Connection
	clock   clock.PassiveClock
	leading func() error
	// inDoubt holds the IDs of the requests with a call that gave no clear result, and so may have launched an
	// instance.
	inDoubt *cache.Expiring

	mu sync.Mutex
	// histories is by Auto Scaling group.
	histories map[string]*history
}

// history records this process's last call that may have launched into one Auto Scaling group. The lock is held from
// describing the group until the launch has ended, so that two requests never act on the same description.
type history struct {
	sync.Mutex
	request string
	at      time.Time
}

var _ method.Method = (*Launcher)(nil)

// New returns a Launcher that does not touch AWS, or look for credentials, until it is asked for a node.
// It launches nothing while leading returns an error.
func New(clock clock.PassiveClock, leading func() error) *Launcher {
	return &Launcher{clock: clock, leading: leading, inDoubt: cache.NewExpiring(), histories: map[string]*history{}}
}

// Ask launches the request's instance, or returns the one that an earlier call launched.
// Until the pods are hidden it does nothing.
func (l *Launcher) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	if !request.PodsHidden && request.Instance == "" {
		return method.Receipt{}, nil
	}
	receipt, err := l.ask(ctx, request)
	if _, doubt := l.inDoubt.Get(request.ID); doubt && errors.Is(err, method.ErrCannotAsk) {
		// Not wrapped, because ErrCannotAsk would promise that no node is coming.
		err = errors.New("an earlier call may have launched an instance, and now zonewise " + err.Error())
	}
	return receipt, err
}

func (l *Launcher) historyOf(group string) *history {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.histories[group] == nil {
		l.histories[group] = &history{}
	}
	return l.histories[group]
}

func (l *Launcher) ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	client, err := l.aws.Client(ctx)
	if err != nil {
		return method.Receipt{}, fmt.Errorf("%w: %w", method.ErrCannotAsk, err)
	}
	last := l.historyOf(groupName(request))
	last.Lock()
	defer last.Unlock()
	group, err := describe(ctx, client, request)
	if err != nil {
		return method.Receipt{}, err
	}
	if request.Instance != "" {
		return method.Receipt{Instance: request.Instance, Terminated: isTerminated(group, request.Instance)}, nil
	}
	if err := canLaunch(group, request); err != nil {
		return method.Receipt{}, err
	}
	// If the group is full, call LaunchInstances only if this request's own instance may have filled it. The repeated
	// token then returns that instance.
	if full(group) && !mayHold(group, request) {
		return method.Receipt{}, refusedAtMaximum(group)
	}

	lastLaunch := request.LastLaunch
	if last.request != request.ID && last.at.After(lastLaunch) {
		lastLaunch = last.at
	}
	receipt := checkSafety(group, request, lastLaunch, l.clock.Now())
	if receipt.MustWalk || !receipt.RetryAt.IsZero() {
		return receipt, nil
	}
	if err := l.leading(); err != nil {
		return receipt, err
	}
	receipt.Instance, err = l.launch(ctx, client, group, request)
	if _, doubt := l.inDoubt.Get(request.ID); doubt || receipt.Instance != "" {
		last.request, last.at = request.ID, l.clock.Now()
	}
	return receipt, err
}

func (l *Launcher) launch(ctx context.Context, client *autoscaling.Client, group *types.AutoScalingGroup, request *method.Request) (string, error) {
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

// explainRejection describes the group again, because AWS uses the same error code for a full group and an invalid
// call.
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
