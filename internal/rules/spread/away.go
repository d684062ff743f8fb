package spread

import (
	"maps"
	"math"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// countClaims counts the claims that the replica-claims selector picks, each in its disk's zone.
func (c *Counter) countClaims(t *tally) {
	t.picked = sets.New[string]()
	unsettled := false
	for _, claim := range c.view.ClaimsMatching(t.namespace, t.claims) {
		if claim.DeletionTimestamp != nil {
			continue
		}
		t.picked.Insert(claim.Name)
		volume := volumes.OfClaim(c.view, claim)
		zone, fixed := volume.Confined(c.view, t.key).Single()
		t.set(replicaID("/"+claim.Name), replica{domain: zone, counted: fixed, away: true})
		unsettled = unsettled || !fixed
	}
	if !unsettled {
		return
	}
	// A claim whose zone is not fixed yet counts in the zone of the pod that mounts it. All pods are searched, because
	// that one may not match the constraint's selector. The pod of CloudNativePG's join Job, for example, does not.
	for _, pod := range c.view.PodsMatching(t.namespace, labels.Everything()) {
		if _, byClaim := t.idOf(pod); byClaim && pod.DeletionTimestamp == nil {
			if node := c.nodeOf(pod); node != nil {
				t.move(c.view, pod, node)
			}
		}
	}
}

// countOrdinals counts the StatefulSet replicas whose pod is absent or terminating, each in the zone of its disks. It
// iterates over existing claims and not over ordinals, so a huge spec.replicas costs nothing.
func (c *Counter) countOrdinals(t *tally) {
	for _, set := range c.view.StatefulSetsFor(t.namespace, t.selector) {
		if set.DeletionTimestamp != nil {
			continue
		}
		allowed := map[int]zones.Set{}
		for _, template := range set.Spec.VolumeClaimTemplates {
			stem := template.Name + "-" + set.Name
			for _, claim := range c.view.ClaimsWithStem(t.namespace, stem) {
				ordinal, current := ordinalOf(set, claim.Name, stem)
				if !current || claim.DeletionTimestamp != nil {
					continue
				}
				if pod := c.view.Pods.Get(cluster.Key(t.namespace, podName(set, ordinal))); pod == nil || pod.DeletionTimestamp != nil {
					volume := volumes.OfClaim(c.view, claim)
					allowed[ordinal] = allowed[ordinal].Intersect(volume.Confined(c.view, t.key))
				}
			}
		}
		for ordinal, within := range allowed {
			if zone, fixed := within.Single(); fixed {
				if future := labelsOf(set, ordinal); t.matches(future) {
					t.set(replicaID(podName(set, ordinal)), replica{domain: zone, counted: true, away: true, labels: future})
				}
			}
		}
	}
}

// ReplicasWithClaims returns the names of the StatefulSet's existing claims, by pod name. It leaves out the claims of
// ordinals that were scaled away. If the set is scaled to zero it returns all claims, since any may be used again.
func ReplicasWithClaims(view *cluster.View, set *appsv1.StatefulSet) map[string][]string {
	if ptr.Deref(set.Spec.Replicas, 1) == 0 {
		awake := *set
		awake.Spec.Replicas = new(int32(math.MaxInt32))
		set = &awake
	}
	replicas := map[string][]string{}
	for i := range set.Spec.VolumeClaimTemplates {
		stem := set.Spec.VolumeClaimTemplates[i].Name + "-" + set.Name
		for _, claim := range view.ClaimsWithStem(set.Namespace, stem) {
			if ordinal, current := ordinalOf(set, claim.Name, stem); current && claim.DeletionTimestamp == nil {
				name := podName(set, ordinal)
				replicas[name] = append(replicas[name], claim.Name)
			}
		}
	}
	return replicas
}

// returns reports whether a StatefulSet would recreate the pod after an eviction, with the same name and claims.
func returns(view *cluster.View, pod *v1.Pod) bool {
	set := statefulSetOf(view, pod)
	if set == nil {
		return false
	}
	_, current := ordinalOf(set, pod.Name, set.Name)
	return current
}

func statefulSetOf(view *cluster.View, pod *v1.Pod) *appsv1.StatefulSet {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "StatefulSet" {
		if set := view.StatefulSets.Get(cluster.Key(pod.Namespace, owner.Name)); set != nil && set.UID == owner.UID {
			return set
		}
	}
	return nil
}

// ordinalOf reads the number after the stem, and reports whether the set has that ordinal now.
func ordinalOf(set *appsv1.StatefulSet, name, stem string) (int, bool) {
	suffix := strings.TrimPrefix(name, stem+"-")
	ordinal, err := strconv.Atoi(suffix)
	first := firstOrdinal(set)
	return ordinal, err == nil && suffix == strconv.Itoa(ordinal) && ordinal >= first && ordinal-first < int(ptr.Deref(set.Spec.Replicas, 1))
}

func firstOrdinal(set *appsv1.StatefulSet) int {
	if set.Spec.Ordinals == nil {
		return 0
	}
	return int(set.Spec.Ordinals.Start)
}

func podName(set *appsv1.StatefulSet, ordinal int) string {
	return set.Name + "-" + strconv.Itoa(ordinal)
}

// labelsOf returns the labels that the ordinal's pod will come back with.
func labelsOf(set *appsv1.StatefulSet, ordinal int) labels.Set {
	future := labels.Set{
		appsv1.StatefulSetPodNameLabel:        podName(set, ordinal),
		appsv1.PodIndexLabel:                  strconv.Itoa(ordinal),
		appsv1.ControllerRevisionHashLabelKey: set.Status.UpdateRevision,
	}
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil && ordinal-firstOrdinal(set) < int(ptr.Deref(rolling.Partition, 0)) {
		future[appsv1.ControllerRevisionHashLabelKey] = set.Status.CurrentRevision
	}
	maps.Copy(future, set.Spec.Template.Labels)
	return future
}
