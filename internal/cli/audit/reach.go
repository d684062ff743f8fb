package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// findingKey groups the claims that are in the same zones and have the same cure, so that they make one finding.
type findingKey struct{ place, cure string }

// checkReach reports the disks that their pod could not get back to: no existing node can
// use them, and nothing would order a node that can.
func (a *auditor) checkReach(w *workloads.Workload) {
	claimsByKey := map[findingKey][]string{}
	for i := range w.Replicas {
		r := &w.Replicas[i]
		disks := slices.DeleteFunc(slices.Clone(r.Volumes), func(v volumes.Volume) bool { return v.PV == nil || v.Zones.IsAny() && v.Pin == nil })
		if len(disks) == 0 || r.Pod != nil && r.Pod.Spec.NodeName != "" && !a.IsLost(r.Pod.Spec.NodeName) || disks.Zones().IsEmpty() && r.Pod != nil {
			continue
		}
		pod := podFor(w, r, disks)
		p := a.Pod(pod, a.ProfileFor(pod))
		p.Volumes = disks
		if a.HasNodeFor(p) {
			continue
		}
		cure := a.cureDiskWithoutNode(w)
		switch {
		case len(diagnose.GroupsFor(p, disks.Zones())) > 0:
			// Nothing shows which scheduler the pod of a claim with no workload would use, so assume zonewise.
			why := a.WhyNoScaleUp(p, a.IsOurs(p.Pod) || w.NextPod(nil) == nil)
			if why == "" {
				continue
			}
			cure = "Add a node there. " + screen.Sentence("none would be ordered, because "+why)
		case len(disks.Zones().Among(p.Eligibility.Unavailable)) > 0:
			cure = "Add a node there. None would be ordered while the zone is Unavailable, and kubectl zonewise zones says why it is."
		}
		if a.IsDown(disks.Zones()) {
			cure = diagnose.CureOutage(disks.Zones()) + " If it is not: " + cure
		}
		if j := slices.IndexFunc(disks, func(v volumes.Volume) bool { return v.Pin != nil }); j >= 0 {
			a.find(DiskWithoutNode, w.Ref, screen.Sentence(disks[j].Pin.String()), "No new node would help. Its data is only on that node, so make the node usable for the pod.")
			continue
		}
		place := disks.Zones().String() + ", which has no node"
		if len(disks.Zones().Among(a.Layout.Zones)) > 0 {
			place += " that its pod could use"
		}
		key := findingKey{place, cure}
		for j := range disks {
			claimsByKey[key] = append(claimsByKey[key], disks[j].ClaimName)
		}
	}
	byPlace := func(x, y findingKey) int { return cmp.Or(cmp.Compare(x.place, y.place), cmp.Compare(x.cure, y.cure)) }
	for _, key := range slices.SortedFunc(maps.Keys(claimsByKey), byPlace) {
		subject := "Claim %s has its disk in %s."
		claims := slices.Compact(claimsByKey[key])
		if len(claims) > 1 {
			subject = "Claims %s have their disks in %s."
		}
		a.find(DiskWithoutNode, w.Ref, fmt.Sprintf(subject, screen.Some(claims), key.place), key.cure)
	}
}

// podFor returns the replica's pending pod, or else the pod that the workload would create for it. For a
// claim with no workload, it returns a pod that tolerates every taint, because any pod might use the claim.
func podFor(w *workloads.Workload, r *workloads.Replica, disks volumes.List) *v1.Pod {
	if r.Pod != nil && r.Pod.Spec.NodeName == "" {
		return r.Pod
	}
	if pod := w.NextPod(disks); pod != nil {
		return pod
	}
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace}, Spec: v1.PodSpec{Tolerations: []v1.Toleration{{Operator: v1.TolerationOpExists}}}}
}

func (a *auditor) cureDiskWithoutNode(w *workloads.Workload) string {
	switch pod := w.NextPod(nil); {
	case pod == nil:
		return "No pod uses it now. If one will, add a node there or a NodeGroup that lists the zone. If none will, it needs no node."
	case a.IsOurs(pod):
		return "Add a node there, or a NodeGroup that is eligible for the pod and available in that zone (kubectl zonewise init)."
	default:
		return "Add a node there, or the pod cannot start. " + diagnose.CureWithGroups()
	}
}
