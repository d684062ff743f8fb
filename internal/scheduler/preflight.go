package scheduler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"

	"zonewise.dev/zonewise/internal/access"
	"zonewise.dev/zonewise/internal/discovery"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

const preflightTimeout = 20 * time.Second

// checkGates refuses a feature gate under which the plugins would give wrong results. The scheduler assumes
// a gang's pods only in its snapshot, and ZoneSpread counts from the cache, so it would put them all in one zone.
func checkGates(gates featuregate.FeatureGate) error {
	if gates.Enabled(features.GenericWorkload) {
		return fmt.Errorf("the feature gate %[1]s is on, and zonewise cannot keep a hard spread for the pods of a PodGroup: "+
			"start zonewise with --feature-gates=%[1]s=false, and leave those pods to kube-scheduler", features.GenericWorkload)
	}
	return nil
}

// preflight finds what would leave an informer waiting without end: a kind that is not served, or one that may not be watched.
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
	rest.QPS, rest.Burst, rest.Timeout = defaultQPS, defaultBurst, preflightTimeout
	client, err := kubernetes.NewForConfig(rest)
	if err != nil {
		return err
	}

	for _, crd := range []schema.GroupVersionResource{v1alpha1.NodeGroups, v1alpha1.VolumeLimits} {
		served, err := serves(client, crd)
		if err != nil {
			return err
		}
		if !served {
			return fmt.Errorf("the CRD %s is not installed: run kubectl apply -f manifests/crds", crd.GroupResource())
		}
	}

	lease := config.LeaderElection
	if !lease.LeaderElect {
		lease.ResourceName = ""
	}
	needed := slices.Concat(access.Needed(lease.ResourceNamespace, lease.ResourceName), sources.Permissions())
	// API servers before 1.37 do not serve these, and Kubernetes 1.37 watches them by default.
	taintRules := resourcev1.SchemeGroupVersion.WithResource("devicetaintrules")
	switch served, err := serves(client, taintRules); {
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
	return checkAccess(ctx, client, needed)
}

func serves(client kubernetes.Interface, resource schema.GroupVersionResource) (bool, error) {
	list, err := client.Discovery().ServerResourcesForGroupVersion(resource.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("cannot ask the API server what it serves; check --kubeconfig and the network: %w", err)
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), nil
}

func checkAccess(ctx context.Context, client kubernetes.Interface, needed []authorizationv1.ResourceAttributes) error {
	denied := make([]string, len(needed))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(8)
	for i, attributes := range needed {
		reviews.Go(func() error {
			review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
				&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes}}, metav1.CreateOptions{})
			if err == nil && !review.Status.Allowed {
				denied[i] = access.Describe(attributes)
			}
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		return fmt.Errorf("cannot check the scheduler's permissions: %w", err)
	}
	if denied = slices.DeleteFunc(denied, func(text string) bool { return text == "" }); len(denied) > 0 {
		return fmt.Errorf("the scheduler lacks the permission to %s: grant its RBAC roles, with kubectl apply -k manifests or the Helm chart", strings.Join(denied, ", "))
	}
	return nil
}
