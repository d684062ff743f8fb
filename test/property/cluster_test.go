package property

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1 "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/zones"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

func byName[T metav1.Object](a, b T) int { return strings.Compare(a.GetName(), b.GetName()) }

// finds fails unless the query's answer is what a scan of all objects keeps.
func finds[T metav1.Object](t *rapid.T, query string, got, all []T, keep func(T) bool) {
	identify := func(objects []T) (ids []string) {
		for _, object := range objects {
			ids = append(ids, fmt.Sprintf("%s/%s %p", object.GetNamespace(), object.GetName(), metav1.Object(object)))
		}
		return slices.Sorted(slices.Values(ids))
	}
	if diff := cmp.Diff(identify(where(all, keep)), identify(got)); diff != "" {
		t.Fatalf("%s (-scan +index):\n%s", query, diff)
	}
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(object T) bool { return !keep(object) })
}

func parse(t *rapid.T, stated *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(stated)
	must(t, err)
	return selector
}

func drawIndexed(t *rapid.T) fx.Fixture {
	i := upTo(t, "number", 0, 3)
	switch host := pick(t, "node", "n0", "n1", ""); pick(t, "kind", "pod", "pod", "node", "claim", "offer", "pool", "attachment", "set") {
	case "pod":
		pod := fx.Pod(fmt.Sprint("p", i), some(t, "claims", "data", "log")[1:]...)
		if controller := pick(t, "controller", "", "kv", "backup"); controller != "" {
			pod.ControlledBy("StatefulSet", controller)
		}
		return pod.WithLabels(drawLabels(t)).OnNode(host).InNamespace(pick(t, "team", teams...)).WithAntiAffinityTerms(drawPodTerms(t, fx.ZoneKey)...)
	case "node":
		return drawNode(t, fmt.Sprint("n", i))
	case "claim":
		name, labels := pick(t, "claim", "data-web-0", "data-web-1", "data-web-1-0", "data"), drawLabels(t)
		return drawStorage(t, name, func(d *fx.ClaimBuilder) { d.WithLabels(labels) })
	case "offer":
		return drawOffer(t, fmt.Sprint("offer", i), "1Gi")
	case "pool":
		return drawCapacity(t, fmt.Sprint("pool", i))
	case "attachment":
		return fx.Attachment(fmt.Sprint("d", i), host).NamedAfterNode()
	default:
		template := fx.Pod(fmt.Sprint("s", i)).WithAntiAffinityTerms(drawPodTerms(t, fx.ZoneKey)...)
		return fx.StatefulSet(template, 1).With(func(set *appsv1.StatefulSet) { set.Spec.Template.Labels = drawLabels(t) })
	}
}

func TestIndexedQueriesAgreeWithAScan(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		// The crowd is large enough that a query looks for a rarer label.
		view := fx.View(fx.Times(pick(t, "crowd", 0, 0, 0, 70), "crowd", func(name string) fx.Fixture { return fx.Pod(name).WithLabels(fx.App("web")) }))
		for range upTo(t, "rounds", 1, 4) {
			for range upTo(t, "changes", 1, 10) {
				if objects := fx.Flatten(drawIndexed(t)); oneIn(t, 5, "remove") {
					view.Remove(objects...)
				} else {
					view.Put(objects...)
				}
			}
			reached = checkWorkloads(t, view.View) || reached
			checkStorage(t, view.View)
			checkLayout(t, view.View)
		}
		return reached
	})
}

