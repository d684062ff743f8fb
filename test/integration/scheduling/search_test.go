package scheduling_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// Among 360 nodes stock looks for 172 that are feasible, and so scores all those of zone a.
func TestAPodWithADiskGetsItsPreferredNodeInALargeZone(t *testing.T) {
	c := start(t)
	var nodes fx.Objects
	for i := range 360 {
		zone := "b"
		if i < 170 {
			zone = "a"
		}
		nodes = append(nodes, node(fmt.Sprint(zone, i)))
	}
	c.given(nodes...)
	for i := range 20 {
		c.Create(mounting(fx.Disk(fmt.Sprint("db", i), "a"), func(p *fx.PodBuilder) { p.Preferring(fx.In(fx.HostKey, fmt.Sprint("a", i))) }))
	}
	for i := range 20 {
		c.Bound(fmt.Sprint("db", i), fmt.Sprint("a", i))
	}
}

func TestAPodWithALocalDiskIsToldOfEveryNode(t *testing.T) {
	c := start(t)
	c.given(closed("a1"), node("a2"), node("a3"), node("a4"))
	c.Create(mounting(fx.Disk("db").WithTerms(fx.In(fx.HostKey, "a1"))))
	for _, words := range []string{"1 node(s) had untolerated taint", "3 node(s) didn't match PersistentVolume's node affinity"} {
		c.Eventually(rig.PodIs(c.Case, "db", "whether its condition says "+words, true, func(pod *v1.Pod) bool {
			return rig.Refusal(pod) != nil && strings.Contains(rig.Refusal(pod).Message, words)
		}))
	}
	rig.Edit(c.Case, "a1", func(node *v1.Node) { node.Spec.Taints = nil })
	c.Bound("db", "a1")
}
