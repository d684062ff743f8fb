// Package zonespread is the ZoneSpread plugin, which replaces PodTopologySpread. It evaluates constraints with
// internal/rules/spread.
//
// It also has the other rules that keep a workload's replicas apart and able to return: disk spread, disabled zones,
// pod affinity to replicas that are away, and the room that is held for those.
package zonespread

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Name is the plugin's name in a profile.
const Name = v1alpha1.PluginZoneSpread

type plugin struct {
	shared  *shared.State
	profile *simulator.Profile
	handle  fwk.Handle
	// stock is an instance of PodTopologySpread. It checks the arguments, signs pods, and has events that wake them.
	stock *podtopologyspread.PodTopologySpread
	// systemDefaults gives the constraints of a pod for which the profile has none. They only score.
	systemDefaults func(*v1.Pod) []v1.TopologySpreadConstraint
	// activate has the scheduler try the pods at once.
	activate func(...*v1.Pod)
	// simulated is the cluster in which held room is worked out. It is made when first needed.
	simulated func() *simulator.Cluster
	// turnsGiven has a turnsGiven by pod UID. Entries expire, so a pod that is bound or deleted needs no clean-up.
	turnsGiven *cache.Expiring
	// The caches are made on first use, because the View does not exist yet when the plugin is built. Scoring has its own,
	// since Filter may run again after PreScore, and needs the counts as PreFilter had them.
	filterCounts, scoreCounts func() *spread.Cache
	lastUse                   atomic.Pointer[eventUse]
}

var (
	_ fwk.PreFilterPlugin   = (*plugin)(nil)
	_ fwk.FilterPlugin      = (*plugin)(nil)
	_ fwk.PreScorePlugin    = (*plugin)(nil)
	_ fwk.ScorePlugin       = (*plugin)(nil)
	_ fwk.PostBindPlugin    = (*plugin)(nil)
	_ fwk.EnqueueExtensions = (*plugin)(nil)
	_ fwk.SignPlugin        = (*plugin)(nil)
)

// Factory returns the plugin's factory.
func Factory(state *shared.State) frameworkruntime.PluginFactory {
	return func(ctx context.Context, object runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		args, err := shared.DecodeArgs[v1alpha1.ZoneSpreadArgs](object)
		if err != nil {
			return nil, err
		}
		defaulting := cmp.Or(config.PodTopologySpreadConstraintsDefaulting(args.DefaultingType), config.SystemDefaulting)
		stock, err := podtopologyspread.New(ctx, &config.PodTopologySpreadArgs{DefaultingType: defaulting, DefaultConstraints: args.DefaultConstraints},
			handle, feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate))
		if err != nil {
			return nil, err
		}
		var systemDefaults []v1.TopologySpreadConstraint
		if defaulting == config.SystemDefaulting {
			systemDefaults = systemDefaultConstraints
		}
		profile := state.Profile(handle.ProfileName())
		profile.ZoneSpread, profile.Constraints = true, constraintsFor(args.DefaultConstraints, handle)
		profile.SpreadDisks, profile.Embedded = ptr.Deref(args.SpreadDisks, true), state.Embedded != nil
		newCache := func() *spread.Cache { return spread.NewCache(state.View) }
		return &plugin{
			shared: state, profile: profile, stock: stock.(*podtopologyspread.PodTopologySpread), handle: handle,
			systemDefaults: constraintsFor(systemDefaults, handle),
			activate: func(pods ...*v1.Pod) {
				for _, pod := range pods {
					handle.Activate(klog.FromContext(ctx), map[string]*v1.Pod{pod.Name: pod})
				}
			},
			simulated:    sync.OnceValue(func() *simulator.Cluster { return simulator.NewCluster(state.View, state.Groups, state.Pools) }),
			turnsGiven:   cache.NewExpiring(),
			filterCounts: sync.OnceValue(newCache), scoreCounts: sync.OnceValue(newCache),
		}, state.AddZoneKeys(args.ZoneKeys)
	}
}

func (*plugin) Name() string { return Name }

// systemDefaultConstraints are those of the stock plugin, which does not export them.
var systemDefaultConstraints = []v1.TopologySpreadConstraint{
	{TopologyKey: v1.LabelHostname, WhenUnsatisfiable: v1.ScheduleAnyway, MaxSkew: 3},
	{TopologyKey: v1.LabelTopologyZone, WhenUnsatisfiable: v1.ScheduleAnyway, MaxSkew: 5},
}

// constraintsFor returns the function that gives a pod's constraints: its own, or else the defaults, applied to its
// siblings.
func constraintsFor(defaults []v1.TopologySpreadConstraint, handle fwk.Handle) func(*v1.Pod) []v1.TopologySpreadConstraint {
	if len(defaults) == 0 {
		return func(pod *v1.Pod) []v1.TopologySpreadConstraint { return pod.Spec.TopologySpreadConstraints }
	}
	core, apps := handle.SharedInformerFactory().Core().V1(), handle.SharedInformerFactory().Apps().V1()
	services, controllers := core.Services().Lister(), core.ReplicationControllers().Lister()
	replicaSets, statefulSets := apps.ReplicaSets().Lister(), apps.StatefulSets().Lister()
	return func(pod *v1.Pod) []v1.TopologySpreadConstraint {
		if len(pod.Spec.TopologySpreadConstraints) > 0 {
			return pod.Spec.TopologySpreadConstraints
		}
		siblings := helper.DefaultSelector(pod, services, controllers, replicaSets, statefulSets)
		if siblings.Empty() {
			return nil
		}
		selector, err := metav1.ParseToLabelSelector(siblings.String())
		if err != nil {
			return nil
		}
		constraints := slices.Clone(defaults)
		for i := range constraints {
			constraints[i].LabelSelector, constraints[i].MatchLabelKeys = selector, nil
		}
		return constraints
	}
}

// SignPod keeps a pod out of the scheduler's batches if a constraint applies to it, as the stock plugin does. A batch
// reuses only scores, so the filters that are this plugin's own need no signature.
func (pl *plugin) SignPod(ctx context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return pl.stock.SignPod(ctx, pod)
}
