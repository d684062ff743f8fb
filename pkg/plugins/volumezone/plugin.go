// Package volumezone is the VolumeTopology plugin. In PreFilter it drops the nodes of the zones that a pod's volumes
// rule out, so that no Filter plugin has to look at them. The rules are in internal/rules/volumes.
package volumezone

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Name is the plugin's name in a profile.
const Name = v1alpha1.PluginVolumeTopology

const stateKey fwk.StateKey = Name

type plugin struct {
	shared      *shared.State
	profileName string
}

var (
	_ fwk.PreFilterPlugin   = (*plugin)(nil)
	_ fwk.FilterPlugin      = (*plugin)(nil)
	_ fwk.EnqueueExtensions = (*plugin)(nil)
	_ fwk.SignPlugin        = (*plugin)(nil)
)

// Factory returns the plugin's factory.
func Factory(common *shared.State) frameworkruntime.PluginFactory {
	return func(_ context.Context, object runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		args, err := shared.DecodeArgs[v1alpha1.VolumeTopologyArgs](object)
		if err != nil {
			return nil, err
		}
		common.Profile(handle.ProfileName()).VolumeTopology = true
		return &plugin{common, handle.ProfileName()}, common.AddZoneKeys(args.ZoneKeys)
	}
}

func (*plugin) Name() string { return Name }

type state struct{ allowed zones.Set }

func (s *state) Clone() fwk.StateData { return s }

func (pl *plugin) PreFilter(_ context.Context, cycle fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if err := pl.shared.CycleStarted(); err != nil {
		return nil, fwk.AsStatus(err)
	}
	allowed := volumes.Of(pl.shared.View, pod).Enforced()
	if allowed.IsAny() {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	cycle.Write(stateKey, &state{allowed})
	names := pl.shared.View.Layout().NamesWithin(allowed)
	switch {
	case len(names) > 0:
		return &fwk.PreFilterResult{NodeNames: names}, nil
	case allowed.IsEmpty():
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod's volumes have no zone in common")
	default:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("the pod's volumes need %.200s, which has no node", allowed))
	}
}

func (*plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter repeats PreFilter's check, because the scheduler tries a pod's nominated node without regard to the
// PreFilterResult.
func (pl *plugin) Filter(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	data, err := cycle.Read(stateKey)
	if err != nil {
		return fwk.AsStatus(err)
	}
	if !pl.admits(data.(*state).allowed, info.Node()) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were not in a zone of the pod's volumes")
	}
	return nil
}

func (pl *plugin) admits(allowed zones.Set, node *v1.Node) bool {
	if allowed.Has(node.Labels[v1.LabelTopologyZone]) {
		return true
	}
	_, certain := pl.shared.View.Keys.Certain(node)
	return !certain
}

// SignPod returns the pod's volumes as its signature, since pods with the same volumes are allowed the same zones.
func (*plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: fwk.VolumesSignerName, Value: fwk.VolumesSigner(pod)}}, nil
}
