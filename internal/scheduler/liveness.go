package scheduler

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"zonewise.dev/zonewise/internal/report"
)

// stalledAfter is how long the controller may finish no round before the replica asks to be restarted.
const stalledAfter = 2 * report.VerdictsLast

// livenessCheck fails /livez and /healthz while the controller is stalled.
// kube-scheduler takes no further health checks. But it asks its authorizer about every request, and answers an error with status 500.
type livenessCheck struct {
	authorizer.Authorizer
	silence func() time.Duration
}

func (l livenessCheck) Authorize(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	if silence := l.silence(); silence > stalledAfter && (request.GetPath() == "/livez" || request.GetPath() == "/healthz") {
		return authorizer.DecisionNoOpinion, "", fmt.Errorf("the scale-up controller has finished no round for %s", silence.Round(time.Second))
	}
	return l.Authorizer.Authorize(ctx, request)
}
