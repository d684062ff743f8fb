package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"zonewise.dev/zonewise/internal/controllers/discovery"
	"zonewise.dev/zonewise/internal/install/access"
	"zonewise.dev/zonewise/internal/upstream"
)

const preflightTimeout = 20 * time.Second

// preflight checks that the API server serves every kind that the scheduler watches, and that the scheduler has its
// permissions. Without it, a missing CRD or role would leave the scheduler waiting forever for an informer to sync.
func preflight(ctx context.Context, opts *options.Options, sources *discovery.Options) error {
	logger := klog.FromContext(ctx)
	config, err := upstream.LoadConfig(logger, opts)
	if err != nil {
		return err
	}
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
	byGates, err := upstream.FitGatesToServer(logger, upstream.GatesOf(opts), client.Discovery())
	if err != nil {
		return err
	}
	needed := slices.Concat(access.Needed(lease.ResourceNamespace, lease.ResourceName), sources.Permissions(), byGates)
	if err := access.Check(ctx, client, needed); err != nil {
		return fmt.Errorf("%w: grant its RBAC roles, with kubectl apply -k manifests or the Helm chart", err)
	}
	return nil
}
