package replicas

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cluster"
)

// operatorsTake is how long an operator is given to recreate a pod. zonewise cannot read an operator's replica count, so
// after that it takes the pod to have been scaled away.
const operatorsTake = time.Minute

// Absent returns a stand-in for each replica that the selector matches, and whose pod is terminating or about to be
// recreated. A stand-in has the name, labels, affinity and claims of the pod that is expected.
func Absent(view *cluster.View, namespace string, selector labels.Selector) []*v1.Pod {
	ordinals := slices.DeleteFunc(AbsentOrdinals(view, view.StatefulSetsFor(namespace, selector)), func(pod *v1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
	return append(ordinals, absentAmong(view, view.LeavingMatching(namespace, selector))...)
}

// Away returns the pending pods with claims that the selector matches, and the stand-ins of Absent. Use Place to find
// out where each must run.
func Away(view *cluster.View, namespace string, selector labels.Selector) []*v1.Pod {
	return append(notAssumed(view, view.UnboundWithClaimsMatching(namespace, selector)), Absent(view, namespace, selector)...)
}

// AwayRepelling is like Away, for the replicas whose required anti-affinity is found by the label. It leaves out
// those that AbsentOrdinals finds.
func AwayRepelling(view *cluster.View, l cluster.PodLabel) []*v1.Pod {
	return append(notAssumed(view, view.UnboundWithClaimsRepelling(l)), absentAmong(view, view.LeavingRepelling(l))...)
}

func notAssumed(view *cluster.View, unbound []*v1.Pod) []*v1.Pod {
	return slices.DeleteFunc(unbound, func(pod *v1.Pod) bool { return view.NodeNameOf(pod) != "" })
}

// AbsentOrdinals returns a stand-in for each of the sets' replicas whose pod is missing or terminating.
func AbsentOrdinals(view *cluster.View, sets []*appsv1.StatefulSet) (all []*v1.Pod) {
	for _, set := range sets {
		all = append(all, absentOrdinals(view, set)...)
	}
	return all
}

// Unmounted returns a stand-in for each sibling of an operator's pod that ClaimsFor picks, and that has no pod.
func Unmounted(view *cluster.View, pod *v1.Pod) (all []*v1.Pod) {
	selector, podLabels, _ := ClaimsFor(pod)
	if selector == nil {
		return nil
	}
	for _, replica := range Picked(view, pod.Namespace, selector) {
		if userOf(view, pod.Namespace, replica.Name) == nil {
			sibling := standIn(pod, replica)
			sibling.Labels, all = podLabels, append(all, sibling)
		}
	}
	return all
}

// absentAmong returns a stand-in for each of the leaving pods whose controller, other than a StatefulSet, is about to recreate it.
func absentAmong(view *cluster.View, leaving []cluster.Departure) (all []*v1.Pod) {
	for _, departure := range leaving {
		if StatefulSetOf(view, departure.Pod) == nil && isAwaited(view, departure) && successorOf(view, departure.Pod) == nil {
			all = append(all, recreated(departure.Pod))
		}
	}
	return all
}

// Returning returns the pod that is expected in the place of one that has left its node: the pending pod that has its
// claims, or else a stand-in. It returns nil if that pod has a node already, or if none is expected.
func Returning(view *cluster.View, departure cluster.Departure) *v1.Pod {
	switch successor := successorOf(view, departure.Pod); {
	case successor != nil && view.NodeNameOf(successor) == "" && cluster.IsSchedulable(successor):
		return successor
	case successor == nil && isAwaited(view, departure):
		return recreated(departure.Pod)
	default:
		return nil
	}
}

func recreated(pod *v1.Pod) *v1.Pod {
	next := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	next.Spec.NodeName = ""
	return next
}

// successorOf returns the pod that takes the place of one that is leaving, or nil. It has the same name, or else mounts
// all the same claims.
func successorOf(view *cluster.View, leaving *v1.Pod) *v1.Pod {
	if namesake := view.Pods.Get(cluster.Key(leaving.Namespace, leaving.Name)); namesake != nil && namesake.DeletionTimestamp == nil {
		return namesake
	}
	var candidates []*v1.Pod
	for i := range leaving.Spec.Volumes {
		if claim := leaving.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			users := view.PodsMounting(leaving.Namespace, claim.ClaimName)
			candidates = slices.DeleteFunc(users, func(user *v1.Pod) bool {
				return user.DeletionTimestamp != nil || !cluster.Succeeds(user, leaving) ||
					candidates != nil && !slices.ContainsFunc(candidates, func(c *v1.Pod) bool { return c.UID == user.UID })
			})
			if len(candidates) == 0 {
				return nil
			}
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	return candidates[0]
}

func userOf(view *cluster.View, namespace, claim string) *v1.Pod {
	for _, pod := range view.PodsMounting(namespace, claim) {
		if pod.DeletionTimestamp == nil {
			return pod
		}
	}
	return nil
}

func isAwaited(view *cluster.View, departure cluster.Departure) bool {
	recreates, certain := controllerRecreates(view, departure.Pod)
	return recreates && (certain || view.Now().Sub(departure.At) < operatorsTake) &&
		!slices.ContainsFunc(cluster.ClaimKeysOf(departure.Pod), func(key string) bool { return !IsPermanent(view.Claims.Get(key)) })
}

// IsRecreated reports whether the pod's controller would make another with the same claims, if the pod were evicted.
func IsRecreated(view *cluster.View, pod *v1.Pod) bool {
	recreates, _ := controllerRecreates(view, pod)
	return recreates && cluster.HasClaims(pod)
}

// controllerRecreates reports whether the pod's controller wants another like it. That is certain only for the
// controllers whose objects are in the view.
func controllerRecreates(view *cluster.View, pod *v1.Pod) (recreates, certain bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if _, isPostgres := postgresClusterOf(pod); isPostgres {
		return true, false
	}
	if owner == nil {
		return false, true
	}
	if owner.APIVersion != appsv1.SchemeGroupVersion.String() {
		return isLongRunning(pod), false
	}
	if set := StatefulSetOf(view, pod); set != nil {
		_, current := ordinalOf(set, pod.Name, set.Name)
		return current && set.DeletionTimestamp == nil, true
	}
	if deployment := DeploymentOf(view, pod); deployment != nil {
		// A rollout may have changed the claims, and then no pod comes back to the old ones.
		next := &v1.Pod{Spec: deployment.Spec.Template.Spec}
		isDropped := func(claim string) bool { return !mounts(next, func(other string) bool { return other == claim }) }
		return ptr.Deref(deployment.Spec.Replicas, 1) > 0 && deployment.DeletionTimestamp == nil && !slices.ContainsFunc(pod.Spec.Volumes, func(vol v1.Volume) bool {
			return vol.PersistentVolumeClaim != nil && isDropped(vol.PersistentVolumeClaim.ClaimName)
		}), true
	}
	set := replicaSetOf(view, pod)
	return set != nil && ptr.Deref(set.Spec.Replicas, 1) > 0 && set.DeletionTimestamp == nil, true
}
