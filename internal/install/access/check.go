package access

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// CheckCRDs returns an error if one of zonewise's CRDs is not installed. Otherwise the scheduler would wait forever
// for that informer to sync.
func CheckCRDs(server discovery.ServerResourcesInterface) error {
	for _, crd := range []schema.GroupVersionResource{v1alpha1.NodeGroups, v1alpha1.VolumeLimits} {
		served, err := Serves(server, crd)
		if err != nil {
			return err
		}
		if !served {
			return fmt.Errorf("the CRD %s is not installed: run kubectl apply -f manifests/crds", crd.GroupResource())
		}
	}
	return nil
}

// Serves reports whether the API server has the resource.
func Serves(server discovery.ServerResourcesInterface, resource schema.GroupVersionResource) (bool, error) {
	list, err := server.ServerResourcesForGroupVersion(resource.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("cannot ask the API server what it serves; check --kubeconfig and the network: %w", err)
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), nil
}

// Check returns an error that names the permissions which the client lacks.
func Check(ctx context.Context, client kubernetes.Interface, needed []authorizationv1.ResourceAttributes) error {
	denied := make([]string, len(needed))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(8)
	for i, attributes := range needed {
		reviews.Go(func() error {
			review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
				&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes}}, metav1.CreateOptions{})
			if err == nil && !review.Status.Allowed {
				denied[i] = Describe(attributes)
			}
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		return fmt.Errorf("cannot check the scheduler's permissions: %w", err)
	}
	if denied = slices.DeleteFunc(denied, func(text string) bool { return text == "" }); len(denied) > 0 {
		return fmt.Errorf("the scheduler lacks the permission to %s", strings.Join(denied, ", "))
	}
	return nil
}
