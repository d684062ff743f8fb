package property

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

var allFilters = []string{
	names.NodeUnschedulable, names.NodeName, names.TaintToleration, names.NodeAffinity, names.NodePorts, names.NodeResourcesFit,
	names.VolumeRestrictions, names.VolumeBinding, names.VolumeZone, names.InterPodAffinity,
	v1alpha1.PluginVolumeTopology, v1alpha1.PluginZoneSpread, v1alpha1.PluginAttachLimit,
}

// zonal builds a node as a cloud labels it: in one zone under every key.
func zonal(name, zone string) *fx.NodeBuilder {
	return fx.BareNode(name, zone).WithLabels(zones.DefaultKeys().Labels(zone)).WithSlots(fx.DefaultSlots)
}

// drawWaiting sets a stage on which a replica waits, with all that can restrict its zone.
func drawWaiting(t *rapid.T, edits ...fx.PodEdit) (*stage.Stage, *v1.Pod) {
	objects := fx.Objects{namespaces, drawClass(t, fx.DefaultClass, fx.ZoneKey, ebs), fx.StatefulSet(fx.Pod("web"), int32(upTo(t, "replicas", 1, 7)))}
	var nodes []*fx.NodeBuilder
	for i := range upTo(t, "nodes", 0, 5) {
		tainted, full := oneIn(t, 5, "tainted"), oneIn(t, 2, "full")
		node := zonal(fmt.Sprint("n", i), pick(t, "zone", zoneNames...))
		if tainted {
			node.WithTaint("dedicated", "")
		}
		if full {
			node.WithResource(v1.ResourceCPU, "0")
		}
		objects, nodes = append(objects, node), append(nodes, node)
	}
	for i := range upTo(t, "groups", 0, 2) {
		in := some(t, "group zones", zoneNames...)
		group := fx.Group(fmt.Sprint("g", i), in...)
		switch pick(t, "group", "", "", "disabled", "failed", "tainted") {
		case "disabled":
			group.WithDisabledZones(in[0])
		case "failed":
			group.WithFailure(in[0], "1m")
		case "tainted":
			group.WithTaint("dedicated", "")
		}
		objects = append(objects, group)
	}
	for i := range upTo(t, "away", 0, 3) {
		objects = append(objects, fx.Disk(fmt.Sprint("data-web-", i+1), pick(t, "disk's zone", zoneNames...)))
	}
	if oneIn(t, 5, "zonal pools") {
		objects = append(objects, fx.Driver(fx.EBS).WithPools(true))
		for _, zone := range zoneNames {
			objects = append(objects, fx.Pool(fx.ZoneKey, zone, pick(t, "free", "1Ti", "1Ti", "15Gi", "1Gi")))
		}
	}

	pod := fx.Pod("web-0").WithLabels(fx.App("web")).ControlledBy("StatefulSet", "web").WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, pick(t, "policy", "", "Wait", "Ignore"))
	for i := range pick(t, "claims", 0, 1, 1, 2) {
		name := fmt.Sprint("c", i)
		if pod.WithClaims(name); oneIn(t, 2, "bound") {
			objects = append(objects, fx.Disk(name).Apply(drawPlace(t, fx.ZoneKey, beta, ebs)))
		} else {
			objects = append(objects, fx.Claim(name))
		}
	}
	if !oneIn(t, 4, "no spread") {
		pod.Spec.TopologySpreadConstraints = drawConstraints(t, v1.DoNotSchedule, fx.ZoneKey, fx.HostKey)
	}
	drawChoice(t, pod, fx.ZoneKey, ebs)
	pod.Apply(edits...)
	others := drawPods(t, nodes)
	if oneIn(t, 3, "ties") {
		drawAffinityTerms(t, pod, others, fx.ZoneKey, fx.ZoneKey, fx.HostKey)
	}
	return stage.New(append(objects, bundle(others), pod)...), pod.Stored()
}

func TestAFreshNodeInANeededZoneLetsThePodPass(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		s, pod := drawWaiting(t)
		model := simulator.NewCluster(s.View, s.Groups, s.Pools).Model(fx.Now)
		d := demand.Of(model, model.Pod(pod, simulator.FullProfile()))
		profile := s.Profile(allFilters...)
		if feasible := profile.Start(pod).Feasible(); d.FitsNow && len(feasible) == 0 {
			t.Fatalf("demand says that a node takes the pod, but none does")
		}
		for _, zone := range d.Needed {
			fresh := zonal("fresh", zone).WithResource(v1.ResourceCPU, "64")
			s.Put(fresh)
			info, err := s.NodeInfos().Get("fresh")
			must(t, err)
			cycle := profile.Start(pod)
			if status := cycle.Filter(info); !status.IsSuccess() || !cycle.Shortlists("fresh") {
				t.Fatalf("the pod needs %v, since %s; but a node in %s gets %v", d.Needed, d.Cause, zone, status)
			}
			s.Remove(fresh)
		}
		return len(d.Needed) > 0
	})
}

// The converse, for the zones that a user could be expected to try: those of a group, and those that the pod's own claims and affinity name.
func TestNoFreshNodeHelpsAPodThatIsToldSo(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		// A pod that is tied to one zone often has a disk, a class or a spread that rules the zone out.
		var edits []fx.PodEdit
		if !oneIn(t, 3, "any choice of nodes") {
			zone := pick(t, "only zone", zoneNames...)
			edits = append(edits, func(p *fx.PodBuilder) { p.WithNodeAffinity(fx.In(fx.ZoneKey, zone)) })
		}
		s, pod := drawWaiting(t, edits...)
		model := simulator.NewCluster(s.View, s.Groups, s.Pools).Model(fx.Now)
		resolved := model.Pod(pod, simulator.FullProfile())
		d := demand.Of(model, resolved)
		if d.Obstacle == nil || resolved.PoolClaims != nil {
			return false
		}
		ofClaims, _ := resolved.Volumes.Zones().Names()
		ofAffinity, _ := s.Keys.InTerms(resolved.Terms).Names()
		profile := s.Profile(allFilters...)
		tried := sets.List(sets.New(slices.Concat(ofClaims, ofAffinity, resolved.Eligibility.Zones)...))
		for _, zone := range tried {
			fresh := zonal("fresh", zone)
			s.Put(fresh)
			info, err := s.NodeInfos().Get("fresh")
			must(t, err)
			if profile.Start(pod).Filter(info).IsSuccess() {
				t.Fatalf("a node in %s helps, but the pod is told that none would: %s", zone, d.Obstacle)
			}
			s.Remove(fresh)
		}
		return len(tried) > 0
	})
}
