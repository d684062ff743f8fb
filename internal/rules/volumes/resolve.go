package volumes

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/problem"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// Volume is one of a pod's claims, and where it lets the pod run.
type Volume struct {
	ClaimName string
	// Claim, PV and Class are nil where they do not exist.
	Claim *v1.PersistentVolumeClaim
	PV    *v1.PersistentVolume
	Class *storagev1.StorageClass
	// Ephemeral is set if the claim is deleted with the pod.
	Ephemeral bool
	// Candidates are existing PVs that an unbound claim could bind to, starting with any whose claimRef names it. Of those
	// that differ only in size and labels, it has the smallest, and no more than the pod has claims. AllCandidates has them all.
	Candidates []*v1.PersistentVolume
	// Clone is set if a source volume restricts where the disk can be made. All fields below but Enforced allow for that.
	Clone *Clone

	// Zones is where the disk is or could be.
	Zones zones.Set
	// Enforced are the zones that the stock VolumeBinding and VolumeZone plugins allow. It can be wider than Zones,
	// and applies only to nodes whose zone labels agree with each other.
	Enforced zones.Set
	// Terms select the nodes that can attach the disk. An empty list means every node.
	Terms []v1.NodeSelectorTerm

	// Problem, if set, says why the claim keeps the pod from running anywhere, and how to fix that.
	Problem *problem.Problem
	// Pin, if set, says why the claim is tied to particular nodes, as a local disk is. A new node would then not help.
	Pin *problem.Problem
	// PinnedTo names those of the nodes that are in the cluster, in no order. It may have repeats, and must not be changed.
	PinnedTo []string
}

// Provisions reports whether scheduling the pod may create the claim's disk.
func (v *Volume) Provisions() bool {
	return v.Claim != nil && v.Claim.Spec.VolumeName == "" && v.Class != nil && v.Class.Provisioner != volume.NotSupportedProvisioner
}

// SelectedNode returns the node that an unbound claim is being provisioned for, or "".
func (v *Volume) SelectedNode() string {
	if v.Claim == nil || v.Claim.Spec.VolumeName != "" {
		return ""
	}
	return v.Claim.Annotations[volume.AnnSelectedNode]
}

// List is all of a pod's claims, each once.
type List []Volume

// Of resolves the pod's claims, generic ephemeral ones included.
func Of(view *cluster.View, pod *v1.Pod) List {
	var list List
	claims := 0
	for i := range pod.Spec.Volumes {
		if vol := &pod.Spec.Volumes[i]; vol.PersistentVolumeClaim != nil || vol.Ephemeral != nil {
			claims++
		}
	}
	seen := map[string]bool{"": true}
	for i := range pod.Spec.Volumes {
		vol := &pod.Spec.Volumes[i]
		name := ClaimName(pod, vol)
		if seen[name] {
			continue
		}
		seen[name] = true
		claim := view.Claims.Get(cluster.Key(pod.Namespace, name))
		switch {
		case claim == nil && vol.Ephemeral != nil:
			list = append(list, Volume{ClaimName: name, Problem: problem.New("the ephemeral volume controller has not created claim %s yet", name)})
		case claim == nil:
			list = append(list, Volume{ClaimName: name, Problem: problem.New("claim %s does not exist", name).WithCure("create it, or correct claimName in volume %s", vol.Name)})
		case vol.Ephemeral != nil && ephemeral.VolumeIsForPod(pod, claim) != nil:
			list = append(list, Volume{ClaimName: name, Problem: problem.New("claim %s belongs to another pod", name).WithCure("rename volume %s, or wait until that pod has gone", vol.Name)})
		default:
			list = append(list, resolve(view, claim, vol.Ephemeral == nil, claims))
		}
		list[len(list)-1].Ephemeral = vol.Ephemeral != nil
	}
	list.bindClones(view, pod)
	return list
}

// OfClaim resolves a claim by itself, for example that of a StatefulSet replica whose pod does not exist now.
func OfClaim(view *cluster.View, claim *v1.PersistentVolumeClaim) Volume {
	return resolve(view, claim, true, 1)
}

