package autoscaler

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	"k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// A layout is nodes, real or imagined, and the pods that are on them or would be.
type layout struct {
	nodes []*v1.Node
	pods  []*v1.Pod
}

func (l *layout) fork() *layout {
	return &layout{nodes: slices.Clone(l.nodes), pods: slices.Clone(l.pods)}
}

func (l *layout) podsOn(node *v1.Node) []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(l.pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName != node.Name })
}

// on returns a shallow copy of the pod, on another node or on none.
func on(pod *v1.Pod, node string) *v1.Pod {
	moved := *pod
	moved.Spec.NodeName = node
	return &moved
}

// rules are the stock scheduler's filters. The plugins read the layout through the embedded lister.
type rules struct {
	fwk.SharedLister
	framework framework.Framework
}

func newRules(ctx context.Context, kube kubernetes.Interface) (*rules, error) {
	metrics.Register()
	defaults, err := latest.Default()
	if err != nil {
		return nil, err
	}
	// The model has no devices and evicts nobody.
	profile := &defaults.Profiles[0]
	profile.Plugins.MultiPoint.Enabled = slices.DeleteFunc(profile.Plugins.MultiPoint.Enabled, func(p config.Plugin) bool {
		return slices.Contains([]string{names.DynamicResources, names.DefaultPreemption, names.NodeResourcesBalancedAllocation}, p.Name)
	})
	features := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	features.EnableDRAExtendedResource = false
	registry := plugins.NewInTreeRegistry()
	registry[names.NodeResourcesFit] = runtime.FactoryAdapter(features, noderesources.NewFit)

	r, factory := &rules{}, informers.NewSharedInformerFactory(kube, 0)
	r.framework, err = runtime.NewFramework(ctx, registry, profile,
		runtime.WithClientSet(kube), runtime.WithInformerFactory(factory), runtime.WithSnapshotSharedLister(r),
		runtime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(factory.Storage().V1().CSINodes().Lister())))
	if err != nil {
		return nil, err
	}
	factory.Start(ctx.Done())
	return r, factory.WaitForCacheSyncWithContext(ctx).AsError()
}

// A refusal is the reasons why a pod cannot go somewhere, in the scheduler's words.
type refusal []string

// place puts the pod on the first of the candidates that takes it. Otherwise it returns the last one's refusal.
func (r *rules) place(ctx context.Context, l *layout, pod *v1.Pod, candidates []*v1.Node) refusal {
	if len(candidates) == 0 {
		return refusal{"no nodes"}
	}
	r.SharedLister = cache.NewSnapshot(l.pods, l.nodes)
	state := framework.NewCycleState()
	allowed, status, _ := r.framework.RunPreFilterPlugins(ctx, state, pod)
	if !status.IsSuccess() {
		return refusalOf(status)
	}
	status = fwk.NewStatus(fwk.Unschedulable, "node(s) were ruled out by name")
	for _, node := range candidates {
		if !allowed.AllNodes() && !allowed.NodeNames.Has(node.Name) {
			continue
		}
		info, err := r.NodeInfos().Get(node.Name)
		if err != nil {
			return refusal{err.Error()}
		}
		if status = r.framework.RunFilterPlugins(ctx, state, pod, info); status.IsSuccess() {
			l.pods = append(l.pods, on(pod, node.Name))
			return nil
		}
	}
	return refusalOf(status)
}

// refusalOf is never nil, even for a plugin that gives no reason.
func refusalOf(status *fwk.Status) refusal { return append(refusal{}, status.Reasons()...) }
