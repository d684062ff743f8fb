package upstream

import (
	"context"

	"k8s.io/apiserver/pkg/authorization/authorizer"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
)

// AddLivenessCheck fails /livez and /healthz while the check returns an error. kube-scheduler has no way to add a
// health check. So this wraps its authorizer, which it calls for every request, and whose errors it answers with
// status 500.
func AddLivenessCheck(app *appconfig.CompletedConfig, check func() error) {
	app.Authorization.Authorizer = livenessCheck{app.Authorization.Authorizer, check}
}

type livenessCheck struct {
	authorizer.Authorizer
	check func() error
}

func (l livenessCheck) Authorize(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	if request.GetPath() == "/livez" || request.GetPath() == "/healthz" {
		if err := l.check(); err != nil {
			return authorizer.DecisionNoOpinion, "", err
		}
	}
	return l.Authorizer.Authorize(ctx, request)
}
