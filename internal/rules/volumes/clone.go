package volumes

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/problem"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// SourceBindsFor is how long a pod waits to run where its clone's source is, if the driver may be able to clone to
// other places too. It is a NodeGroup's default timeout, so that an ordered node has time to come.
const SourceBindsFor = 15 * time.Minute

// Clone says that a claim's disk will be copied from another claim's, and must be made where that one can attach. The
// stock scheduler does not look at a claim's data source.
type Clone struct {
	// Source is the name of the other claim.
	Source string
	// strict is set if the driver is known to refuse a clone anywhere else.
	strict bool
	// stock is the volume as the stock scheduler sees it.
	stock Volume
}

// WithoutSources returns the volumes as the stock scheduler sees them, with no clone bound to its source.
func (l List) WithoutSources() List {
	if !l.HasClone() {
		return l
	}
	stock := slices.Clone(l)
	for i := range stock {
		stock[i].leaveSource()
	}
	return stock
}

// HasClone reports whether a source volume restricts where one of the claims can be provisioned.
func (l List) HasClone() bool {
	return slices.ContainsFunc(l, func(v Volume) bool { return v.Clone != nil })
}

func (v *Volume) leaveSource() {
	if v.Clone != nil {
		*v = v.Clone.stock
	}
}

// bindClones ties each of the pod's clones to its source.
//
// Some storage systems can clone from one zone into another, and Kubernetes has no field that says which. So unless the
// driver is known to refuse that, a clone is set free when the pod could never run beside its source, or has waited
// for SourceBindsFor. The pod is then placed as the stock scheduler would place it.
func (l List) bindClones(view *cluster.View, pod *v1.Pod) {
	for i := range l {
		l[i].bindToSource(view, pod)
	}
	if !l.HasClone() {
		return
	}
	refusal := cluster.Refusal(pod)
	overdue := refusal != nil && !refusal.LastTransitionTime.IsZero() && time.Since(refusal.LastTransitionTime.Time) >= SourceBindsFor
	if overdue || l.Zones().Intersect(view.Keys.InTerms(zones.PodTerms(pod))).IsEmpty() {
		for i := range l {
			if l[i].Clone != nil && !l[i].Clone.strict {
				l[i].leaveSource()
			}
		}
	}
}

func (v *Volume) bindToSource(view *cluster.View, pod *v1.Pod) {
	if !v.Provisions() || v.Problem != nil || v.SelectedNode() != "" {
		return
	}
	key, name := cluster.SourceOf(v.Claim)
	if key == "" {
		return
	}
	clone := &Clone{Source: name, strict: clonesInPlace(v.Class), stock: *v}
	var source *v1.PersistentVolume
	if claim := view.Claims.Get(key); claim != nil {
		source = view.Volumes.Get(claim.Spec.VolumeName)
	}
	switch {
	case source == nil:
		// No clone is made before its source is bound, and a node chosen now could turn out to be in the wrong zone. But
		// a pod that mounts both claims must be placed, since that is what creates the source.
		if clone.strict && len(v.Candidates) == 0 && !slices.Contains(cluster.ClaimKeysOf(pod), key) {
			v.Clone = clone
			v.Problem = problem.New("claim %s is a clone of claim %s, which has no disk yet", v.ClaimName, name).
				WithCure("create that claim and run a pod that uses it, or correct dataSource")
		}
	case source.Spec.CSI != nil && source.Spec.CSI.Driver == v.Class.Provisioner && len(cluster.AffinityOf(source)) > 0:
		terms, anywhere := withAffinities(bothOf(allowedTerms(v.Class), cluster.AffinityOf(source)), v.Candidates)
		if anywhere {
			return
		}
		v.Clone, v.Pin, v.PinnedTo = clone, nil, nil
		v.locate(view, terms)
		if v.Enforced = clone.stock.Enforced; v.Pin != nil {
			v.Pin = problem.New("%s, because it is a clone of claim %s", v.Pin.Cause, name)
		}
		if v.Zones.IsEmpty() {
			v.Problem = problem.New("claim %s is a clone of claim %s, whose disk is in %.200s, but StorageClass %s allows %.200s",
				v.ClaimName, name, valuesInTerms(view, v1.LabelTopologyZone, cluster.AffinityOf(source)), v.Class.Name, clone.stock.Zones).
				WithCure("use another class, or restore a snapshot of the source instead")
		}
	}
}

// bothOf returns the terms that select the nodes which both lists select. The second list must not be empty.
func bothOf(first, second []v1.NodeSelectorTerm) (both []v1.NodeSelectorTerm) {
	if len(first) == 0 {
		return second
	}
	for _, a := range first {
		for _, b := range second {
			both = append(both, v1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions), MatchFields: slices.Concat(a.MatchFields, b.MatchFields),
			})
		}
	}
	return both
}

// clonesInPlace reports whether the class's driver is known to make a clone only in its source's zone, or on its
// source's node. That is not so for a class whose disks span zones, since the pod may then use any of those.
func clonesInPlace(class *storagev1.StorageClass) bool {
	switch class.Provisioner {
	case "ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "topolvm.io", "zfs.csi.openebs.io", "rawfile.csi.openebs.io":
		return true
	case "pd.csi.storage.gke.io", "disk.csi.azure.com":
		return !SpansZones(class)
	default:
		return false
	}
}

// SpansZones reports whether the class asks for Google's regional disks or Azure's zone-redundant ones.
func SpansZones(class *storagev1.StorageClass) bool {
	for _, value := range class.Parameters {
		if value = strings.ToLower(value); value == "regional-pd" || strings.HasSuffix(value, "-high-availability") || strings.HasSuffix(value, "_zrs") {
			return true
		}
	}
	return false
}
