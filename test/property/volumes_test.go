package property

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

const inTreeEBS = "kubernetes.io/aws-ebs"

var (
	classNames = []string{fx.GP3, "static"}
	volumeKeys = []string{fx.Zone, fx.Zone, beta, ebs, azure, rack, fx.Host}
)

func drawClass(t *rapid.T, name string, keys ...string) *storagev1.StorageClass {
	class := fx.Class(name)
	if name == "static" {
		class.Provisioner = volume.NotSupportedProvisioner
	}
	for range pick(t, "allowedTopologies", 0, 1, 1, 2) {
		key := pick(t, "key", keys...)
		fx.Allowing(key, drawValues(t, key)...)(class)
	}
	return class
}

// drawPlace gives a PV its zones by affinity on the keys, by labels, by both or by neither, and may make it in-tree.
func drawPlace(t *rapid.T, keys ...string) fx.DiskEdit {
	var edits []fx.DiskEdit
	if !oneIn(t, 4, "no affinity") {
		edits = append(edits, fx.Reached(drawTerms(t, keys...)...))
	}
	if oneIn(t, 4, "zone label") {
		edits = append(edits, fx.DiskLabels(fx.Labels{pick(t, "label", fx.Zone, beta): strings.Join(some(t, "zones", zoneNames...), "__")}))
	}
	if oneIn(t, 4, "in-tree") {
		edits = append(edits, fx.InTree)
	}
	return func(s *fx.Storage) {
		for _, edit := range edits {
			edit(s)
		}
	}
}

// drawCSINode gives a node's registration, which may say that EBS has migrated there.
func drawCSINode(t *rapid.T, node string) *storagev1.CSINode {
	csiNode := fx.Slots(node, 25)
	if oneIn(t, 2, "migrated") {
		csiNode.Annotations[v1.MigratedPluginsAnnotationKey] = inTreeEBS
	}
	return csiNode
}

// drawStorage gives a claim in any state, with the PV that belongs to that state.
func drawStorage(t *rapid.T, name string, more ...fx.DiskEdit) runtime.Object {
	edits := append([]fx.DiskEdit{fx.OfClass(pick(t, "class", fx.GP3, fx.GP3, "static")), drawPlace(t, volumeKeys...)}, more...)
	claim := fx.Claim(name, edits...)
	switch pick(t, "state", "bound", "bound", "bound", "new", "new", "new", "selected", "pre-bound", "released", "lost") {
	case "bound":
		return fx.Disk(name, edits...)
	case "selected":
		return fx.Claim(name, append(edits, fx.SelectedNode(pick(t, "selected node", "n0", "n1", "gone")))...)
	case "pre-bound":
		return fx.All(claim, fx.Volume(name, append(edits, fx.Promised)...))
	case "released":
		pv := fx.Volume(name, append(edits, fx.Promised)...)
		pv.Spec.ClaimRef.UID, pv.Status.Phase = "an-earlier-claim", v1.VolumeReleased
		return fx.All(claim, pv)
	case "lost":
		return fx.Claim(name, append(edits, fx.Bound, func(s *fx.Storage) { s.Claim.Spec.VolumeName = "gone" })...)
	default:
		return claim
	}
}

// drawOffer gives a PV that has no claim. It may not suit one.
func drawOffer(t *rapid.T, name, size string) *v1.PersistentVolume {
	pv := fx.Volume(name, fx.OfClass(pick(t, "class", classNames...)), fx.Sized(size), drawPlace(t, volumeKeys...))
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
		objects := fx.Objects{bundle(nodes), drawClass(t, fx.GP3, volumeKeys...), drawClass(t, "static", volumeKeys...)}
		for _, node := range nodes {
			objects = append(objects, drawCSINode(t, node.Name))
		}
		for i := range pick(t, "claims", 1, 1, 2, 3) {
			name := fmt.Sprint("new-v", i)
			if oneIn(t, 4, "ephemeral") {
				fx.Ephemeral(pod)
			} else {
				fx.Mounts(name)(pod)
			}
			objects = append(objects, drawStorage(t, name, fx.OwnedBy(pod.Name)))
		}
		for i := range upTo(t, "offers", 0, 3) {
			objects = append(objects, drawOffer(t, fmt.Sprint("offer", i), pick(t, "size", "10Gi", "20Gi", "1Gi")))
		}

		s := stage.New(objects...)
		ours := s.Profile(v1alpha1.PluginVolumeTopology).Start(pod)
		for _, node := range s.Profile(names.VolumeBinding, names.VolumeZone).Start(pod).Feasible() {
			reached = true
			if status := ours.Filter(node); !status.IsSuccess() {
				t.Fatalf("stock accepts node %s, we say %v", node.Node().Name, status)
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
