package demand_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

type edits = []fx.PodEdit

var (
	abc  = fx.Group("g", []string{"a", "b", "c"})
	data = fx.Mounts("data")
	// replica runs in zone a.
	replica = fx.Pod("old", fx.App("kv"), fx.On("n"))
)

// demandOf asks in a cluster whose only node, n, is in zone a and has one slot.
func demandOf(profile simulator.Profile, pod edits, objects fx.Objects) demand.Demand {
	h := shared.New()
	h.Attach(fx.View(fx.Node("n", "a"), fx.Slots("n", 1), fx.Class(fx.GP3), fx.Claim("data"), fx.All(objects...)).View)
	model := simulator.NewCluster(h.View, h.Groups, h.Pools).Model(fx.Now)
	return demand.Of(model, model.Pod(fx.Pod("new", pod...), profile))
}

func words(d demand.Demand) string {
	var all []string
	for _, s := range d.Sentences() {
		all = append(all, string(s.Reason)+": "+s.Message)
	}
	return strings.Join(all, " ")
}

func diskIn(zones ...string) runtime.Object { return fx.Disk("data", fx.InZone(zones...)) }

func TestNeededZones(t *testing.T) {
	const byVolume, bySpread, byAffinity, byLimit = v1alpha1.NeededForVolumeZone, v1alpha1.NeededForZoneSpread, v1alpha1.NeededForAffinity, v1alpha1.NeededForVolumeLimit
	filled := fx.All(fx.Pod("user", fx.On("n"), fx.Mounts("used")), fx.Disk("used"))
	pools := fx.All(fx.Driver(fx.EBS, true), fx.Pool(fx.Zone, "a", "1Gi"), fx.Pool(fx.Zone, "b", "1Ti"), fx.Pool(fx.Zone, "c", "1Gi"))
	for name, tc := range map[string]struct {
		pod        edits
		objects    fx.Objects
		want       string
		wantReason v1alpha1.NeededReason
		wantWords  string
	}{
		"nothing restricts the zone": {pod: edits{data, fx.Spreads("kv")}, objects: fx.Objects{abc}},
		"a disk": {
			edits{data}, fx.Objects{diskIn("c")}, "c", byVolume, "NeedsZone: The pod needs a node in zone c: claim data has its disk in zone c.",
		},
		"cut down to zones with a node or a group": {edits{data}, fx.Objects{abc, diskIn("c", "d")}, "c", byVolume, "has its disk in one of the zones c, d"},
		"if any remain": {edits{data}, fx.Objects{diskIn("d", "c")}, "c,d", byVolume, "a node in one of the zones c, d"},
		"allowedTopologies": {
			edits{data}, fx.Objects{fx.Class(fx.GP3, fx.Allowing(fx.Zone, "b"))}, "b", byVolume, "claim data can get a disk in zone b, by the allowedTopologies of StorageClass gp3",
		},
		"spread": {
			edits{data, fx.Spreads("kv")}, fx.Objects{abc, replica}, "b,c", bySpread,
			`the spread constraint on topology.kubernetes.io/zone for "app=kv" has maxSkew 1, and the replicas per zone are a=1, b=0, c=0.`,
		},
		"an Unavailable zone": {
			edits{data, fx.Spreads("kv")}, fx.Objects{fx.Group("g", []string{"b"}, fx.Disabled("b")), replica}, "b", bySpread, "a=1, b=0 (Unavailable)",
		},
		"a disk outranks spread": {edits{data, fx.Spreads("kv")}, fx.Objects{abc, replica, diskIn("a")}, "a", byVolume, "has its disk in zone a"},
		"minDomains, and no such zone": {
			edits{fx.Spreads("kv", func(c *v1.TopologySpreadConstraint) { c.MinDomains = new(int32(2)) })}, fx.Objects{replica}, "", bySpread,
			"needs a node in any zone but a, and no node or NodeGroup has such a zone",
		},
		"spread, and a class in zones that are no domain": {
			edits{data, fx.Spreads("kv")}, fx.Objects{replica, fx.Node("m", "b"), fx.Class(fx.GP3, fx.Allowing(fx.Zone, "c", "d"))}, "c,d", byVolume, "can get a disk in one of the zones c, d",
		},
		"node affinity": {edits{fx.Requires(fx.NotIn(fx.Zone, "a"))}, fx.Objects{abc}, "b,c", byAffinity, "its node selector and affinity allow any zone but a"},
		"pod affinity":  {edits{fx.Seeks(fx.Near("kv", fx.Zone))}, fx.Objects{abc, replica}, "a", byAffinity, "its required pod affinity on topology.kubernetes.io/zone allows zone a"},
		"anti-affinity": {edits{fx.Avoids(fx.Near("kv", fx.Zone))}, fx.Objects{abc, replica}, "b,c", byAffinity, "its required pod anti-affinity"},
		"another pod's anti-affinity": {
			edits{fx.App("web")}, fx.Objects{abc, fx.Pod("shy", fx.On("n"), fx.Avoids(fx.Near("web", fx.Zone)))}, "b,c", byAffinity, "other pods' required anti-affinity",
		},
		"the narrowest is the reason": {edits{data, fx.Selects(fx.Labels{fx.Zone: "c"})}, fx.Objects{abc, diskIn("b", "c")}, "c", byAffinity, "allow zone c"},
		"a limit in its disk's zone": {
			edits{data}, fx.Objects{diskIn("a"), filled}, "a", byLimit,
			"VolumeLimit: The pod needs 1 slot, the best node has 0 (1 in use of 1, by driver ebs.csi.aws.com). NeedsZone: The pod needs a node in zone a",
		},
		"a limit, in any zone":           {pod: edits{data}, objects: fx.Objects{abc, filled}, wantWords: "VolumeLimit: The pod needs 1 slot"},
		"a limit on a node out of reach": {edits{data}, fx.Objects{diskIn("b"), filled}, "b", byVolume, "NeedsZone"},
		"one zone's pool has room":       {edits{data}, fx.Objects{abc, pools}, "b", byLimit, "the pool of a new node has 1Gi"},
		"a full pool in a zone that only the class names": {
			edits{data}, fx.Objects{pools, fx.Class(fx.GP3, fx.Allowing(fx.Zone, "b", "c"))}, "b", byVolume, "a node in zone b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := demandOf(simulator.FullProfile(), tc.pod, tc.objects)
			if got := strings.Join(d.Needed, ","); got != tc.want || d.Reason != tc.wantReason {
				t.Errorf("needs %q for %q, want %q for %q", got, d.Reason, tc.want, tc.wantReason)
			}
			fx.Says(t, "what it says", words(d), tc.wantWords)
		})
	}
}

