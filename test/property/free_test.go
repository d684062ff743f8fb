package property

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

// A stockroom draws free PVs that share a few node affinities, as the disks of a few nodes do, and claims for them.
type stockroom struct {
	class  string
	places []fx.ClaimEdit
}

const stockroomSize = 12

func drawStockroom(t *rapid.T) stockroom {
	onN0 := func(d *fx.ClaimBuilder) { d.WithTerms(fx.In(fx.HostKey, "n0")) }
	// The stock binder ignores a term's fields, and takes a term that does not parse to match no node.
	byName, onN1 := []v1.NodeSelectorRequirement{fx.Is(metav1.ObjectNameField, v1.NodeSelectorOpIn, "n0")}, fx.In(fx.HostKey, "n1")
	term := pick(t, "odd term", fx.In(fx.HostKey, "n1", "no label value"), v1.NodeSelectorTerm{MatchFields: byName}, v1.NodeSelectorTerm{MatchFields: byName, MatchExpressions: onN1.MatchExpressions})
	odd := func(d *fx.ClaimBuilder) { d.WithTerms(term) }
	return stockroom{pick(t, "class", "static", "static", fx.DefaultClass), []fx.ClaimEdit{onN0, odd, drawPlace(t, fx.HostKey), drawPlace(t, volumeKeys...)}}
}

// drawVolume gives the i-th PV. No two are of one size, because stock breaks such a tie by the order of a map.
func (s stockroom) drawVolume(t *rapid.T, i int) *fx.VolumeBuilder {
	size := fmt.Sprint(pick(t, "size", 20, 40, 1)+i*5%stockroomSize, "Gi")
	pv := fx.Disk(fmt.Sprint("free", i)).WithClass(s.class).WithSize(size).Apply(pick(t, "place", s.places...)).AvailableVolume()
	metav1.SetMetaDataLabel(&pv.ObjectMeta, "tier", pick(t, "tier", "fast", "slow"))
	if !oneIn(t, 3, "odd") {
		return pv
	}
	switch pick(t, "oddity", "pending", "deleted", "block", "shared", "attributes", "class", "promised", "bound") {
	case "pending":
		pv.Status.Phase = v1.VolumePending
	case "deleted":
		pv.DeletionTimestamp = new(metav1.Unix(1, 0))
	case "block":
		pv.Spec.VolumeMode = new(v1.PersistentVolumeBlock)
	case "shared":
		pv.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce, v1.ReadWriteMany}
	case "attributes":
		pv.Spec.VolumeAttributesClassName = new("gold")
	case "class":
		pv.Spec.StorageClassName = pick(t, "other class", classNames...)
	case "promised":
		// Each claim has one PV that may name it, because of two stock takes either.
		pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: fx.DefaultNamespace, Name: fmt.Sprint("c", i)}
	case "bound":
		pv.Spec.ClaimRef, pv.Status.Phase = &v1.ObjectReference{Namespace: fx.DefaultNamespace, Name: "another"}, v1.VolumeBound
	}
	return pv
}

func (s stockroom) drawVolumes(t *rapid.T) (all fx.Objects) {
	for i := range upTo(t, "volumes", stockroomSize/2, stockroomSize) {
		all = append(all, s.drawVolume(t, i))
	}
	return all
}

func (s stockroom) drawClaim(t *rapid.T, name string) *fx.ClaimBuilder {
	claim := fx.Claim(name).WithClass(s.class).WithSize(pick(t, "request", "10Gi", "10Gi", "1Gi", "25Gi"))
	switch pick(t, "demand", "", "", "", "", "selector", "selector", "block", "shared", "attributes", "no size") {
	case "no size":
		claim.Spec.Resources.Requests = nil
	case "selector":
		claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: fx.Labels{"tier": pick(t, "tier", "fast", "slow")}}
	case "block":
		claim.Spec.VolumeMode = new(v1.PersistentVolumeBlock)
	case "shared":
		claim.WithModes(v1.ReadWriteMany)
	case "attributes":
		claim.Spec.VolumeAttributesClassName = new("gold")
	}
	return claim
}

func (s stockroom) drawChange(t *rapid.T) fx.Fixture {
	switch pick(t, "kind", "volume", "volume", "volume", "claim", "node", "group") {
	case "volume":
		return s.drawVolume(t, upTo(t, "number", 0, stockroomSize-1))
	case "claim":
		return s.drawClaim(t, pick(t, "claim", claimNames...))
	case "node":
		return drawNode(t, pick(t, "node", "n0", "n1"))
	default:
		return fx.Group("group", some(t, "zones", zoneNames...)...)
	}
}

