// Package embedded connects zonewise's plugins when another scheduler imports them. There it has only what the
// framework gives to any plugin. So it orders no nodes, and writes nothing but the annotations and events of waiting
// pods.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/podstatus"
	"zonewise.dev/zonewise/internal/install/access"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/upstream"
)

// Wiring connects the plugins that share a shared.State. Their factories run one at a time, before the scheduler starts its informers.
type Wiring struct {
	shared  *shared.State
	handles map[string]fwk.Handle
	assumed upstream.SnapshotIndex
	live    *cluster.Live
	// explainer is set by the first scheduling cycle.
	explainer *explainer
}

// New returns a Wiring that does nothing until a profile enables one of the plugins.
func New(state *shared.State) *Wiring {
	return &Wiring{shared: state, handles: map[string]fwk.Handle{}}
}

// Connect wraps a plugin's factory, so that the first plugin to be built also sets up what the plugins share.
func (w *Wiring) Connect(factory frameworkruntime.PluginFactory) frameworkruntime.PluginFactory {
	return func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		if w.handles[handle.ProfileName()] = handle; w.live == nil {
			if err := w.prepare(ctx, handle); err != nil {
				return nil, err
			}
		}
		return factory(ctx, args, handle)
	}
}

// prepare adds zonewise's informers to the scheduler's. It runs once, with the first profile's handle, since the
// clients and informers that it uses are the same for all profiles.
func (w *Wiring) prepare(ctx context.Context, handle fwk.Handle) error {
	if err := errors.Join(upstream.CheckGates(utilfeature.DefaultFeatureGate), access.CheckCRDs(handle.ClientSet().Discovery())); err != nil {
		return err
	}
	if err := access.Check(ctx, handle.ClientSet(), access.NeededByPlugins()); err != nil {
		return fmt.Errorf("%w: docs/embedding.md has the rules to add to its role", err)
	}
	client, err := dynamic.NewForConfig(handle.KubeConfig())
	if err != nil {
		return err
	}
	custom := dynamicinformer.NewFilteredDynamicSharedInformerFactory(client, 0, metav1.NamespaceAll, nil)
	if w.live, err = cluster.NewLive(w.shared.Keys, w.assumed.NodeOf, handle.SharedInformerFactory(), custom); err != nil {
		return err
	}
	custom.Start(ctx.Done())
	custom.WaitForCacheSync(ctx.Done())
	metrics.Register()

	// Start in the first scheduling cycle. Only the leader runs cycles, and by then every plugin has added its
	// arguments to the shared.State.
	start := sync.OnceValue(func() error { return w.start(ctx, handle) })
	w.shared.Embedded = &shared.Embedded{
		ProfileBuilt: func(profile string) error { return upstream.CheckProfile(w.handles[profile]) },
		CycleStarted: func() error {
			nodes, err := handle.SnapshotSharedLister().NodeInfos().List()
			if err != nil {
				return err
			}
			w.assumed.Update(nodes, w.live.View)
			return start()
		},
		PodRejected: func(pod *v1.Pod) { w.explainer.rejected(pod) },
	}
	klog.FromContext(ctx).Info("zonewise's plugins run inside another scheduler, so these are off: " +
		"ordering nodes, the status of NodeGroups, scale-down marks, discovery, the queue filter and the faster volume binder")
	return nil
}

func (w *Wiring) start(ctx context.Context, handle fwk.Handle) error {
	w.live.Keys = w.shared.Keys
	w.shared.Attach(w.live.View)
	activate := upstream.Activator(klog.FromContext(ctx), handle)
	attempts := pending.NewStore(w.live.View)
	writer := podstatus.NewWriter(w.live.View, handle.ClientSet(), attempts, clock.RealClock{})
	w.explainer = newExplainer(w.shared, attempts, writer, activate)
	w.shared.WakeOnChange(w.live, activate)
	if err := writer.Watch(w.live, w.shared.Explains); err != nil {
		return err
	}
	go writer.Run(ctx)
	go w.explainer.run(ctx)
	return nil
}
