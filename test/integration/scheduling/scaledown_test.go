package scheduling_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

const (
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
)

func markedBy(key string) map[string]string {
	return map[string]string{key: "true", v1alpha1.AnnotationScaleDownMark: key}
}

func (c *scene) annotationsAre(name string, want map[string]string) rig.Condition {
	return is("annotations of "+name, want, func() map[string]string { return rig.Get[v1.Node](c.Case, name).Annotations })
}

func keep(zones ...string) func(*v1alpha1.NodeGroupSpec) {
	return func(spec *v1alpha1.NodeGroupSpec) { spec.KeepZones = zones }
}

// marksAre checks which of the nodes have zonewise's mark for Cluster Autoscaler. The others must have no annotation.
func (c *scene) marksAre(want map[string]bool) rig.Condition {
	var each []rig.Condition
	for name, marked := range want {
		if marked {
			each = append(each, c.annotationsAre(name, markedBy(scaleDownDisabled)))
		} else {
			each = append(each, c.annotationsAre(name, nil))
		}
	}
	return all(each...)
}

func TestASpreadKeepsOneNodeInEachOfItsZones(t *testing.T) {
	c := start(t)
	// With b1 and b2 gone, stock rules would move b's replica to a1. zonewise would order a node in b again.
	replica := member("web", "web-1").OnNode("b1")
	c.given(fx.Group("all", "a", "b"), node("a1"), node("a2"), node("b1"), node("b2"), member("web", "web-0").OnNode("a1"), fx.Pod("plain").OnNode("a2"), replica)
	c.Eventually(c.marksAre(map[string]bool{"a1": true, "a2": false, "b1": true, "b2": false}))

	c.whileDown(func() { c.Delete(replica) })
	c.Eventually(c.marksAre(map[string]bool{"a1": false, "b1": false}))
}

func TestAnotherNodeCountsOnlyIfItStaysAndOnlyOnce(t *testing.T) {
	c := start(t)
	c.given(atByteCap(v1alpha1.MethodPinned), node("a2"), attached(fx.Disk("db", "a"), "a2"), node("a3"))
	// Each pod fits a3, but an autoscaler removes that in the same loop in which it drains another node.
	bothMarked := c.marksAre(map[string]bool{"a1": true, "a2": true, "a3": false})
	c.Eventually(bothMarked)
	c.Stays(bothMarked)

	rig.Edit(c.Case, "a3", func(n *v1.Node) { n.Annotations = map[string]string{scaleDownDisabled: "true"} })
	c.Eventually(c.marksAre(map[string]bool{"a1": true, "a2": false}))
}

func TestAMarkForANeedThatStockSeesIsRemoved(t *testing.T) {
	c := start(t)
	// Earlier versions marked the last node of a disk's zone. The limit binds in zone a only.
	last := node("b1")
	last.Annotations = markedBy(scaleDownDisabled)
	c.whileDown(func() {
		c.Create(fx.Group("all", "a", "b"), fx.Limit("bytes").WithMaxBytes("15Gi"), node("a1"), node("a2"), last,
			attached(fx.Disk("one", "a"), "a1"), attached(fx.Disk("two", "a"), "a2"), attached(fx.Disk("zonal", "b"), "b1"))
	})
	c.Eventually(c.marksAre(map[string]bool{"a1": true, "a2": true, "b1": false}))
}

func TestANodeThatALimitMakesNecessaryIsMarked(t *testing.T) {
	c := start(t)
	c.given(atByteCap(v1alpha1.MethodKarpenter), node("a2"), attached(fx.Disk("db", "a"), "a2"))
	c.Eventually(all(c.annotationsAre("a1", markedBy(doNotDisrupt)), c.annotationsAre("a2", markedBy(doNotDisrupt))))
	c.Delete(fx.Limit("bytes"))
	c.Eventually(all(c.annotationsAre("a1", nil), c.annotationsAre("a2", nil)))
}

func TestKeepZonesLeavesOthersMarksAlone(t *testing.T) {
	c := start(t)
	others, foreign := map[string]string{scaleDownDisabled: "true"}, node("b1")
	foreign.Annotations = map[string]string{scaleDownDisabled: "true"}
	c.given(node("a1"), foreign, node("c1"), fx.Group("all", "a", "b", "c").With(keep("a", "b")))
	c.Eventually(all(c.annotationsAre("a1", markedBy(scaleDownDisabled)), c.annotationsAre("b1", others), c.annotationsAre("c1", nil)))

	c.Create(node("a2"))
	c.Delete(node("a1"))
	c.Eventually(c.annotationsAre("a2", markedBy(scaleDownDisabled)))

	c.editGroup("all", keep())
	c.Stays(all(c.annotationsAre("a2", nil), c.annotationsAre("b1", others)))
}
