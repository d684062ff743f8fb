package volumezone

import (
	"cmp"
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/pkg/plugins/internal/hints"
)

func (pl *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		// A node may appear in, or move to, a zone of the pod's volumes.
		hints.When(fwk.Node, fwk.Add|fwk.UpdateNodeLabel, func(pod *v1.Pod, _, node *v1.Node) bool {
			return pl.admits(volumes.Of(pl.shared.View, pod).Enforced(), node)
		}),
		// The pod's claim may be bound or recreated.
		hints.When(fwk.PersistentVolumeClaim, fwk.Add|fwk.Update, func(pod *v1.Pod, _, claim *v1.PersistentVolumeClaim) bool {
			return hints.Mounts(pod, claim.Namespace, claim.Name)
		}),
		// Its PV's labels may change, or an available PV may widen an unbound claim's zones.
		hints.When(fwk.PersistentVolume, fwk.Add|fwk.Update, func(pod *v1.Pod, before, pv *v1.PersistentVolume) bool {
			ref := pv.Spec.ClaimRef
			if before != nil {
				ref = cmp.Or(ref, before.Spec.ClaimRef)
			}
			if ref != nil && hints.Mounts(pod, ref.Namespace, ref.Name) {
				return true
			}
			return pv.Spec.ClaimRef == nil && volumes.Of(pl.shared.View, pod).CreatesDisk()
		}),
		// A StorageClass may be recreated with other allowedTopologies.
		hints.Always(fwk.StorageClass, fwk.Add|fwk.Update),
	}, pl.shared.ProfileBuilt(pl.profileName)
}

// Subjects returns the pod's claims. With Subject it implements queuefilter.Selective, so that a change to one claim
// does not run the hints for every waiting pod. During a zone's outage there can be thousands.
func (*plugin) Subjects(pod *v1.Pod) (claims []types.NamespacedName) {
	for i := range pod.Spec.Volumes {
		if name := volumes.ClaimName(pod, &pod.Spec.Volumes[i]); name != "" {
			claims = append(claims, types.NamespacedName{Namespace: pod.Namespace, Name: name})
		}
	}
	return claims
}

// Subject returns the claim that changed, or whose PV did.
func (*plugin) Subject(_, after any) (types.NamespacedName, bool) {
	if claim, _ := after.(*v1.PersistentVolumeClaim); claim != nil {
		return types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}, true
	}
	if pv, _ := after.(*v1.PersistentVolume); pv != nil && pv.Spec.ClaimRef != nil {
		return types.NamespacedName{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name}, true
	}
	return types.NamespacedName{}, false
}