// checkWorkloads reports whether its selector matched a pod.
func checkWorkloads(t *rapid.T, view *cluster.View) bool {
	team, selector, pods := pick(t, "team", teams...), parse(t, drawSelector(t)), view.Pods.List()
	selects := func(object metav1.Object) bool {
		return object.GetNamespace() == team && selector.Matches(labels.Set(object.GetLabels()))
	}
	finds(t, "PodsMatching", view.PodsMatching(team, selector), pods, func(pod *v1.Pod) bool { return selects(pod) })
	finds(t, "ClaimsMatching", view.ClaimsMatching(team, selector), view.Claims.List(), func(claim *v1.PersistentVolumeClaim) bool { return selects(claim) })
	finds(t, "PodsOn", view.PodsOn("n0"), pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "n0" })
	finds(t, "UnboundPods", view.UnboundPods(), pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" })
	unbound := where(pods, func(pod *v1.Pod) bool {
		return pod.Namespace == team && pod.Spec.NodeName == "" && cluster.HasClaims(pod)
	})
	finds(t, "UnboundWithClaimsMatching", view.UnboundWithClaimsMatching(team, selector), unbound, func(pod *v1.Pod) bool { return selects(pod) })
	for _, pod := range pods {
		finds(t, "UnboundWithClaimsOf", view.UnboundWithClaimsOf(team, cluster.ControllerOf(pod)), unbound, func(other *v1.Pod) bool {
			return cluster.ControllerOf(other) == cluster.ControllerOf(pod)
		})
	}
	makes := func(set *appsv1.StatefulSet) bool {
		return set.Namespace == team && selector.Matches(labels.Set(set.Spec.Template.Labels))
	}
	finds(t, "StatefulSetsFor", where(view.StatefulSetsFor(team, selector), makes), view.StatefulSets.List(), makes)

	target := fx.Pod("target").WithLabels(drawLabels(t)).InNamespace(team)
	repels := func(pod *v1.Pod) bool {
		return slices.ContainsFunc(cluster.AntiAffinityOf(pod), func(term v1.PodAffinityTerm) bool {
			reaches := term.NamespaceSelector != nil || slices.Contains(term.Namespaces, team) || len(term.Namespaces) == 0 && pod.Namespace == team
			return reaches && parse(t, term.LabelSelector).Matches(labels.Set(target.Labels))
		})
	}
	finds(t, "PodsWithAntiAffinity", where(pods, func(pod *v1.Pod) bool {
		return repels(pod) && slices.ContainsFunc(cluster.AntiAffinityKeysFor(target.Stored()), func(entry string) bool { return slices.Contains(view.PodsWithAntiAffinity(entry), pod) })
	}), pods, repels)
	var found []*v1.Pod
	for l := range cluster.PodLabelsOf(target.Stored()) {
		found = append(found, view.UnboundWithClaimsRepelling(l)...)
	}
	finds(t, "UnboundWithClaimsRepelling", where(pods, func(pod *v1.Pod) bool {
		return slices.Contains(found, pod) && (repels(pod) || !slices.Contains(unbound, pod))
	}), unbound, repels)
	setRepels := func(set *appsv1.StatefulSet) bool {
		return set.Namespace == team && slices.ContainsFunc(cluster.AntiAffinityOf(&v1.Pod{Spec: set.Spec.Template.Spec}), func(term v1.PodAffinityTerm) bool {
			return cluster.MayMatch(term.LabelSelector, target.Labels)
		})
	}
	finds(t, "StatefulSetsRepelling", view.StatefulSetsRepelling(target.Stored()), view.StatefulSets.List(), setRepels)
	return len(view.PodsMatching(team, selector)) > 0
}

func checkStorage(t *rapid.T, view *cluster.View) {
	finds(t, "ClaimsWithStem", view.ClaimsWithStem(fx.DefaultNamespace, "data-web"), view.Claims.List(), func(claim *v1.PersistentVolumeClaim) bool {
		return claim.Name == "data-web-0" || claim.Name == "data-web-1"
	})
	finds(t, "VolumesPromisedTo", view.VolumesPromisedTo(fx.DefaultNamespace, "data"), view.Volumes.List(), func(pv *v1.PersistentVolume) bool {
		return pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Name == "data"
	})
	finds(t, "UnclaimedVolumes", view.UnclaimedVolumes(fx.DefaultClass), view.Volumes.List(), func(pv *v1.PersistentVolume) bool {
		return pv.Spec.ClaimRef == nil && pv.Spec.StorageClassName == fx.DefaultClass
	})
	finds(t, "AttachmentsOn", view.AttachmentsOn("n0"), view.Attachments.List(), func(a *storagev1.VolumeAttachment) bool { return a.Spec.NodeName == "n0" })
	for _, node := range view.Nodes.List() {
		reached := func(pool *storagev1.CSIStorageCapacity) bool {
			return parse(t, pool.NodeTopology).Matches(labels.Set(node.Labels))
		}
		finds(t, "CapacitiesOf", view.CapacitiesOf(fx.DefaultClass).On(node.Labels), view.Capacities.List(),
			func(pool *storagev1.CSIStorageCapacity) bool {
				return pool.StorageClassName == fx.DefaultClass && reached(pool)
			})
	}
}

