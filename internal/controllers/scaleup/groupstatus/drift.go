package groupstatus

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/simulator"
)

// Drift lists how the group's nodes differ from its spec. It is what status.drift would say, for callers with no
// controller.
func Drift(m *simulator.Model, g *groups.Group) []string { return open(m, g, Memory{}).drift() }

const maxDrift = 8

// drift reports each kind of difference once, with the first node that shows it.
func (d *Draft) drift() []string {
	found := map[string]string{}
	note := func(kind, format string, args ...any) {
		if _, known := found[kind]; !known {
			found[kind] = fmt.Sprintf(format, args...)
		}
	}
	for _, node := range d.members {
		if zone := d.zoneOf(node); zone != "" && !slices.Contains(d.Group.Spec.Zones, zone) {
			note("0 "+zone, "node %s is in zone %s, which is not in spec.zones", node.Name, zone)
		}
		if d.Group.PhaseOf(node, d.now) != groups.Usable {
			continue
		}
		for _, taint := range node.Spec.Taints {
			stated := slices.ContainsFunc(d.Group.Taints, func(t v1.Taint) bool { return cluster.SameTaint(t, taint) })
			if !stated && cluster.Repels(&taint) && !strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
				note("1 "+taint.Key, "node %s has the taint %s, which is not in spec.taints", node.Name, taint.ToString())
			}
		}
		for _, taint := range d.Group.Taints {
			if !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&taint) }) {
				note("2 "+taint.Key, "node %s lacks the taint %s of spec.taints", node.Name, taint.ToString())
			}
		}
		for name, stated := range d.Group.Allocatable {
			if has := node.Status.Allocatable[name]; resources.Value(name, has) < stated-stated/20 {
				note("3 "+string(name), "node %s has %s of %s, and spec.allocatable states %s", node.Name, &has, name, resources.Quantity(name, stated))
			}
		}
	}
	var drift []string
	for _, kind := range slices.Sorted(maps.Keys(found)) {
		drift = append(drift, found[kind])
	}
	return drift[:min(len(drift), maxDrift)]
}