func TestNoNewNodeWouldHelp(t *testing.T) {
	for want, tc := range map[string]struct {
		pod     edits
		objects fx.Objects
	}{
		"claim data has its disk in zone a, but claim logs has its disk in zone b: move one disk": {
			edits{fx.Mounts("data", "logs")}, fx.Objects{diskIn("a"), fx.Disk("logs", fx.InZone("b"))},
		},
		"claim data has its disk in zone a, but its node selector and affinity allow zone b": {edits{data, fx.Selects(fx.Labels{fx.Zone: "b"})}, fx.Objects{diskIn("a")}},
		"claim data has its disk in zone a, but its required pod anti-affinity":              {edits{data, fx.Avoids(fx.Near("kv", fx.Zone))}, fx.Objects{diskIn("a"), replica}},

		"claim data is a local disk on node lost, which is gone": {edits{data}, fx.Objects{fx.Disk("data", fx.Reached(fx.In(fx.Host, "lost")))}},
		"claim data is being provisioned for node n":             {edits{data}, fx.Objects{fx.Claim("data", fx.SelectedNode("n"))}},
		"claim typo does not exist":                              {pod: edits{fx.Mounts("typo")}},
		"its node selector or affinity names the nodes":          {pod: edits{fx.Selects(fx.Labels{fx.Host: "n"})}},
		"its required pod affinity ties it to the nodes":         {edits{fx.Seeks(fx.Near("kv", fx.Host))}, fx.Objects{replica}},
		"StorageClass gp3 has a bad annotation":                  {edits{data}, fx.Objects{fx.Class(fx.GP3, fx.Costing("2 slots"))}},
		"annotation zonewise.dev/when-zone-unavailable":          {pod: edits{fx.Spreads("kv"), fx.Annotated(v1alpha1.AnnotationWhenZoneUnavailable, "?")}},
		"it needs 10Gi of attached disk, an empty node has 1Gi":  {edits{data}, fx.Objects{fx.Limit("tiny", v1alpha1.VolumeLimitSpec{MaxBytes: fx.Quantity("1Gi")})}},

		"its required pod affinity on topology.kubernetes.io/zone matches no pod": {pod: edits{fx.Seeks(fx.Near("kv", fx.Zone))}},
		"it needs 10Gi of StorageClass gp3, the pool of a new node has 1Gi":       {edits{data}, fx.Objects{fx.Driver(fx.EBS, true), fx.Pool(fx.Zone, "a", "1Gi")}},
		"claim data is ReadWriteOncePod, and pod user has it": {edits{data}, fx.Objects{
			fx.Pod("user", fx.On("n"), data), fx.Disk("data", func(s *fx.Storage) { s.Claim.Spec.AccessModes[0] = v1.ReadWriteOncePod }),
		}},
	} {
		t.Run(want, func(t *testing.T) {
			d := demandOf(simulator.FullProfile(), tc.pod, tc.objects)
			if fx.Says(t, "what it says", words(d), "NoNodeWouldHelp: No new node would help: "+want); len(d.Needed) > 0 {
				t.Errorf("needs %v, want no zone", d.Needed)
			}
		})
	}
}

