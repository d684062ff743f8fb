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
	"zonewise.dev/zonewise/internal/simulator"
)

// stranding is where some claims are, and what would bring their pods there.
type stranding struct{ place, cure string }

// checkReach finds the disks to which no node that exists, or that something would order, would bring their pod.
func (a *auditor) checkReach(w *workloads.Workload) {
	stranded := map[stranding][]string{}
	for i := range w.Replicas {
		r := &w.Replicas[i]
		disks := slices.DeleteFunc(slices.Clone(r.Volumes), func(v volumes.Volume) bool { return v.PV == nil || v.Zones.IsAny() && v.Pin == nil })
		if len(disks) == 0 || r.Pod != nil && r.Pod.Spec.NodeName != "" && !a.IsLost(r.Pod.Spec.NodeName) || disks.Zones().IsEmpty() && r.Pod != nil {
			continue
		}
		p := a.Pod(podFor(w, r, disks), simulator.FullProfile())
		p.Volumes = disks
		if a.HasNodeFor(p) {
			continue
		}
		cure := a.cureStranded(w)
		if len(diagnose.GroupsFor(p, disks.Zones())) > 0 {
			// A claim with no workload is given the benefit of the doubt.
			why := a.WhyUnserved(p, a.IsOurs(p.Pod) || w.NextPod(nil) == nil)
			if why == "" {
				continue
			}
			cure = "Add a node there. " + screen.Sentence("none would be ordered, because "+why)
		}
		if j := slices.IndexFunc(disks, func(v volumes.Volume) bool { return v.Pin != nil }); j >= 0 {
			a.find(DiskWithoutNode, w.Ref, screen.Sentence(disks[j].Pin.String()), "No new node would help. Make that node usable for the pod, or replace the claim and lose its data.")
			continue
		}
		place := disks.Zones().String() + ", which has no node"
		if len(disks.Zones().Among(a.Layout.Zones)) > 0 {
			place += " that its pod could use"
		}
		key := stranding{place, cure}
		for j := range disks {
			stranded[key] = append(stranded[key], disks[j].ClaimName)
		}
	}
	byPlace := func(x, y stranding) int { return cmp.Or(cmp.Compare(x.place, y.place), cmp.Compare(x.cure, y.cure)) }
	for _, key := range slices.SortedFunc(maps.Keys(stranded), byPlace) {
		subject := "Claim %s has its disk in %s."
		claims := slices.Compact(stranded[key])
		if len(claims) > 1 {
			subject = "Claims %s have their disks in %s."
		}
		a.find(DiskWithoutNode, w.Ref, fmt.Sprintf(subject, screen.Some(claims), key.place), key.cure)
	}
}

// podFor returns the replica's waiting pod, or the one that it will have. Of a claim with no workload, that could be any pod.
func podFor(w *workloads.Workload, r *workloads.Replica, disks volumes.List) *v1.Pod {
	if r.Pod != nil && r.Pod.Spec.NodeName == "" {
		return r.Pod
	}
	if pod := w.NextPod(disks); pod != nil {
		return pod
	}
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace}, Spec: v1.PodSpec{Tolerations: []v1.Toleration{{Operator: v1.TolerationOpExists}}}}
}

func (a *auditor) cureStranded(w *workloads.Workload) string {
	switch pod := w.NextPod(nil); {
	case pod == nil:
		return "No pod uses it now. If one will, add a node there or a NodeGroup that lists the zone. If none will, delete the claim."
	case a.IsOurs(pod):
		return "Add a node there, or a NodeGroup that is eligible for the pod and available in that zone (kubectl zonewise init)."
	default:
		return "Add a node there, or the pod cannot start. " + diagnose.CureWithGroups()
	}
}