func TestBinderChoosesFreeVolumesAsStock(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		s := drawStockroom(t)
		b := newBinders(t, fx.All(s.drawVolumes(t)...), s.drawClaim(t, "c0"), s.drawClaim(t, "c1"), s.drawClaim(t, "c2"))
		b.play(t, s.drawChange)
		return b.choseVolume
	})
}

func TestFreeVolumesAgreeWithAScan(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		s := drawStockroom(t)
		view := fx.View(bundle(drawNodes(t)), drawClass(t, s.class, volumeKeys...), fx.All(s.drawVolumes(t)...), s.drawClaim(t, "c0"), s.drawClaim(t, "c1"))
		for range upTo(t, "steps", 2, 12) {
			for _, v := range volumes.Of(view.View, fx.Pod("new", some(t, "claims", "c0", "c1")...).Stored()) {
				if v.Claim != nil {
					checkCandidates(t, view, &v)
					reached = reached || len(v.Candidates) > 0
				}
			}
			for range pick(t, "changes", 1, 1, 2, 8) {
				if objects := fx.Flatten(s.drawChange(t)); oneIn(t, 4, "remove") {
					view.Remove(objects...)
				} else {
					view.Put(objects...)
				}
			}
		}
		return reached
	})
}

// checkCandidates compares an unbound claim with a bound one whose PV has the terms of all the PVs that a scan finds.
// A bound claim is resolved with no index and no cache.
func checkCandidates(t *rapid.T, view cluster.Static, v *volumes.Volume) {
	suits := func(pv *v1.PersistentVolume) bool {
		match, _ := volume.FindMatchingVolume(v.Claim, []*v1.PersistentVolume{pv}, nil, nil, false, true)
		return match != nil && (pv.Spec.ClaimRef != nil || volume.CheckAccessModes(v.Claim, pv))
	}
	finds(t, "AllCandidates", v.AllCandidates(view.View), view.Volumes.List(), suits)

	var terms []v1.NodeSelectorTerm
	anywhere := v.Provisions() && len(v.Class.AllowedTopologies) == 0
	if v.Provisions() {
		for _, topology := range v.Class.AllowedTopologies {
			terms = append(terms, fx.In(topology.MatchLabelExpressions[0].Key, topology.MatchLabelExpressions[0].Values...))
		}
	}
	for _, pv := range where(view.Volumes.List(), suits) {
		terms, anywhere = append(terms, cluster.AffinityOf(pv)...), anywhere || len(cluster.AffinityOf(pv)) == 0
	}
	if (v.Problem != nil) != (len(terms) == 0 && !anywhere) {
		t.Fatalf("claim %s has the problem %q, and a scan finds the terms %v", v.ClaimName, v.Problem, terms)
	}
	disk := fx.Disk("scan")
	if !anywhere && len(terms) > 0 {
		disk.WithTerms(terms...)
	}
	view.Put(disk.Volume)
	want := volumes.OfClaim(view.View, disk.Stored())
	view.Remove(disk.Volume)

	describe := func(v *volumes.Volume) string {
		var terms []string
		for _, term := range v.Terms {
			terms = append(terms, term.String())
		}
		_, hosts, _ := strings.Cut(v.Pin.String(), "local disk on ")
		hosts, _, _ = strings.Cut(hosts, ", which is gone")
		return fmt.Sprintf("zones %s, enforced %s, hosts %q, nodes %v, terms %v",
			v.Zones, v.Enforced, hosts, slices.Compact(slices.Sorted(slices.Values(v.PinnedTo))), slices.Compact(slices.Sorted(slices.Values(terms))))
	}
	if got, want := describe(v), describe(&want); got != want {
		t.Fatalf("claim %s has\n%s\nand a scan gives\n%s", v.ClaimName, got, want)
	}
}

func TestCandidatesDoNotGrowWithANodesDisks(t *testing.T) {
	view := fx.View(fx.BareNode("n0", "a"), fx.Class(fx.DefaultClass).WithDriver(volume.NotSupportedProvisioner), fx.Claim("data"), fx.Claim("log"),
		fx.Times(100, "free", func(name string) fx.Fixture {
			return fx.Disk(name).WithTerms(fx.In(fx.HostKey, "n0")).AvailableVolume()
		}))
	v := volumes.Of(view.View, fx.Pod("new", "data", "log").Stored())[0]
	if all := v.AllCandidates(view.View); len(v.Candidates) != 2 || len(v.Terms) != 1 || len(all) != 100 {
		t.Errorf("got %d candidates of %d, and %d terms; want one for each claim of 100, and one term", len(v.Candidates), len(all), len(v.Terms))
	}
}