func TestDemandComesFromThePodsOwnProfile(t *testing.T) {
	objects, pod := fx.Objects{abc, replica, diskIn("a", "b")}, edits{data, fx.Spreads("kv")}
	for name, tc := range map[string]struct {
		profile simulator.Profile
		want    string
	}{
		"all plugins":       {simulator.FullProfile(), "b"},
		"stock's spread":    {simulator.Profile{VolumeTopology: true, ZoneDemand: true}, "a,b"},
		"ZoneDemand, alone": {simulator.Profile{ZoneDemand: true}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got := strings.Join(demandOf(tc.profile, pod, objects).Needed, ","); got != tc.want {
				t.Errorf("needs %q, want %q", got, tc.want)
			}
		})
	}
}

func TestWhatAnAutoscalerCannotSee(t *testing.T) {
	for name, tc := range map[string]struct {
		objects              fx.Objects
		wantFits, wantUnseen bool
	}{
		"the pod fits":     {wantFits: true},
		"no slot is left":  {objects: fx.Objects{fx.Attachment("old", "n")}},
		"no byte is left":  {objects: fx.Objects{fx.Slots("n", 9), fx.Disk("old"), fx.Attachment("old", "n"), fx.Limit("tiny", v1alpha1.VolumeLimitSpec{MaxBytes: fx.Quantity("15Gi")})}, wantUnseen: true},
		"it has two slots": {objects: fx.Objects{fx.Class(fx.GP3, fx.Costing("- {name: attachable-volumes-x, quantity: 2}"))}, wantUnseen: true},
	} {
		t.Run(name, func(t *testing.T) {
			if d := demandOf(simulator.FullProfile(), edits{data}, tc.objects); d.FitsNow != tc.wantFits || (d.Stock.Misses.Karpenter != "") != tc.wantUnseen {
				t.Errorf("fits, unseen = %t, %q, want %t, %t", d.FitsNow, d.Stock.Misses, tc.wantFits, tc.wantUnseen)
			}
		})
	}
}

func TestAPodThatWaitsForAnUnavailableZoneIsToldWhichSettingHoldsIt(t *testing.T) {
	for policy, want := range map[v1alpha1.UnavailablePolicy]string{
		"":            "when-zone-unavailable is FairShare, the default",
		v1alpha1.Wait: "annotation zonewise.dev/when-zone-unavailable is Wait",
	} {
		pod := edits{data, fx.App("kv"), fx.Spreads("kv"), fx.Annotated(v1alpha1.AnnotationWhenZoneUnavailable, string(policy))}
		d := demandOf(simulator.FullProfile(), pod, fx.Objects{replica, fx.Group("g", []string{"a", "b"}, fx.Failed("b", "1m"))})
		fx.Says(t, "the events", words(d), want)
	}
}

func TestAnEphemeralVolumeWaitsForNoUnavailableZone(t *testing.T) {
	pod := fx.Pod("new", fx.Ephemeral)
	claim := volumes.ClaimName(pod, &pod.Spec.Volumes[0])
	objects := fx.Objects{replica, fx.Claim(claim, fx.OwnedBy("new")), fx.Group("g", []string{"a", "b"}, fx.Failed("b", "1m"))}
	if d := demandOf(simulator.FullProfile(), edits{fx.Ephemeral, fx.App("kv"), fx.Spreads("kv")}, objects); !d.FitsNow {
		t.Errorf("the pod waits: %s", words(d))
	}
}
