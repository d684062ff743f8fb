// Package replicas knows which pods and claims are the replicas of one workload, and which replicas are away.
//
// A replica is away when its disk exists or is being made, and its pod is pending, terminating or about to be recreated.
// Topology spread, pod affinity and the held room all take that notion from here.
package replicas

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/cluster"
)

// Replica is one member of a workload, known by its claims. It need not have a pod.
type Replica struct {
	// Name is its pod's name, or else that of its first claim.
	Name string
	// Index is its place in a workload that numbers its replicas and removes the highest first. It is Unnumbered otherwise.
	Index int
	// Claims are those of its own that exist and are not being deleted.
	Claims []*v1.PersistentVolumeClaim
}

// Unnumbered is the Index of a replica whose workload has no ordinals.
const Unnumbered = -1

// Workload is a set of replicas that have claims of their own. They are each other's siblings.
type Workload struct {
	// Name says what it is, as in "StatefulSet kv". It is unique within a namespace.
	Name string
	// Replicas lists them, in no order.
	Replicas func() []Replica
}

// WorkloadOf returns the workload that the pod is a replica of, or nil.
func WorkloadOf(view *cluster.View, pod *v1.Pod) *Workload {
	if !cluster.HasClaims(pod) {
		return nil
	}
	if selector, _ := AnnotatedClaims(pod); selector != nil {
		return &Workload{"the claims " + selector.String(), func() []Replica { return Picked(view, pod.Namespace, selector) }}
	}
	if name, is := postgresClusterOf(pod); is {
		return &Workload{"Cluster " + name, func() []Replica { return postgresInstances(view, pod.Namespace, name) }}
	}
	if set := StatefulSetOf(view, pod); set != nil {
		return &Workload{"StatefulSet " + set.Name, func() []Replica { return ordinalsOf(view, grownToItsPods(view, set, pod)) }}
	}
	// Pods that run to completion are steps of one job. A later step may well mount the disks of several together.
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && isLongRunning(pod) {
		return &Workload{owner.Kind + " " + owner.Name, func() []Replica { return controlledLike(view, pod, owner) }}
	}
	return nil
}

func isLongRunning(pod *v1.Pod) bool {
	return cmp.Or(pod.Spec.RestartPolicy, v1.RestartPolicyAlways) == v1.RestartPolicyAlways
}

// controlledLike returns the replicas of a controller that zonewise knows nothing about.
func controlledLike(view *cluster.View, pod *v1.Pod, owner *metav1.OwnerReference) []Replica {
	if numbered := numberedLike(view, pod); len(numbered) > 0 {
		return numbered
	}
	pods := view.PodsWithClaimsOf(pod.Namespace, owner.UID)
	for _, departure := range view.Departures().Of(pod.Namespace, owner.UID) {
		if isAwaited(view, departure) {
			pods = append(pods, departure.Pod)
		}
	}
	// A claim is a replica's own unless two of the pods that stay mount it. One that goes leaves it to its successor.
	users := map[string][]*v1.Pod{}
	for _, sibling := range pods {
		for _, key := range slices.Compact(slices.Sorted(slices.Values(cluster.ClaimKeysOf(sibling)))) {
			users[key] = append(users[key], sibling)
		}
	}
	claims := map[string][]*v1.PersistentVolumeClaim{}
	for key, all := range users {
		staying := slices.DeleteFunc(slices.Clone(all), func(user *v1.Pod) bool {
			return user.DeletionTimestamp != nil || view.Pods.Get(cluster.Key(user.Namespace, user.Name)) == nil
		})
		if claim := view.Claims.Get(key); len(staying) <= 1 && IsPermanent(claim) {
			name := append(staying, all...)[0].Name
			claims[name] = append(claims[name], claim)
		}
	}
	return unnumbered(claims)
}

// numberedLike finds a pod's siblings by their claims' names, if it names its own as a StatefulSet's pod does. Strimzi's
// broker events-kafka-2, for example, has data-0-events-kafka-2 and data-1-events-kafka-2. This also finds the siblings
// that have no pod now.
func numberedLike(view *cluster.View, pod *v1.Pod) []Replica {
	podStem := stemOf(pod.Name)
	if _, numbered := numberAfter(pod.Name, podStem); !numbered {
		return nil
	}
	byNumber := map[int]*Replica{}
	for i := range pod.Spec.Volumes {
		own := pod.Spec.Volumes[i].PersistentVolumeClaim
		if own == nil || !strings.HasSuffix("-"+own.ClaimName, "-"+pod.Name) {
			continue
		}
		prefix := strings.TrimSuffix(own.ClaimName, pod.Name)
		for _, claim := range view.ClaimsWithStem(pod.Namespace, prefix+podStem) {
			if number, ok := numberAfter(claim.Name, prefix+podStem); ok && IsPermanent(claim) {
				byNumber[number] = cmp.Or(byNumber[number], &Replica{Name: claim.Name[len(prefix):], Index: number})
				byNumber[number].Claims = append(byNumber[number].Claims, claim)
			}
		}
	}
	// The numbers need not start at zero, and may have gaps where another of Strimzi's pools has taken them.
	var all []Replica
	for _, replica := range byNumber {
		all = append(all, *replica)
	}
	slices.SortFunc(all, func(a, b Replica) int { return a.Index - b.Index })
	for i := range all {
		all[i].Index = i
	}
	return all
}

func unnumbered(claims map[string][]*v1.PersistentVolumeClaim) (all []Replica) {
	for name, own := range claims {
		all = append(all, Replica{name, Unnumbered, own})
	}
	return all
}

// IsPermanent reports whether the claim exists, and will outlive the pod that mounts it.
func IsPermanent(claim *v1.PersistentVolumeClaim) bool {
	if claim == nil || claim.DeletionTimestamp != nil {
		return false
	}
	// A StatefulSet makes a pod the owner of its claims just before it scales the pod away.
	return !slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Pod" })
}

// DeploymentOf returns the pod's Deployment, or nil.
func DeploymentOf(view *cluster.View, pod *v1.Pod) *appsv1.Deployment {
	set := replicaSetOf(view, pod)
	if set == nil {
		return nil
	}
	if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
		if deployment := view.Deployments.Get(cluster.Key(pod.Namespace, owner.Name)); deployment != nil && deployment.UID == owner.UID {
			return deployment
		}
	}
	return nil
}

func replicaSetOf(view *cluster.View, pod *v1.Pod) *appsv1.ReplicaSet {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "ReplicaSet" {
		if set := view.ReplicaSets.Get(cluster.Key(pod.Namespace, owner.Name)); set != nil && set.UID == owner.UID {
			return set
		}
	}
	return nil
}
