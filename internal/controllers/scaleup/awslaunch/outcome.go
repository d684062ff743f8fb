package awslaunch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"zonewise.dev/zonewise/internal/controllers/scaleup/awslaunch/asg"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
)

// errUnfinished stands for a reply that holds only the token.
var errUnfinished = errors.New("the launch has not finished")

// unfinished reports whether AWS has stopped waiting for EC2, which may launch yet.
func unfinished(reply *autoscaling.LaunchInstancesOutput) bool {
	return len(reply.Errors) == 0 && firstInstance(reply) == ""
}

func firstInstance(reply *autoscaling.LaunchInstancesOutput) string {
	for _, batch := range reply.Instances {
		if len(batch.InstanceIds) > 0 {
			return batch.InstanceIds[0]
		}
	}
	return ""
}

// launched returns the instance of a finished reply, or ErrRefused if the reply says that nothing was launched.
//
// Errors beside an instance are ignored: they are about other instance types that AWS tried. A reply with no instance
// is ErrRefused whatever its cause, because the token is used up, and the controller takes a new one only after
// ErrRefused.
func launched(reply *autoscaling.LaunchInstancesOutput, request *method.Request) (string, error) {
	if instance := firstInstance(reply); instance != "" {
		return instance, nil
	}
	code := aws.ToString(reply.Errors[0].ErrorCode)
	detail := code + ": " + aws.ToString(reply.Errors[0].ErrorMessage)
	if more := len(reply.Errors) - 1; more > 0 {
		detail += fmt.Sprintf("; and %d more", more)
	}
	return "", fmt.Errorf("%w: Auto Scaling group %q launched nothing in %s (%s): %s",
		method.ErrRefused, groupName(request), request.Zone, detail, cure(code))
}

// cure says what to do about one of EC2's reasons not to launch.
func cure(code string) string {
	switch {
	case strings.Contains(code, "Capacity"):
		return "wait for capacity, or give the group more instance types"
	case strings.HasSuffix(code, "Exceeded"):
		return "raise the account's EC2 quota"
	case code == "InsufficientFreeAddressesInSubnet":
		return "give the group a subnet with free addresses in that zone"
	}
	return "check the group's launch template and activity history"
}

func throttled(err error) bool {
	_, is := retry.DefaultThrottleErrorCodes[asg.Code(err)]
	return is
}

// rejected reports whether AWS definitely turned the call down. After any other error an instance may have been
// launched: for example, AWS documents that UnsupportedOperation can accompany a launch.
func rejected(err error) bool {
	code := asg.Code(err)
	return code == "ValidationError" || code == "LimitExceeded"
}

func denied(err error, request *method.Request, actions string) error {
	return fmt.Errorf("%w: AWS denied access to Auto Scaling group %q (%s): allow %s in the scheduler's IAM role",
		method.ErrCannotAsk, groupName(request), asg.Brief(err), actions)
}

func tryAgain(err error, request *method.Request) error {
	return fmt.Errorf("no result from Auto Scaling group %q (%s): the same request will be made again", groupName(request), asg.Brief(err))
}
