package demand_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

var (
	abc = fx.Group("g", "a", "b", "c")
	// replica runs in zone a.
	replica = fx.Pod("old").WithLabels(fx.App("kv")).OnNode("n")
)

// withData builds a pod that mounts the claim data.
func withData() *fx.PodBuilder { return fx.Pod("new", "data") }

// demandOf asks in a cluster whose only node, n, is in zone a and has one slot.
func demandOf(profile simulator.Profile, pod *fx.PodBuilder, objects fx.Objects) demand.Demand {
	state := shared.New()
	state.Attach(fx.View(fx.BareNode("n", "a"), fx.Slots("n", 1), fx.Class(fx.DefaultClass), fx.Claim("data"), fx.All(objects...)).View)
	model := simulator.NewCluster(state.View, state.Groups, state.Pools).Model(fx.Now)
	return demand.Of(model, model.Pod(pod.Stored(), profile))
}

func words(d demand.Demand) string {
	var all []string
	for _, s := range d.Sentences() {
		all = append(all, string(s.Reason)+": "+s.Message)
	}
	return strings.Join(all, " ")
}

func diskIn(zones ...string) fx.Fixture { return fx.Disk("data", zones...) }

func TestNeededZones(t *testing.T) {
	const byVolume, bySpread, byAffinity, byLimit = v1alpha1.NeededForVolumeZone, v1alpha1.NeededForZoneSpread, v1alpha1.NeededForAffinity, v1alpha1.NeededForVolumeLimit
	filled := fx.All(fx.Pod("user", "used").OnNode("n"), fx.Disk("used"))
	pools := fx.All(fx.Driver(fx.EBS).WithPools(true), fx.Pool(fx.ZoneKey, "a", "1Gi"), fx.Pool(fx.ZoneKey, "b", "1Ti"), fx.Pool(fx.ZoneKey, "c", "1Gi"))
	for name, tc := range map[string]struct {
		pod        *fx.PodBuilder
		objects    fx.Objects
		want       string
		wantReason v1alpha1.NeededReason
		wantWords  string
	}{
		"nothing restricts the zone": {pod: withData().WithSpread(fx.HardSpread("kv")), objects: fx.Objects{abc}},
		"a disk": {
			withData(), fx.Objects{diskIn("c")}, "c", byVolume, "NeedsZone: The pod needs a node in zone c: claim data has its disk in zone c.",
		},
		"cut down to zones with a node or a group": {withData(), fx.Objects{abc, diskIn("c", "d")}, "c", byVolume, "has its disk in one of the zones c, d"},
		"if any remain": {withData(), fx.Objects{diskIn("d", "c")}, "c,d", byVolume, "a node in one of the zones c, d"},
		"allowedTopologies": {
			withData(), fx.Objects{fx.Class(fx.DefaultClass).Allowing(fx.ZoneKey, "b")}, "b", byVolume, "claim data can get a disk in zone b, by the allowedTopologies of StorageClass gp3",
		},
		"spread": {
			withData().WithSpread(fx.HardSpread("kv")), fx.Objects{abc, replica}, "b,c", bySpread,
			`the spread constraint on topology.kubernetes.io/zone for "app=kv" has maxSkew 1, and the replicas per zone are a=1, b=0, c=0.`,
		},
		"an Unavailable zone": {
			withData().WithSpread(fx.HardSpread("kv")), fx.Objects{fx.Group("g", "b").WithDisabledZones("b"), replica}, "b", bySpread, "a=1, b=0 (Unavailable)",
		},
		"a disk outranks spread": {withData().WithSpread(fx.HardSpread("kv")), fx.Objects{abc, replica, diskIn("a")}, "a", byVolume, "has its disk in zone a"},
		"minDomains, and no such zone": {
			fx.Pod("new").WithSpread(fx.HardSpread("kv", func(c *v1.TopologySpreadConstraint) { c.MinDomains = new(int32(2)) })), fx.Objects{replica}, "", bySpread,
			"needs a node in any zone but a, and no node or NodeGroup has such a zone",
		},
		"spread, and a class in zones that are no domain": {
			withData().WithSpread(fx.HardSpread("kv")), fx.Objects{replica, fx.BareNode("m", "b"), fx.Class(fx.DefaultClass).Allowing(fx.ZoneKey, "c", "d")}, "c,d", byVolume, "can get a disk in one of the zones c, d",
		},
		"node affinity": {fx.Pod("new").WithNodeAffinity(fx.NotIn(fx.ZoneKey, "a")), fx.Objects{abc}, "b,c", byAffinity, "its node selector and affinity allow any zone but a"},
		"pod affinity":  {fx.Pod("new").WithAffinityTerms(fx.Near("kv", fx.ZoneKey)), fx.Objects{abc, replica}, "a", byAffinity, "its required pod affinity on topology.kubernetes.io/zone allows zone a"},
		"anti-affinity": {fx.Pod("new").WithAntiAffinity("kv", fx.ZoneKey), fx.Objects{abc, replica}, "b,c", byAffinity, "its required pod anti-affinity"},
		"another pod's anti-affinity": {
			fx.Pod("new").WithLabels(fx.App("web")), fx.Objects{abc, fx.Pod("shy").OnNode("n").WithAntiAffinity("web", fx.ZoneKey)}, "b,c", byAffinity, "other pods' required anti-affinity",
		},
		"the narrowest is the reason": {withData().WithNodeSelector(fx.Labels{fx.ZoneKey: "c"}), fx.Objects{abc, diskIn("b", "c")}, "c", byAffinity, "allow zone c"},
		"a limit in its disk's zone": {
			withData(), fx.Objects{diskIn("a"), filled}, "a", byLimit,
			"VolumeLimit: The pod needs 1 slot, the best node has 0 (1 in use of 1, by driver ebs.csi.aws.com). NeedsZone: The pod needs a node in zone a",
		},
		"a limit, in any zone":           {pod: withData(), objects: fx.Objects{abc, filled}, wantWords: "VolumeLimit: The pod needs 1 slot"},
		"a limit on a node out of reach": {withData(), fx.Objects{diskIn("b"), filled}, "b", byVolume, "NeedsZone"},
		"one zone's pool has room":       {withData(), fx.Objects{abc, pools}, "b", byLimit, "the pool of a new node has 1Gi"},
		"a full pool in a zone that only the class names": {
			withData(), fx.Objects{pools, fx.Class(fx.DefaultClass).Allowing(fx.ZoneKey, "b", "c")}, "b", byVolume, "a node in zone b",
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
		pod     *fx.PodBuilder
		objects fx.Objects
	}{
		"claim data has its disk in zone a, but claim logs has its disk in zone b: move one disk": {
			fx.Pod("new", "data", "logs"), fx.Objects{diskIn("a"), fx.Disk("logs", "b")},
		},
		"claim data has its disk in zone a, but its node selector and affinity allow zone b": {withData().WithNodeSelector(fx.Labels{fx.ZoneKey: "b"}), fx.Objects{diskIn("a")}},
		"claim data has its disk in zone a, but its required pod anti-affinity":              {withData().WithAntiAffinity("kv", fx.ZoneKey), fx.Objects{diskIn("a"), replica}},

		"claim data is a local disk on node lost, which is gone": {withData(), fx.Objects{fx.Disk("data").WithTerms(fx.In(fx.HostKey, "lost"))}},
		"claim data is being provisioned for node n":             {withData(), fx.Objects{fx.Claim("data").WithSelectedNode("n")}},
		"claim typo does not exist":                              {pod: fx.Pod("new", "typo")},
		"its node selector or affinity names the nodes":          {pod: fx.Pod("new").WithNodeSelector(fx.Labels{fx.HostKey: "n"})},
		"its required pod affinity ties it to the nodes":         {fx.Pod("new").WithAffinityTerms(fx.Near("kv", fx.HostKey)), fx.Objects{replica}},
		"StorageClass gp3 has a bad annotation":                  {withData(), fx.Objects{fx.Class(fx.DefaultClass).WithNodeResources("2 slots")}},
		"annotation zonewise.dev/when-zone-unavailable":          {pod: fx.Pod("new").WithSpread(fx.HardSpread("kv")).WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, "?")},
		"it needs 10Gi of attached disk, an empty node has 1Gi":  {withData(), fx.Objects{fx.Limit("tiny").WithMaxBytes("1Gi")}},

		"its required pod affinity on topology.kubernetes.io/zone matches no pod": {pod: fx.Pod("new").WithAffinityTerms(fx.Near("kv", fx.ZoneKey))},
		"it needs 10Gi of StorageClass gp3, the pool of a new node has 1Gi":       {withData(), fx.Objects{fx.Driver(fx.EBS).WithPools(true), fx.Pool(fx.ZoneKey, "a", "1Gi")}},
		"claim data is ReadWriteOncePod, and pod user has it": {withData(), fx.Objects{
			fx.Pod("user", "data").OnNode("n"), fx.Disk("data").Apply(func(s *fx.ClaimBuilder) { s.Spec.AccessModes[0] = v1.ReadWriteOncePod }),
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
	objects, pod := fx.Objects{abc, replica, diskIn("a", "b")}, withData().WithSpread(fx.HardSpread("kv"))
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
		"no byte is left":  {objects: fx.Objects{fx.Slots("n", 9), fx.Disk("old"), fx.Attachment("old", "n"), fx.Limit("tiny").WithMaxBytes("15Gi")}, wantUnseen: true},
		"it has two slots": {objects: fx.Objects{fx.Class(fx.DefaultClass).WithNodeResources("- {name: attachable-volumes-x, quantity: 2}")}, wantUnseen: true},
	} {
		t.Run(name, func(t *testing.T) {
			if d := demandOf(simulator.FullProfile(), withData(), tc.objects); d.FitsNow != tc.wantFits || (d.Stock.Misses.Karpenter != "") != tc.wantUnseen {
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
		pod := withData().WithSpread(fx.HardSpread("kv")).WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, string(policy))
		d := demandOf(simulator.FullProfile(), pod, fx.Objects{replica, fx.Group("g", "a", "b").WithFailure("b", "1m")})
		fx.Says(t, "the events", words(d), want)
	}
}

func TestAnEphemeralVolumeWaitsForNoUnavailableZone(t *testing.T) {
	pod := fx.Pod("new").WithEphemeralVolume().WithSpread(fx.HardSpread("kv"))
	claim := volumes.ClaimName(pod.Stored(), &pod.Spec.Volumes[0])
	objects := fx.Objects{replica, fx.Claim(claim).OwnedBy("new"), fx.Group("g", "a", "b").WithFailure("b", "1m")}
	if d := demandOf(simulator.FullProfile(), pod, objects); !d.FitsNow {
		t.Errorf("the pod waits: %s", words(d))
	}
}
