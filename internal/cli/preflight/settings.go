package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/controllers/scaleup/groupstatus"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

func (c *checker) storage(context.Context) error {
	classes := c.View.Classes.List()
	slices.SortFunc(classes, func(a, b *storagev1.StorageClass) int { return cmp.Compare(a.Name, b.Name) })
	var immediate []string
	for _, class := range classes {
		if text, stated := class.Annotations[v1alpha1.AnnotationNodeResources]; stated {
			if _, err := limits.ParseCosts(text); err != nil {
				c.record(Fail, fmt.Sprintf("StorageClass %s has a bad annotation %s, which holds its new pods.", class.Name, v1alpha1.AnnotationNodeResources), screen.Sentence(err.Error()))
			}
		}
		if ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer && class.Provisioner != volume.NotSupportedProvisioner {
			immediate = append(immediate, class.Name)
		}
	}
	if len(immediate) > 0 {
		c.record(Warn, fmt.Sprintf("These StorageClasses choose a disk's zone before any scheduler is asked: %s.", screen.Some(immediate)),
			"For zonal disks, use a class with volumeBindingMode: WaitForFirstConsumer.")
	}
	if nodes := c.Layout.InZone[""]; len(nodes) > 0 {
		c.record(Warn, fmt.Sprintf("There is no zone label on %s, such as %s.", screen.Count(len(nodes), "node"), nodes[0].Name),
			"Set topology.kubernetes.io/zone, which placeholders need. For placing pods, it is enough to name your label in --zone-key and in VolumeTopology's zoneKeys.")
	}
	c.passIfNoResult("Every StorageClass waits for the scheduler, and every node has a zone.")
	return nil
}

func (c *checker) groups(context.Context) error {
	if len(c.Catalog.Groups) == 0 {
		c.record(Warn, "There is none, so zonewise would see no empty zone and order no node.",
			"Set discovery.sources in the chart, or draft them with kubectl zonewise init.")
		return nil
	}
	for _, g := range c.Catalog.Groups {
		c.checkGroup(g)
	}
	c.passIfNoResult(fmt.Sprintf("The nodes match the spec of %s.", screen.Count(len(c.Catalog.Groups), "NodeGroup")))
	return nil
}

func (c *checker) checkGroup(g *groups.Group) {
	edit := "kubectl edit nodegroup " + g.Name
	if ready := meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ConditionReady); g.Problem != "" {
		c.record(Fail, screen.Sentence(fmt.Sprintf("NodeGroup %s is eligible for no pod: %s", g.Name, g.Problem)), edit)
	} else if ready != nil && ready.Status == metav1.ConditionFalse {
		c.record(Fail, screen.Sentence(fmt.Sprintf("NodeGroup %s is not Ready: %s", g.Name, ready.Message)), "kubectl describe nodegroup "+g.Name)
	}
	c.checkZones(g, edit)
	for _, drift := range groupstatus.Drift(c.Model, g) {
		c.record(Warn, screen.Sentence(fmt.Sprintf("NodeGroup %s has drifted: %s", g.Name, drift)), edit)
	}
	if len(c.Members(g)) == 0 && slices.ContainsFunc(c.Layout.Nodes, func(node *v1.Node) bool { return len(c.Catalog.Of(node)) == 0 }) {
		c.record(Warn, fmt.Sprintf("No node has the labels of NodeGroup %s, and some nodes are in no group.", g.Name),
			"If the group is at zero, do nothing. Otherwise correct its spec.labels.")
	}
}