// A Layout may hold an older version of a node, so this compares what it promises: names, labels and taints.
func checkLayout(t *rapid.T, view *cluster.View) {
	layout, nodes := view.Layout(), slices.SortedFunc(slices.Values(view.Nodes.List()), byName)
	same := func(query string, got []*v1.Node, keep func(*v1.Node) bool) {
		if want := where(nodes, keep); !slices.EqualFunc(want, got, func(a, b *v1.Node) bool {
			return a.Name == b.Name && cmp.Equal(a.Labels, b.Labels) && cmp.Equal(a.Spec.Taints, b.Spec.Taints)
		}) {
			t.Fatalf("%s has %v, a scan has %v, or their labels differ", query, nodeNames(got), nodeNames(want))
		}
	}
	zone, allowed := pick(t, "zone", zoneNames...), zones.Only(some(t, "allowed", zoneNames...)...)
	same("Nodes", layout.Nodes, func(*v1.Node) bool { return true })
	same("NodesWithHostname", view.NodesWithHostname("n0"), func(node *v1.Node) bool { return node.Name == "n0" })
	same("InZone", layout.InZone[zone], func(node *v1.Node) bool { return view.Keys.Of(node) == zone })
	same("Domains", layout.Domains(rack)["r1"], func(node *v1.Node) bool { return node.Labels[rack] == "r1" })
	inZone := func(node *v1.Node) bool { return node.Labels[fx.ZoneKey] == zone }
	racks := sets.New[string]()
	for _, node := range where(nodes, inZone) {
		if value, labelled := node.Labels[rack]; labelled {
			racks.Insert(value)
		}
	}
	if got := layout.DomainsWith(rack, zone, inZone); !got.Equal(racks) {
		t.Fatalf("DomainsWith has %v, a scan has %v", got, racks)
	}
	within := layout.NamesWithin(allowed)
	same("NamesWithin", where(nodes, func(node *v1.Node) bool { return within.Has(node.Name) }), func(node *v1.Node) bool {
		zone, certain := view.Keys.Certain(node)
		return !certain || allowed.Has(zone)
	})
}

func TestASelectorIndexYieldsEachMatchOnce(t *testing.T) {
	type entry struct {
		team     string
		selector labels.Selector
	}
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		var index cluster.SelectorIndex[int]
		entries := make([]entry, upTo(t, "selectors", 1, 12))
		for i := range entries {
			entries[i] = entry{pick(t, "team", teams...), parse(t, drawSelector(t))}
			index.Add(entries[i].team, entries[i].selector, i)
		}
		pod, yielded := fx.Pod("p").WithLabels(drawLabels(t)).InNamespace(pick(t, "team", teams...)).Stored(), map[int]int{}
		for i := range index.For(pod) {
			yielded[i]++
		}
		for i, e := range entries {
			matches := e.team == pod.Namespace && e.selector.Matches(labels.Set(pod.Labels))
			if reached = reached || matches; matches && yielded[i] != 1 || e.team != pod.Namespace && yielded[i] > 0 {
				t.Fatalf("the selector %q of %s is yielded %d times for a pod of %s with %v", e.selector, e.team, yielded[i], pod.Namespace, pod.Labels)
			}
		}
		return reached
	})
}

func TestTermsMatchAsInComponentHelpers(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		node, pod := drawNode(t, "n0").Stored(), fx.Pod("new")
		node.Labels["cores"] = pick(t, "cores", "4", "16", "many")
		drawChoice(t, pod, volumeKeys...)
		terms := append(drawTerms(t, volumeKeys...), pick(t, "odd term",
			v1.NodeSelectorTerm{}, fx.Term(fx.Is("cores", v1.NodeSelectorOpGt, "4")), fx.Term(fx.Is("cores", v1.NodeSelectorOpLt, "16")),
			fx.Term(fx.Is(rack, v1.NodeSelectorOpDoesNotExist)), v1.NodeSelectorTerm{MatchFields: fx.In(metav1.ObjectNameField, pick(t, "name", "n0", "n1")).MatchExpressions}))
		want, err := corev1.MatchNodeSelectorTerms(node, &v1.NodeSelector{NodeSelectorTerms: terms})
		must(t, err)
		if got := zones.MatchesAny(terms, node); got != want {
			t.Fatalf("MatchesAny is %t, want %t", got, want)
		}
		if oneIn(t, 2, "the pod has those terms") {
			pod.WithNodeAffinity(terms...)
		}
		want, err = nodeaffinity.GetRequiredNodeAffinity(pod.Stored()).Match(node)
		must(t, err)
		if got := zones.MatchesAny(zones.PodTerms(pod.Stored()), node); got != want {
			t.Fatalf("the pod's terms match: %t, want %t", got, want)
		}
		return len(zones.PodTerms(pod.Stored())) > 0 && !want
	})
}
