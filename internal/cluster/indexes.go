package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/volume"

	"zonewise.dev/zonewise/internal/rules/zones"
)

const (
	byLabel        = "zonewise/label"
	byNode         = "zonewise/node"
	byAntiAffinity = "zonewise/repulsion"
	byClaim        = "zonewise/claim"
	bySource       = "zonewise/source"
	byReplica      = "zonewise/replica"
	byStem         = "zonewise/stem"
	byOffer        = "zonewise/offer"
	byZone         = "zonewise/zone"
	byHostname     = "zonewise/hostname"
	byTopology     = "zonewise/topology"
)

func indexesOf(kind Kind, keys zones.Keys) cache.Indexers {
	switch kind {
	case Pod:
		return cache.Indexers{
			byLabel:        index(podLabelEntries),
			byNode:         index(func(pod *v1.Pod) []string { return []string{pod.Spec.NodeName} }),
			byAntiAffinity: index(repulsions),
			byClaim:        index(ClaimKeysOf),
			byReplica:      index(replicaEntries),
		}
	case StatefulSet:
		return cache.Indexers{
			byLabel: index(func(set *appsv1.StatefulSet) []string { return labelEntries(set.Namespace, set.Spec.Template.Labels) }),
			byAntiAffinity: index(func(set *appsv1.StatefulSet) []string {
				return anchorEntries(set.Namespace, antiAffinityIn(&set.Spec.Template.Spec))
			}),
		}
	case CSINode:
		return cache.Indexers{byTopology: index(driverEntries)}
	case Claim:
		return cache.Indexers{
			byLabel:  index(func(claim *v1.PersistentVolumeClaim) []string { return labelEntries(claim.Namespace, claim.Labels) }),
			byStem:   index(stem),
			bySource: index(unboundSource),
		}
	case Volume:
		return cache.Indexers{byOffer: index(offer), byZone: index(func(pv *v1.PersistentVolume) []string { return zonesNamedBy(pv, keys) })}
	case Node:
		return cache.Indexers{byHostname: index(func(node *v1.Node) []string { return []string{node.Labels[v1.LabelHostname]} })}
	case Attachment:
		return cache.Indexers{byNode: index(func(a *storagev1.VolumeAttachment) []string { return []string{a.Spec.NodeName} })}
	default:
		return cache.Indexers{}
	}
}

func index[T any](values func(T) []string) cache.IndexFunc {
	return func(object any) ([]string, error) { return values(object.(T)), nil }
}

func pair(scope, key, value string) string { return scope + "/" + key + "=" + value }

// labelEntries returns an object's index keys: one for its namespace, and one for each of its labels in that
// namespace.
func labelEntries(namespace string, labels map[string]string) []string {
	entries := append(make([]string, 0, len(labels)+1), pair(namespace, "", ""))
	for key, value := range labels {
		entries = append(entries, pair(namespace, key, value))
	}
	return entries
}

func podLabelEntries(pod *v1.Pod) []string {
	entries := labelEntries(pod.Namespace, pod.Labels)
	if scope := secondScopeOf(pod); scope != "" {
		entries = append(entries, labelEntries(scope, pod.Labels)...)
	}
	return entries
}

// anchor returns one label that every object which the selector matches must have, for use as an index key. It takes
// the one that the fewest objects are likely to share. It returns "" if the selector requires no particular label.
func anchor(selector *metav1.LabelSelector) (key, value string) {
	if selector == nil {
		return "", ""
	}
	if len(selector.MatchLabels) > 0 {
		key = slices.MinFunc(slices.Collect(maps.Keys(selector.MatchLabels)), func(a, b string) int {
			return cmp.Or(cmp.Compare(breadth(a), breadth(b)), strings.Compare(a, b))
		})
		return key, selector.MatchLabels[key]
	}
	for _, r := range selector.MatchExpressions {
		if r.Operator == metav1.LabelSelectorOpIn && len(r.Values) == 1 {
			return r.Key, r.Values[0]
		}
	}
	return "", ""
}

// breadth ranks label keys by how many objects usually share one value. A chart's releases differ in one label
// alone, and a zone or a region has many objects.
func breadth(key string) int {
	switch {
	case key == "app.kubernetes.io/instance", key == "release":
		return 0
	case strings.HasPrefix(key, "topology.kubernetes.io/"):
		return 2
	default:
		return 1
	}
}

// stem indexes a claim by its name up to the last dash, so data-kv-7 is found under data-kv.
func stem(claim *v1.PersistentVolumeClaim) []string {
	i := strings.LastIndexByte(claim.Name, '-')
	if i < 0 {
		return nil
	}
	return []string{Key(claim.Namespace, claim.Name[:i])}
}

// offer indexes a PV by the claim in its claimRef, or by its StorageClass if it has no claimRef. The two kinds of key
// cannot collide, because only a claim's key has a slash.
func offer(pv *v1.PersistentVolume) []string {
	if ref := pv.Spec.ClaimRef; ref != nil {
		return []string{Key(ref.Namespace, ref.Name)}
	}
	return []string{volume.GetPersistentVolumeClass(pv)}
}

// zonesNamedBy returns the zones that a PV's node affinity requires by name.
func zonesNamedBy(pv *v1.PersistentVolume, keys zones.Keys) (named []string) {
	if a := pv.Spec.NodeAffinity; a != nil && a.Required != nil {
		for _, term := range a.Required.NodeSelectorTerms {
			names, _ := keys.InTerm(term).Names()
			named = append(named, names...)
		}
	}
	return named
}

// everyNamespace replaces the namespace in the index key of an anti-affinity term that can match pods in other
// namespaces.
const everyNamespace = "*"

// AntiAffinityKeyOf returns the index key of one of the pod's anti-affinity terms. PodsWithAntiAffinity finds the pod by that key.
func AntiAffinityKeyOf(pod *v1.Pod, term *v1.PodAffinityTerm) string {
	scope := pod.Namespace
	if len(term.Namespaces) > 0 || term.NamespaceSelector != nil {
		scope = everyNamespace
	}
	key, value := anchor(term.LabelSelector)
	return pair(scope, key, value)
}

// AntiAffinityOf returns the pod's required anti-affinity terms.
func AntiAffinityOf(pod *v1.Pod) []v1.PodAffinityTerm { return antiAffinityIn(&pod.Spec) }

func antiAffinityIn(spec *v1.PodSpec) []v1.PodAffinityTerm {
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func repulsions(pod *v1.Pod) []string {
	var entries []string
	for _, term := range AntiAffinityOf(pod) {
		entries = append(entries, AntiAffinityKeyOf(pod, &term))
	}
	if scope := secondScopeOf(pod); scope != "" {
		entries = append(entries, anchorEntries(scope, AntiAffinityOf(pod))...)
	}
	return entries
}

// anchorEntries returns an index key for each term. A pod that the term matches has that key among its labelEntries.
func anchorEntries(scope string, terms []v1.PodAffinityTerm) (entries []string) {
	for _, term := range terms {
		key, value := anchor(term.LabelSelector)
		entries = append(entries, pair(scope, key, value))
	}
	return entries
}
