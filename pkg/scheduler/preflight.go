package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"

	"zonewise.dev/zonewise/internal/controllers/discovery"
	"zonewise.dev/zonewise/internal/install/access"
	"zonewise.dev/zonewise/internal/upstream"
)

const preflightTimeout = 20 * time.Second

// preflight checks that the API server serves every kind that the scheduler watches, and that the scheduler has its
// permissions. Without it, a missing CRD or role would leave the scheduler waiting forever for an informer to sync.
func preflight(ctx context.Context, opts *options.Options, sources *discovery.Options, gates featuregate.MutableFeatureGate) error {
	logger := klog.FromContext(ctx)
	config, err := latest.Default()
	if opts.ConfigFile != "" {
		config, err = options.LoadConfigFromFile(logger, opts.ConfigFile)
	}
	if err != nil {
		return err
	}
	opts.ApplyLeaderElectionTo(config)
	rest, err := clientcmd.BuildConfigFromFlags(opts.Master, config.ClientConnection.Kubeconfig)
	if err != nil {
		return err
	}
	rest.QPS, rest.Burst, rest.Timeout = upstream.DefaultQPS, upstream.DefaultBurst, preflightTimeout
	client, err := kubernetes.NewForConfig(rest)
	if err != nil {
		return err
	}

	if err := access.CheckCRDs(client.Discovery()); err != nil {
		return err
	}

	lease := config.LeaderElection
	if !lease.LeaderElect {
		lease.ResourceName = ""
	}
	needed := slices.Concat(access.Needed(lease.ResourceNamespace, lease.ResourceName), sources.Permissions())
	// API servers before 1.37 do not serve these, and Kubernetes 1.37 watches them by default.
	taintRules := resourcev1.SchemeGroupVersion.WithResource("devicetaintrules")
	switch served, err := access.Serves(client.Discovery(), taintRules); {
	case err != nil:
		return err
	case !served:
		if err := gates.SetFromMap(map[string]bool{string(features.DRADeviceTaintRules): false}); err != nil {
			return err
		}
	case gates.Enabled(features.DRADeviceTaintRules):
		for _, verb := range []string{"list", "watch"} {
			needed = append(needed, authorizationv1.ResourceAttributes{Verb: verb, Group: taintRules.Group, Resource: taintRules.Resource})
		}
	}
	if err := access.Check(ctx, client, needed); err != nil {
		return fmt.Errorf("%w: grant its RBAC roles, with kubectl apply -k manifests or the Helm chart", err)
	}
	return nil
}
