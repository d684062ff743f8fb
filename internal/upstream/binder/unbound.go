package binder

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// unboundClaim is a claim that waits for its first consumer, with all that is the same for every node.
type unboundClaim struct {
	*v1.PersistentVolumeClaim
	// selectedNode is the node that it is being provisioned for, if isSelected.
	selectedNode string
	isSelected   bool

	// promised is a PV whose claimRef names the claim, or nil. free is nil if the class has no free PV.
	promised *v1.PersistentVolume
	free     *cluster.VolumeFinder

	// provisionsOn select the nodes for which the class can make a disk.
	provisionsOn []labels.Selector
	// pools is nil unless the disk needs room in a CSIStorageCapacity.
	pools *cluster.CapacityFinder
	bytes int64
}

// studyUnbound returns the claims in the order in which the stock binder handles them: first those that have a selected
// node, and then the others from the smallest up.
func (b *Binder) studyUnbound(claims []*v1.PersistentVolumeClaim) ([]unboundClaim, error) {
	var selected, others []unboundClaim
	for _, claim := range claims {
		c, err := b.studyClaim(claim)
		switch {
		case err != nil:
			return nil, err
		case c.isSelected:
			selected = append(selected, c)
		default:
			others = append(others, c)
		}
	}
	slices.SortStableFunc(others, func(x, y unboundClaim) int {
		return x.Spec.Resources.Requests.Storage().Cmp(*y.Spec.Resources.Requests.Storage())
	})
	return append(selected, others...), nil
}

func (b *Binder) studyClaim(claim *v1.PersistentVolumeClaim) (c unboundClaim, err error) {
	c.PersistentVolumeClaim = claim
	if c.selectedNode, c.isSelected = claim.Annotations[volume.AnnSelectedNode]; !c.isSelected {
		c.free = b.view.FindVolumesFor(claim)
		if c.promised, err = volume.FindMatchingVolume(claim, b.assumed.promisedTo(b.view, claim), nil, nil, true, true); err != nil {
			return c, err
		}
	}
	class := b.view.Classes.Get(volume.GetPersistentVolumeClaimClass(claim))
	if class == nil {
		return c, fmt.Errorf("failed to find storage class %q", volume.GetPersistentVolumeClaimClass(claim))
	}
	c.provisionsOn = topologiesOf(class)
	if request, stated := claim.Spec.Resources.Requests[v1.ResourceStorage]; stated && volumes.TracksCapacity(b.view, class) {
		c.pools, c.bytes = new(b.view.CapacitiesOf(class.Name)), request.Value()
	}
	return c, nil
}

// topologiesOf parses the class's allowedTopologies. As in stock, a term that is empty or does not parse selects no node.
func topologiesOf(class *storagev1.StorageClass) (selectors []labels.Selector) {
	if class.Provisioner == "" || class.Provisioner == volume.NotSupportedProvisioner {
		return nil
	}
	if len(class.AllowedTopologies) == 0 {
		return []labels.Selector{labels.Everything()}
	}
	for _, term := range class.AllowedTopologies {
		if selector, err := v1helper.TopologySelectorRequirementsAsSelector(term.MatchLabelExpressions); err == nil {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

// findUnbound gives each claim a PV, or else has it provisioned. If the node allows neither, it returns the reason.
func (b *Binder) findUnbound(claims []unboundClaim, node *v1.Node) (*volumebinding.PodVolumes, volumebinding.ConflictReason) {
	if slices.ContainsFunc(claims, func(c unboundClaim) bool { return c.isSelected && c.selectedNode != node.Name }) {
		return nil, volumebinding.ErrReasonBindConflict
	}
	found := &volumebinding.PodVolumes{}
	var chosen []*v1.PersistentVolume
	for i := range claims {
		c := &claims[i]
		if pv := b.volumeFor(c, node, chosen); pv != nil {
			found.StaticBindings, chosen = append(found.StaticBindings, b.private.newBinding(c.PersistentVolumeClaim, pv)), append(chosen, pv)
			continue
		}
		provision, reason := c.provisionOn(node)
		if reason != "" {
			return nil, reason
		}
		found.DynamicProvisions = append(found.DynamicProvisions, provision)
	}
	return found, ""
}

// volumeFor returns the PV that the claim gets on the node, or nil. chosen are those of the pod's other claims. A claim
// that has been promised a PV takes no other, even where that one cannot attach.
func (b *Binder) volumeFor(c *unboundClaim, node *v1.Node, chosen []*v1.PersistentVolume) *v1.PersistentVolume {
	isChosen := func(pv *v1.PersistentVolume) bool {
		return slices.ContainsFunc(chosen, func(other *v1.PersistentVolume) bool { return other.Name == pv.Name })
	}
	switch {
	case c.promised != nil && !isChosen(c.promised):
		if volume.CheckNodeAffinity(c.promised, node.Labels) == nil {
			return c.promised
		}
	case c.free != nil:
		return c.free.Smallest(node.Labels, func(pv *v1.PersistentVolume) bool { return isChosen(pv) || b.assumed.isTaken(pv) })
	}
	return nil
}

func (c *unboundClaim) provisionOn(node *v1.Node) (*volumebinding.DynamicProvision, volumebinding.ConflictReason) {
	if !slices.ContainsFunc(c.provisionsOn, func(s labels.Selector) bool { return s.Matches(labels.Set(node.Labels)) }) {
		return nil, volumebinding.ErrReasonBindConflict
	}
	if c.pools == nil {
		return &volumebinding.DynamicProvision{PVC: c.PersistentVolumeClaim}, ""
	}
	for _, pool := range c.pools.On(node.Labels) {
		if largest := cmp.Or(pool.MaximumVolumeSize, pool.Capacity); largest != nil && largest.Value() >= c.bytes {
			return &volumebinding.DynamicProvision{PVC: c.PersistentVolumeClaim, NodeCapacity: pool}, ""
		}
	}
	return nil, volumebinding.ErrReasonNotEnoughSpace
}