// Zones returns the zones that all volumes allow.
func (l List) Zones() zones.Set {
	set := zones.Any()
	for i := range l {
		set = set.Intersect(l[i].Zones)
	}
	return set
}

// Enforced returns the zones that stock kube-scheduler allows for all the volumes. See Volume.Enforced.
func (l List) Enforced() zones.Set {
	set := zones.Any()
	for i := range l {
		set = set.Intersect(l[i].Enforced)
	}
	return set
}

// PinnedTo returns the shortest Volume.PinnedTo that is not empty, or nil.
func (l List) PinnedTo() (nodes []string) {
	for i := range l {
		if own := l[i].PinnedTo; len(own) > 0 && (nodes == nil || len(own) < len(nodes)) {
			nodes = own
		}
	}
	return nodes
}

// CreatesDisk reports whether one of the claims has no PV yet, so that the pod's node decides where that disk will be.
func (l List) CreatesDisk() bool {
	return slices.ContainsFunc(l, func(v Volume) bool { return v.PV == nil })
}

// CreatesPermanentDisk is like CreatesDisk, but ignores generic ephemeral volumes, which are deleted with the pod.
func (l List) CreatesPermanentDisk() bool {
	return slices.ContainsFunc(l, func(v Volume) bool { return v.PV == nil && !v.Ephemeral })
}

// resolve finds out where the claim lets a pod run. labelsEnforced says whether the stock VolumeZone plugin checks the
// zone labels of the claim's PV, which it does not for a generic ephemeral volume. claims is how many the pod has.
func resolve(view *cluster.View, claim *v1.PersistentVolumeClaim, labelsEnforced bool, claims int) Volume {
	v := Volume{ClaimName: claim.Name, Claim: claim, Class: view.Classes.Get(volume.GetPersistentVolumeClaimClass(claim))}
	if claim.Spec.VolumeName != "" {
		v.resolveBound(view, labelsEnforced)
	} else {
		v.resolveUnbound(view, claims)
	}
	if claim.DeletionTimestamp != nil {
		v.Problem = problem.New("claim %s is being deleted", claim.Name).WithCure("delete the pod, so that both can be made again")
		if v.PV != nil && v.PV.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete {
			v.Problem = problem.New("claim %s is being deleted, and its disk will go with it", claim.Name).
				WithCure("to keep the data, set persistentVolumeReclaimPolicy: Retain on volume %s before you delete the pod", v.PV.Name)
		}
	}
	return v
}

func (v *Volume) resolveBound(view *cluster.View, labelsEnforced bool) {
	if v.PV = view.Volumes.Get(v.Claim.Spec.VolumeName); v.PV == nil {
		v.Problem = problem.New("claim %s is bound to volume %s, which does not exist", v.ClaimName, v.Claim.Spec.VolumeName).WithCure("restore the volume under that name")
		return
	}
	v.locate(view, cluster.AffinityOf(v.PV))
	labelled := labelledZones(v.PV)
	v.Zones = v.Zones.Intersect(labelled)
	if labelsEnforced {
		v.Enforced = v.Enforced.Intersect(labelled)
	}
	if !metav1.HasAnnotation(v.Claim.ObjectMeta, volume.AnnBindCompleted) {
		v.Problem = problem.New("claim %s is not bound to volume %s yet", v.ClaimName, v.PV.Name).WithCure("see the claim's events")
	}
}

