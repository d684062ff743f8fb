package replicas

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// ClaimUse says whose a claim is. It tells which waiting pods a change to the claim can matter to, so that the others
// are left alone.
type ClaimUse struct {
	Namespace, Name string
	// Users are the pods that mount the claim or lately did, and a stand-in for a StatefulSet's replica that would.
	Users []*v1.Pod

	labels []labels.Set
}

// UseOf finds the users of the named claim. The claim's own labels are taken from the view and from the given versions,
// which may be nil.
func UseOf(view *cluster.View, namespace, name string, versions ...*v1.PersistentVolumeClaim) *ClaimUse {
	key := cluster.Key(namespace, name)
	u := &ClaimUse{Namespace: namespace, Name: name, Users: view.PodsMounting(namespace, name)}
	for _, claim := range append(versions, view.Claims.Get(key)) {
		if claim != nil {
			u.labels = append(u.labels, claim.Labels)
		}
	}
	for _, departure := range view.Departures().Mounting(namespace, name) {
		u.Users = append(u.Users, departure.Pod)
	}
	// The name is POD-VOLUME for a generic ephemeral volume, and TEMPLATE-SET-ORDINAL for a StatefulSet's claim. Each part can have dashes.
	stem := stemOf(name)
	for i := range name {
		if name[i] != '-' {
			continue
		}
		if pod := view.Pods.Get(cluster.Key(namespace, name[:i])); pod != nil && mounts(pod, func(claim string) bool { return claim == name }) {
			u.Users = append(u.Users, pod)
		}
		if set := view.StatefulSets.Get(cluster.Key(namespace, stem[min(i+1, len(stem)):])); set != nil {
			ordinal, _ := ordinalOf(set, name, stem)
			u.Users = append(u.Users, &v1.Pod{ObjectMeta: metav1.ObjectMeta{
				Labels:          labelsOf(set, Replica{Name: name[i+1:], Index: ordinal - firstOrdinal(set)}),
				OwnerReferences: []metav1.OwnerReference{{UID: set.UID, Controller: new(true)}},
			}})
		}
	}
	return u
}

func stemOf(name string) string { return name[:max(strings.LastIndexByte(name, '-'), 0)] }

func mounts(pod *v1.Pod, is func(claim string) bool) bool {
	for i := range pod.Spec.Volumes {
		if name := volumes.ClaimName(pod, &pod.Spec.Volumes[i]); name != "" && is(name) {
			return true
		}
	}
	return false
}

// MayBeOf reports whether the claim may be the pod's own, or a sibling's.
func (u *ClaimUse) MayBeOf(pod *v1.Pod) bool {
	if pod.Namespace != u.Namespace {
		return false
	}
	stem, owner := stemOf(u.Name), metav1.GetControllerOfNoCopy(pod)
	if mounts(pod, func(claim string) bool {
		return claim == u.Name || strings.HasSuffix(claim, pod.Name) && stemOf(claim) == stem
	}) ||
		owner != nil && slices.ContainsFunc(u.Users, func(user *v1.Pod) bool { return metav1.IsControlledBy(user, &metav1.ObjectMeta{UID: owner.UID}) }) {
		return true
	}
	picked, _ := AnnotatedClaims(pod)
	name, isPostgres := postgresClusterOf(pod)
	return slices.ContainsFunc(u.labels, func(set labels.Set) bool {
		return picked != nil && picked.Matches(set) || isPostgres && set[postgresCluster] == name
	})
}
