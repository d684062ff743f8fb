package property

import (
	"cmp"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

const otherDriver = "pd.csi.storage.gke.io"

func byOtherDriver(s *fx.ClaimBuilder) { s.Volume.Spec.CSI.Driver = otherDriver }

// drawDisk gives a claim of any kind that both plugins count alike, and the driver that could attach its CSI volume.
func drawDisk(t *rapid.T, name string, edits ...fx.ClaimEdit) (disk fx.Fixture, attacher string) {
	switch kind := pick(t, "kind", "csi", "csi", "other driver", "in-tree", "nfs", "new", "new in-tree", "new static"); kind {
	case "csi":
		return fx.Disk(name).Apply(edits...), fx.EBS
	case "other driver":
		return fx.Disk(name).Apply(edits...).Apply(byOtherDriver), otherDriver
	case "in-tree":
		return fx.Disk(name).Apply(edits...).InTree(), ""
	case "nfs":
		return fx.Disk(name).Apply(edits...).NFS(), ""
	default:
		return fx.Claim(name).Apply(edits...).WithClass(map[string]string{"new": fx.DefaultClass, "new in-tree": "gp2", "new static": "static"}[kind]), ""
	}
}

// It draws none of the cases of TestAttachLimitDiffersFromStock.
func TestAttachLimitFiltersAsStock(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		objects := fx.Objects{fx.Class(fx.DefaultClass), fx.Class("gp2").WithDriver(inTreeEBS), drawClass(t, "static", fx.ZoneKey)}
		hosts := []string{"n0", "n1"}
		for _, name := range hosts {
			csiNode := fx.Slots(name, int32(upTo(t, "slots", 0, 5)))
			if oneIn(t, 6, "no count") {
				csiNode.Spec.Drivers[0].Allocatable = nil
			}
			if oneIn(t, 2, "second driver") {
				csiNode.Spec.Drivers = append(csiNode.Spec.Drivers, storagev1.CSINodeDriver{Name: otherDriver, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}})
			}
			if objects = append(objects, fx.BareNode(name, "a")); !oneIn(t, 10, "no CSINode") {
				objects = append(objects, csiNode)
			}
		}
		disks, attachers := []string{"d0", "d1", "d2", "d3", "d4", "d5"}, map[string]string{}
		for _, name := range disks {
			var disk fx.Fixture
			disk, attachers[name] = drawDisk(t, name)
			objects = append(objects, disk)
		}
		drawUser := func(name string) (*fx.PodBuilder, []string) {
			claims := some(t, "claims", disks...)
			pod := fx.Pod(name, claims...)
			switch pick(t, "also", "", "", "inline", "ephemeral", "inline CSI") {
			case "inline":
				pod.WithInlineEBS(pick(t, "inline disk", "vol-x", "vol-y"))
			case "ephemeral":
				disk, _ := drawDisk(t, fmt.Sprintf("%s-v%d", name, len(claims)), func(d *fx.ClaimBuilder) { d.OwnedBy(name) })
				pod.WithEphemeralVolume()
				objects = append(objects, disk)
			case "inline CSI":
				pod.WithVolume(v1.VolumeSource{CSI: &v1.CSIVolumeSource{Driver: fx.EBS}})
			}
			return pod, claims
		}
		attach := func(disk, node string) {
			if attachment := fx.Attachment(disk, node).NamedAfterNode(); attachers[disk] != "" && oneIn(t, 2, "attached") {
				attachment.Spec.Attacher = attachers[disk]
				objects = append(objects, attachment)
			}
		}
		for i := range upTo(t, "pods", 0, 4) {
			other, claims := drawUser(fmt.Sprint("p", i))
			other.Spec.NodeName = pick(t, "node", hosts...)
			if oneIn(t, 8, "missing claim") {
				other.WithClaims("missing")
			}
			objects = append(objects, other)
			attach(claims[0], other.Spec.NodeName)
		}
		for _, name := range []string{"left0", "left1"} {
			objects, attachers[name] = append(objects, fx.Disk(name)), fx.EBS
			attach(name, pick(t, "node", hosts...))
		}
		pod, _ := drawUser("new")

		s := stage.New(objects...)
		want, got := s.Profile(names.NodeVolumeLimits).Start(pod.Stored()).Feasible(), s.Profile(v1alpha1.PluginAttachLimit).Start(pod.Stored()).Feasible()
		if stage.Names(want) != stage.Names(got) {
			t.Fatalf("stock accepts %q, we accept %q", stage.Names(want), stage.Names(got))
		}
		return len(want) < len(hosts)
	})
}

