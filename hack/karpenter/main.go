// Command karpenter runs Karpenter's own controllers with its kwok provider, for `make e2e`.
//
// Karpenter's main serves metrics and health probes on every interface, and
// has no option against that. This one builds the same operator with no listener.
// It takes Karpenter's flags and $KUBECONFIG.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/go-logr/zapr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	karpenterv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/overlay"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	"sigs.k8s.io/karpenter/pkg/operator/logging"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

// off is controller-runtime's address for "do not listen".
const off = "0"

func main() {
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "karpenter:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	ctx = injection.WithOptionsOrDie(ctx, options.Injectables...)
	ctrl.SetLogger(zapr.NewLogger(logging.NewLogger(ctx, "controller")))

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:                metricsserver.Options{BindAddress: off},
		HealthProbeBindAddress: off,
		BaseContext:            func() context.Context { return context.WithoutCancel(ctx) },
	})
	if err != nil {
		return err
	}
	for _, add := range indexes() {
		if err := add(ctx, manager.GetFieldIndexer()); err != nil {
			return err
		}
	}

	instanceTypes, err := kwok.ConstructInstanceTypes(ctx)
	if err != nil {
		return err
	}
	var (
		kube     = manager.GetClient()
		now      = clock.RealClock{}
		store    = nodeoverlay.NewInstanceTypeStore()
		plain    = kwok.NewCloudProvider(ctx, kube, instanceTypes)
		provider = overlay.Decorate(plain, kube, store)
		recorder = events.NewRecorder(manager.GetEventRecorderFor("karpenter"))
		cluster  = state.NewCluster(now, kube, provider)
	)
	for _, controller := range controllers.NewControllers(ctx, manager, now, kube, recorder, provider, plain, cluster, store) {
		if err := controller.Register(ctx, manager); err != nil {
			return err
		}
	}
	return manager.Start(ctx)
}

type addIndex func(context.Context, client.FieldIndexer) error

func index[T client.Object](kind T, field string, value func(T) string) addIndex {
	return func(ctx context.Context, indexer client.FieldIndexer) error {
		return indexer.IndexField(ctx, kind, field, func(o client.Object) []string { return []string{value(o.(T))} })
	}
}

// indexes are the fields by which Karpenter's controllers list objects.
func indexes() []addIndex {
	type (
		claim = karpenterv1.NodeClaim
		pool  = karpenterv1.NodePool
	)
	const claimClass, poolClass = "spec.nodeClassRef.", "spec.template.spec.nodeClassRef."
	return []addIndex{
		index(&corev1.Pod{}, "spec.nodeName", func(p *corev1.Pod) string { return p.Spec.NodeName }),
		index(&corev1.Node{}, "spec.providerID", func(n *corev1.Node) string { return n.Spec.ProviderID }),
		index(&storagev1.VolumeAttachment{}, "spec.nodeName", func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }),
		index(&claim{}, "status.providerID", func(c *claim) string { return c.Status.ProviderID }),
		index(&claim{}, claimClass+"group", func(c *claim) string { return c.Spec.NodeClassRef.Group }),
		index(&claim{}, claimClass+"kind", func(c *claim) string { return c.Spec.NodeClassRef.Kind }),
		index(&claim{}, claimClass+"name", func(c *claim) string { return c.Spec.NodeClassRef.Name }),
		index(&pool{}, poolClass+"group", func(p *pool) string { return p.Spec.Template.Spec.NodeClassRef.Group }),
		index(&pool{}, poolClass+"kind", func(p *pool) string { return p.Spec.Template.Spec.NodeClassRef.Kind }),
		index(&pool{}, poolClass+"name", func(p *pool) string { return p.Spec.Template.Spec.NodeClassRef.Name }),
	}
}