func (v *Volume) resolveUnbound(view *cluster.View, claims int) {
	className := volume.GetPersistentVolumeClaimClass(v.Claim)
	switch {
	case className == "":
		v.Problem = problem.New("claim %s has no class and no volume", v.ClaimName).WithCure("set its storageClassName, or create a volume for it")
		return
	case v.Class == nil:
		v.Problem = problem.New("claim %s names StorageClass %s, which does not exist", v.ClaimName, className).WithCure("create it, or correct storageClassName")
		return
	case v.Class.VolumeBindingMode == nil || *v.Class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer:
		v.Problem = problem.New("claim %s is not bound yet, and StorageClass %s binds at once, without regard to pods", v.ClaimName, className).WithCure("see the claim's events")
		return
	}
	if name := v.SelectedNode(); name != "" {
		v.Terms = []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{zones.In(metav1.ObjectNameField, name)}}}
		v.Pin = problem.New("claim %s is being provisioned for node %s", v.ClaimName, name)
		node := view.Nodes.Get(name)
		if node == nil {
			v.Pin = problem.New("%s, which is gone", v.Pin.Cause).WithCure("if the provisioner does not notice, remove the claim's annotation %s", volume.AnnSelectedNode)
			return
		}
		v.PinnedTo = []string{name}
		if zone := view.Keys.Of(node); zone != "" {
			v.Zones = zones.Only(zone)
		}
		return
	}

	free, promised := view.FreeVolumesFor(v.Claim, claims), v.promised(view)
	v.Candidates = joined(promised, free.Volumes)
	if !v.Provisions() && len(v.Candidates) == 0 {
		v.Problem = problem.New("no available volume matches claim %s, and StorageClass %s provisions none", v.ClaimName, className).WithCure("create one")
		return
	}
	var terms []v1.NodeSelectorTerm
	if v.Provisions() {
		if terms = allowedTerms(v.Class); len(terms) == 0 {
			return
		}
	}
	if terms, anywhere := withAffinities(terms, promised); !anywhere && !free.Anywhere {
		reach := free.Reach(func(terms []v1.NodeSelectorTerm) cluster.Reach { return v.reachOf(view, terms) })
		if len(terms) > 0 {
			reach = v.reachOf(view, terms).Join(reach)
		}
		v.settle(view, joined(terms, free.Terms), reach)
	}
}

// promised returns the PVs whose claimRef names the claim, and that suit it.
func (v *Volume) promised(view *cluster.View) []*v1.PersistentVolume {
	return slices.DeleteFunc(view.VolumesPromisedTo(v.Claim.Namespace, v.ClaimName), func(pv *v1.PersistentVolume) bool {
		match, _ := volume.FindMatchingVolume(v.Claim, []*v1.PersistentVolume{pv}, nil, nil, false, true) // A bad selector matches nothing.
		return match == nil
	})
}

// AllCandidates returns every existing PV that the claim could bind to. It is for callers that count PVs off for
// several pods.
func (v *Volume) AllCandidates(view *cluster.View) []*v1.PersistentVolume {
	if len(v.Candidates) == 0 {
		return nil
	}
	return joined(v.promised(view), view.FreeVolumesFor(v.Claim, math.MaxInt).Volumes)
}

// joined is slices.Concat, except that it makes no copy of a list that it would add nothing to.
func joined[T any](few, many []T) []T {
	if len(few) == 0 {
		return many
	}
	return slices.Concat(few, many)
}

// withAffinities adds the node affinity of the PVs to the terms. It reports whether one of them has none.
func withAffinities(terms []v1.NodeSelectorTerm, pvs []*v1.PersistentVolume) (all []v1.NodeSelectorTerm, anywhere bool) {
	all = slices.Clip(terms)
	for _, pv := range pvs {
		more := cluster.AffinityOf(pv)
		if len(more) == 0 {
			return nil, true
		}
		all = append(all, more...)
	}
	return all, false
}

func allowedTerms(class *storagev1.StorageClass) []v1.NodeSelectorTerm {
	terms := make([]v1.NodeSelectorTerm, len(class.AllowedTopologies))
	for i, topology := range class.AllowedTopologies {
		for _, r := range topology.MatchLabelExpressions {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, zones.In(r.Key, r.Values...))
		}
	}
	return terms
}

// ZonesOfClass returns the zones in which the class can make a disk. The class may be nil.
func ZonesOfClass(keys zones.Keys, class *storagev1.StorageClass) zones.Set {
	if class == nil {
		return zones.Any()
	}
	return keys.InTerms(allowedTerms(class))
}

// TracksCapacity reports whether the class's CSI driver publishes CSIStorageCapacity objects. The class may be nil.
func TracksCapacity(view *cluster.View, class *storagev1.StorageClass) bool {
	if class == nil {
		return false
	}
	driver := view.CSIDrivers.Get(class.Provisioner)
	return driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false)
}
