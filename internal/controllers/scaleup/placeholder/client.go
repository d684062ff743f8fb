package placeholder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// DefaultImage is a placeholder's image unless ZoneDemand's placeholderImage is set. Nothing pulls it.
const DefaultImage = "zonewise-placeholder"

// Client keeps one placeholder for each request.
type Client struct {
	View   *cluster.View
	Client kubernetes.Interface
	Image  string
	// PriorityCutoff is the lowest priority that autoscalers act on.
	PriorityCutoff int32
}

// ensure takes the next step toward one up-to-date placeholder for the request. Each write causes a watch event, and so
// another call.
//
// A new placeholder has no PodScheduled condition, so autoscalers ignore it. It is made Unschedulable only once the
// informer shows it as the request's only placeholder, and the real pods are hidden. So neither informer lag nor a
// crash lets an autoscaler see the same need twice.
func (c *Client) ensure(ctx context.Context, request *method.Request, where placement) error {
	wanted, existing := build(request, where, c.Image), c.View.PlaceholdersOf(request.ID)
	slices.SortFunc(existing, func(a, b *v1.Pod) int { return len(b.Status.Conditions) - len(a.Status.Conditions) })
	keep := slices.IndexFunc(existing, func(pod *v1.Pod) bool {
		return serves(pod, wanted, where.MustNot) && corev1.PodPriority(pod) >= c.PriorityCutoff
	})
	for i, pod := range existing {
		if i != keep {
			if err := c.delete(ctx, pod); err != nil {
				return err
			}
		}
	}
	if keep < 0 {
		return c.create(ctx, wanted)
	}
	if len(existing) > 1 || len(existing[0].Status.Conditions) > 0 || !request.PodsHidden {
		return nil
	}
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":%q,"reason":%q,"lastTransitionTime":%q,"message":%q}]}}`,
		v1.PodScheduled, v1.ConditionFalse, v1.PodReasonUnschedulable, metav1.Now().UTC().Format(time.RFC3339),
		fmt.Sprintf("stands for pods that need a node of NodeGroup %s in zone %s", request.Group.Name, request.Zone))
	if _, err := c.Client.CoreV1().Pods(v1alpha1.PlaceholderNamespace).Patch(ctx, existing[0].Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); !apierrors.IsNotFound(err) {
		return explain(err)
	}
	return nil
}

func (c *Client) create(ctx context.Context, pod *v1.Pod) error {
	classes, err := c.Client.SchedulingV1().PriorityClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if pod.Spec.PriorityClassName, err = classFor(classes.Items, c.PriorityCutoff); err != nil {
		return err
	}
	if _, err := c.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return explain(err)
	}
	return nil
}

// classFor returns the lowest PriorityClass that reaches the cutoff, or "" if a pod with no class already does.
func classFor(classes []schedulingv1.PriorityClass, cutoff int32) (string, error) {
	slices.SortFunc(classes, func(a, b schedulingv1.PriorityClass) int {
		return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Name, b.Name))
	})
	// Of several defaults, the API server takes the lowest.
	var byDefault int32
	if i := slices.IndexFunc(classes, func(class schedulingv1.PriorityClass) bool { return class.GlobalDefault }); i >= 0 {
		byDefault = classes[i].Value
	}
	if byDefault >= cutoff {
		return "", nil
	}
	if i := slices.IndexFunc(classes, func(class schedulingv1.PriorityClass) bool { return class.Value >= cutoff }); i >= 0 {
		return classes[i].Name, nil
	}
	return "", fmt.Errorf("%w: no PriorityClass reaches ZoneDemand's priorityCutoff of %d, so create one for placeholders", method.ErrCannotAsk, cutoff)
}

func explain(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
		return fmt.Errorf("%w: namespace %s must exist and admit placeholders, so see its quota, policies and RBAC: %w", method.ErrCannotAsk, v1alpha1.PlaceholderNamespace, err)
	}
	return err
}

// Sweep deletes the placeholders whose request is no longer wanted, since each would buy a needless node. It returns
// the placeholders that autoscalers may still see: the wanted ones, those that it could not delete, and those that a
// finalizer holds.
func (c *Client) Sweep(ctx context.Context, wanted func(id string) bool) (shown []*v1.Pod, err error) {
	var errs []error
	for _, pod := range c.View.PodsMatching(v1alpha1.PlaceholderNamespace, labels.Everything()) {
		id, labelled := pod.Labels[v1alpha1.LabelPlaceholder]
		if !labelled || pod.Spec.SchedulerName != v1alpha1.PlaceholderSchedulerName {
			continue
		}
		if !wanted(id) {
			if err := c.delete(ctx, pod); err != nil {
				errs = append(errs, fmt.Errorf("deleting placeholder %s: %w", pod.Name, err))
			} else if len(pod.Finalizers) == 0 {
				continue
			}
		}
		if cluster.IsUnscheduledFor(pod, v1.PodReasonUnschedulable) {
			shown = append(shown, pod)
		}
	}
	return shown, errors.Join(errs...)
}

func (c *Client) delete(ctx context.Context, pod *v1.Pod) error {
	// The API server deletes a pod in two steps. If the call is cut off between them, no kubelet will finish it for a pod with no node.
	if pod.DeletionTimestamp != nil && len(pod.Finalizers) > 0 {
		return nil
	}
	err := c.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