// These are all the known differences with no annotation and no VolumeLimit. The node has one slot.
func TestAttachLimitDiffersFromStock(t *testing.T) {
	const azureFile = "file.csi.azure.com"
	inline := fx.Attachment("inline", "n")
	inline.Spec.Source = storagev1.VolumeAttachmentSource{InlineVolumeSpec: &fx.Disk("inline").AvailableVolume().Spec}
	fileNode := fx.Slots("n", 0)
	fileNode.Spec.Drivers[0].Name = azureFile
	share := func(s *fx.ClaimBuilder) {
		s.Volume.Spec.PersistentVolumeSource = v1.PersistentVolumeSource{AzureFile: &v1.AzureFilePersistentVolumeSource{SecretName: "secret", ShareName: "share", SecretNamespace: new("default")}}
	}
	inlineCSI := fx.Pod("new", "data").WithVolume(v1.VolumeSource{CSI: &v1.CSIVolumeSource{Driver: otherDriver}})
	for name, tc := range map[string]struct {
		objects  fx.Objects
		pod      *fx.PodBuilder
		wantOurs bool
	}{
		"the pod's own lingering attachment counts once": {objects: fx.Objects{fx.Attachment("data", "n")}, wantOurs: true},
		"an attachment of an in-tree PV counts":          {objects: fx.Objects{fx.Disk("old").InTree(), fx.Attachment("old", "n")}},
		"an attachment of a deleted PV counts":           {objects: fx.Objects{fx.Attachment("old", "n")}},
		"an attachment of an inline disk counts":         {objects: fx.Objects{inline}},
		"a driver with a CSIDriver must have registered": {objects: fx.Objects{fx.Disk("data").Apply(byOtherDriver), fx.Driver(otherDriver)}},
		"so must that of an inline CSI volume":           {objects: fx.Objects{fx.Driver(otherDriver)}, pod: inlineCSI},
		"in-tree volumes of every migrated plugin count": {objects: fx.Objects{fx.Disk("data").Apply(share), fileNode}},
		"a new claim must fit its pool":                  {objects: fx.Objects{fx.Class(fx.DefaultClass), fx.Claim("more"), fx.Slots("n", 2), fx.Driver(fx.EBS).WithPools(true), fx.Pool(fx.HostKey, "n", "1Gi")}, pod: fx.Pod("new", "data", "more")},
		"a missing claim is left to VolumeBinding":       {pod: fx.Pod("new", "data", "missing"), wantOurs: true},
		"another pod's ephemeral claim is no error":      {objects: fx.Objects{fx.Pod("p").OnNode("n").WithEphemeralVolume(), fx.Disk("p-v0").NFS()}, wantOurs: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, pod := stage.New(fx.BareNode("n", "a"), fx.Slots("n", 1), fx.Disk("data"), fx.All(tc.objects...)), cmp.Or(tc.pod, fx.Pod("new", "data")).Stored()
			stock, ours := s.Profile(names.NodeVolumeLimits).Start(pod).Filter(s.Nodes()[0]), s.Profile(v1alpha1.PluginAttachLimit).Start(pod).Filter(s.Nodes()[0])
			if ours.IsSuccess() != tc.wantOurs || stock.IsSuccess() == tc.wantOurs {
				t.Errorf("stock says %v and we say %v, want only one to accept, and us: %t", stock, ours, tc.wantOurs)
			}
		})
	}
}
