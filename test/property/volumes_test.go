package property

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

const inTreeEBS = "kubernetes.io/aws-ebs"

var (
	classNames = []string{fx.DefaultClass, "static"}
	volumeKeys = []string{fx.ZoneKey, fx.ZoneKey, beta, ebs, azure, rack, fx.HostKey}
)

func drawClass(t *rapid.T, name string, keys ...string) *fx.ClassBuilder {
	class := fx.Class(name)
	if name == "static" {
		class.Provisioner = volume.NotSupportedProvisioner
	}
	for range pick(t, "allowedTopologies", 0, 1, 1, 2) {
		key := pick(t, "key", keys...)
		class.Allowing(key, drawValues(t, key)...)
	}
	return class
}

// drawPlace gives a PV its zones by affinity on the keys, by labels, by both or by neither, and may make it in-tree.
func drawPlace(t *rapid.T, keys ...string) fx.ClaimEdit {
	var edits []fx.ClaimEdit
	if !oneIn(t, 4, "no affinity") {
		terms := drawTerms(t, keys...)
		edits = append(edits, func(d *fx.ClaimBuilder) { d.WithTerms(terms...) })
	}
	if oneIn(t, 4, "zone label") {
		labels := fx.Labels{pick(t, "label", fx.ZoneKey, beta): strings.Join(some(t, "zones", zoneNames...), "__")}
		edits = append(edits, func(d *fx.ClaimBuilder) { d.WithVolumeLabels(maps.Clone(labels)) })
	}
	if oneIn(t, 4, "in-tree") {
		edits = append(edits, func(d *fx.ClaimBuilder) { d.InTree() })
	}
	return func(d *fx.ClaimBuilder) { d.Apply(edits...) }
}

// drawCSINode gives a node's registration, which may say that EBS has migrated there.
func drawCSINode(t *rapid.T, node string) *fx.CSINodeBuilder {
	csiNode := fx.Slots(node, 25)
	if oneIn(t, 2, "migrated") {
		csiNode.Annotations = fx.Labels{v1.MigratedPluginsAnnotationKey: inTreeEBS}
	}
	return csiNode
}

// drawStorage gives a claim in any state, with the PV that belongs to that state.
func drawStorage(t *rapid.T, name string, edits ...fx.ClaimEdit) fx.Fixture {
	class := pick(t, "class", fx.DefaultClass, fx.DefaultClass, "static")
	claim, disk := fx.Claim(name).WithClass(class).Apply(edits...), fx.Disk(name).WithClass(class).Apply(drawPlace(t, volumeKeys...)).Apply(edits...)
	switch pick(t, "state", "bound", "bound", "bound", "new", "new", "new", "selected", "pre-bound", "released", "lost") {
	case "bound":
		return disk
	case "selected":
		return claim.WithSelectedNode(pick(t, "selected node", "n0", "n1", "gone"))
	case "pre-bound":
		return fx.All(claim, disk.PromisedVolume())
	case "released":
		pv := disk.PromisedVolume()
		pv.Spec.ClaimRef.UID, pv.Status.Phase = "an-earlier-claim", v1.VolumeReleased
		return fx.All(claim, pv)
	case "lost":
		disk.Spec.VolumeName = "gone"
		return disk.OnlyClaim()
	default:
		return claim
	}
}

// drawOffer gives a PV that has no claim. It may not suit one.
func drawOffer(t *rapid.T, name, size string) *fx.VolumeBuilder {
	pv := fx.Disk(name).WithClass(pick(t, "class", classNames...)).WithSize(size).Apply(drawPlace(t, volumeKeys...)).AvailableVolume()
	switch pick(t, "flaw", "", "", "", "", "pending", "block", "read-only") {
	case "pending":
		pv.Status.Phase = v1.VolumePending
	case "block":
		pv.Spec.VolumeMode = new(v1.PersistentVolumeBlock)
	case "read-only":
		pv.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadOnlyMany}
	}
	return pv
}

func TestVolumeTopologyNeverRefusesWhatStockAccepts(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		nodes, pod := drawNodes(t), fx.Pod("new")
		objects := fx.Objects{bundle(nodes), drawClass(t, fx.DefaultClass, volumeKeys...), drawClass(t, "static", volumeKeys...)}
		for _, node := range nodes {
			objects = append(objects, drawCSINode(t, node.Name))
		}
		for i := range pick(t, "claims", 1, 1, 2, 3) {
			name := fmt.Sprint("new-v", i)
			if oneIn(t, 4, "ephemeral") {
				pod.WithEphemeralVolume()
			} else {
				pod.WithClaims(name)
			}
			objects = append(objects, drawStorage(t, name, func(d *fx.ClaimBuilder) { d.OwnedBy(pod.Name) }))
		}
		for i := range upTo(t, "offers", 0, 3) {
			objects = append(objects, drawOffer(t, fmt.Sprint("offer", i), pick(t, "size", "10Gi", "20Gi", "1Gi")))
		}

		s := stage.New(objects...)
		ours := s.Profile(v1alpha1.PluginVolumeTopology).Start(pod.Stored())
		for _, node := range s.Profile(names.VolumeBinding, names.VolumeZone).Start(pod.Stored()).Feasible() {
			reached = true
			if status := ours.Filter(node); !status.IsSuccess() {
				t.Fatalf("stock accepts node %s, we say %v", node.Node().Name, status)
			}
			if pinned := volumes.Of(s.View, pod.Stored()).PinnedTo(); pinned != nil && !slices.Contains(pinned, node.Node().Name) {
				t.Fatalf("stock accepts node %s, and we try only %v first", node.Node().Name, pinned)
			}
		}
		// A nominated node bypasses the shortlist, so Filter must say the same.
		for _, node := range s.Nodes() {
			if listed, status := ours.Shortlists(node.Node().Name), ours.Filter(node); listed != status.IsSuccess() {
				t.Fatalf("node %s: shortlisted is %t, but Filter says %v", node.Node().Name, listed, status)
			}
		}
		return reached
	})
}
