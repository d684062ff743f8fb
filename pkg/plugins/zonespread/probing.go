package zonespread

import (
	"context"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// This file asks the rest of the scheduler whether it would let a pod onto a node, were it not for the pod's preference.

// probing is the key of a context value that makes Filter leave out the preference, and defer no check.
type probing struct{}

func isProbing(ctx context.Context) bool { return ctx.Value(probing{}) != nil }

// anyTakes reports whether one of the nodes passes the other filters and the extenders.
func (pl *plugin) anyTakes(ctx context.Context, p *preference, nodes []*v1.Node) bool {
	extenders := slices.DeleteFunc(slices.Clone(pl.handle.Extenders()), func(e fwk.Extender) bool { return !e.IsFilter() || !e.IsInterested(p.pod) })
	var passing []fwk.NodeInfo
	// The first nodes by name may all be full, so start anywhere. An extender is asked once, about all the nodes that pass.
	for i, start := 0, rand.IntN(len(nodes)+1); i < len(nodes) && (len(passing) == 0 || len(extenders) > 0); i++ {
		if info := pl.nodeInfo(nodes[(start+i)%len(nodes)].Name); pl.passes(ctx, p.cycle, p.pod, info) {
			passing = append(passing, info)
		}
	}
	for i := 0; i < len(extenders) && len(passing) > 0; i++ {
		// The scheduler asks the extender too, and deals with its errors.
		if left, _, _, err := extenders[i].Filter(p.pod, passing); err == nil {
			passing = left
		}
	}
	return len(passing) > 0
}

// passesAfterEvictions reports whether the node would pass the other filters without its pods of a lower priority.
func (pl *plugin) passesAfterEvictions(ctx context.Context, p *preference, node string) bool {
	info := pl.nodeInfo(node)
	if info == nil {
		return false
	}
	victims := slices.DeleteFunc(slices.Clone(info.GetPods()), func(other fwk.PodInfo) bool {
		return corev1.PodPriority(other.GetPod()) >= corev1.PodPriority(p.pod)
	})
	if len(victims) == 0 {
		return false
	}
	info, cycle := info.Snapshot(), p.cycle.Clone()
	for _, victim := range victims {
		if info.RemovePod(klog.FromContext(ctx), victim.GetPod()) != nil || !pl.handle.RunPreFilterExtensionRemovePod(ctx, cycle, p.pod, victim, info).IsSuccess() {
			return false
		}
	}
	return pl.passes(ctx, cycle, p.pod, info)
}

// nodeInfo returns nil for a node that the scheduler's snapshot does not have yet.
func (pl *plugin) nodeInfo(name string) fwk.NodeInfo {
	info, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(name)
	if err != nil {
		return nil
	}
	return info
}

// passes runs the profile's filters on a node, which may be nil.
func (pl *plugin) passes(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, info fwk.NodeInfo) bool {
	return info != nil && pl.handle.RunFilterPluginsWithNominatedPods(context.WithValue(ctx, probing{}, true), cycle, pod, info).IsSuccess()
}
