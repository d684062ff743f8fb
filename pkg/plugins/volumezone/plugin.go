// Package volumezone is the VolumeTopology plugin. In PreFilter it drops the nodes of the zones that a pod's volumes
// rule out, so that no Filter plugin has to look at them. It also keeps a pod with the other users of its ReadWriteOnce
// disks, and with the sources of its clones. The rules are in internal/rules/volumes.
package volumezone

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/shortlist"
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

// state is where the pod's volumes let it run.
type state struct {
	allowed zones.Set
	inUse   volumes.Uses
	// pinnedTo are the nodes of a local disk. They are only tried first: it is for VolumeBinding to refuse the others.
	pinnedTo []string
	// clones are the volumes that a source restricts.
	clones volumes.List
}

func (pl *plugin) stateOf(pod *v1.Pod) *state {
	list := volumes.Of(pl.shared.View, pod)
	s := &state{allowed: list.Enforced(), pinnedTo: list.PinnedTo()}
	if len(list) > 0 {
		s.inUse = volumes.NewUsers(pl.shared.View).Of(pod, list)
		s.clones = slices.DeleteFunc(list, func(v volumes.Volume) bool { return v.Clone == nil })
	}
	return s
}

func (s *state) Clone() fwk.StateData { return s }

func (pl *plugin) PreFilter(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if err := pl.shared.CycleStarted(); err != nil {
		return nil, fwk.AsStatus(err)
	}
	s := pl.stateOf(pod)
	// A set of most of the nodes would cost more than it saves.
	if len(s.pinnedTo) <= len(nodes)/2 {
		shortlist.Suggest(ctx, sets.New(s.pinnedTo...))
	}
	cycle.Write(stateKey, s)
	for i := range s.clones {
		if problem := s.clones[i].Problem; problem != nil {
			return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, problem.Cause)
		}
	}
	switch {
	case len(s.inUse) > 0 && len(s.inUse.Nodes()) == 0:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, s.inUse.Problem().Cause)
	case s.allowed.IsAny() && len(s.inUse)+len(s.clones) > 0:
		// These two are left to Filter, so that the pod's condition gives the reason.
		return nil, nil
	case s.allowed.IsAny():
		return nil, fwk.NewStatus(fwk.Skip)
	}
	allowed := s.allowed
	names := pl.shared.View.Layout().NamesWithin(allowed)
	switch {
	case len(names) > 0:
		return shortlist.Only(ctx, Name, names), nil
	case allowed.IsEmpty():
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod's volumes have no zone in common")
	default:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("the pod's volumes need %.200s, which has no node", allowed))
	}
}

func (*plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter repeats PreFilter's check of the zone, because the scheduler tries a pod's nominated node without regard to the
// PreFilterResult. No refusal is one that preemption could resolve, since that evicts only pods of the node itself.
func (pl *plugin) Filter(_ context.Context, cycle fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	data, err := cycle.Read(stateKey)
	if err != nil {
		return fwk.AsStatus(err)
	}
	if reason := pl.refusal(data.(*state), info.Node()); reason != "" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reason)
	}
	return nil
}

// refusal says why the pod's volumes rule the node out, or returns "".
func (pl *plugin) refusal(s *state, node *v1.Node) string {
	switch {
	case !pl.admits(s.allowed, node):
		return "node(s) were not in a zone of the pod's volumes"
	case !s.inUse.Allow(node.Name):
		return "node(s) could not attach a ReadWriteOnce disk that is in use on another node"
	case slices.ContainsFunc(s.clones, func(v volumes.Volume) bool { return !zones.MatchesAny(v.Terms, node) }):
		return "node(s) could not reach the source of a cloned volume"
	default:
		return ""
	}
}

func (pl *plugin) admits(allowed zones.Set, node *v1.Node) bool {
	if allowed.Has(node.Labels[v1.LabelTopologyZone]) {
		return true
	}
	_, certain := pl.shared.View.Keys.Certain(node)
	return !certain
}

// SignPod returns the pod's volumes as its signature, since pods with the same volumes are allowed the same nodes.
func (*plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: fwk.VolumesSignerName, Value: fwk.VolumesSigner(pod)}}, nil
}
