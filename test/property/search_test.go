package property

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	kube "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/internal/shortlist"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/internal/upstream"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

// namer is a plugin that names nodes in PreFilter, and passes some in Filter.
type namer struct {
	name    string
	allowed sets.Set[string]
	likely  []string
	// passing is nil if all the allowed nodes pass.
	passing sets.Set[string]
	// refusedLate are the nodes that fail a check which the plugin defers. It defers none if that is nil.
	refusedLate sets.Set[string]
	isDeferred  func() bool
	lateChecks  atomic.Int64
	// err, if set, is the result of every Filter.
	err error
	// With isForeign it returns a PreFilterResult, and its Filter refuses nothing.
	isForeign bool
	// With isSilent it names none, and leaves all to Filter, as stock's plugins do.
	isSilent   bool
	preFilters int
}

func (n *namer) Name() string                               { return n.name }
func (*namer) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

func (n *namer) PreFilter(ctx context.Context, _ fwk.CycleState, _ *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if n.preFilters++; n.isSilent {
		return nil, nil
	}
	if n.refusedLate != nil {
		n.isDeferred = shortlist.Defer(ctx)
	}
	if n.likely != nil {
		shortlist.Suggest(ctx, sets.New(n.likely...))
	}
	if n.allowed == nil {
		return nil, nil
	}
	if n.isForeign {
		return &fwk.PreFilterResult{NodeNames: n.allowed}, nil
	}
	return shortlist.Only(ctx, n.name, n.allowed), nil
}

func (n *namer) takes(node string) bool {
	return (n.allowed == nil || n.allowed.Has(node)) && (n.passing == nil || n.passing.Has(node))
}

func (n *namer) Filter(_ context.Context, _ fwk.CycleState, _ *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	if n.isForeign && !n.isSilent {
		return nil
	}
	if n.err != nil {
		return fwk.AsStatus(n.err)
	}
	if !n.takes(info.Node().Name) {
		return fwk.NewStatus(fwk.Unschedulable, "node(s) were refused by "+n.name)
	}
	if n.refusedLate != nil && (n.isSilent || !n.isDeferred()) {
		if n.lateChecks.Add(1); n.refusedLate.Has(info.Node().Name) {
			return fwk.NewStatus(fwk.Unschedulable, "node(s) were refused late by "+n.name)
		}
	}
	return nil
}

// searchers are a real scheduler's search for a node, with and without SearchShortlists.
type searchers struct {
	nodes   []string
	plugins [2]*namer
	profile *hinting
	stock   kube.Scheduler
	ours    *kube.Scheduler
}

// hinting is a profile whose batch has this node next, unless that is "".
type hinting struct {
	framework.Framework
	node string
}

func (h *hinting) GetNodeHint(context.Context, *v1.Pod, fwk.PodSignature, fwk.CycleState, int64) string {
	return h.node
}

// A searchSetting is a scheduler's configuration, and the size of its cluster.
type searchSetting struct {
	nodes int
	// percentage is percentageOfNodesToScore. It is the profile's if inProfile is set.
	percentage             int32
	inProfile, hasExtender bool
	hasNoScore             bool
}

func newSearchers(t *testing.T, in searchSetting) *searchers {
	s := &searchers{plugins: [2]*namer{{name: "First"}, {name: "Second"}}}
	registry, enabled := frameworkruntime.Registry{}, []config.Plugin{{Name: names.PrioritySort}, {Name: names.DefaultBinder}}
	if !in.hasNoScore {
		enabled = append(enabled, config.Plugin{Name: names.ImageLocality, Weight: 1})
	}
	for _, plugin := range s.plugins {
		registry[plugin.name] = func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return plugin, nil }
		enabled = append(enabled, config.Plugin{Name: plugin.name})
	}
	global, profile := &in.percentage, config.KubeSchedulerProfile{SchedulerName: "only", Plugins: &config.Plugins{MultiPoint: config.PluginSet{Enabled: enabled}}}
	if in.inProfile {
		global, profile.PercentageOfNodesToScore = new(int32(1)), &in.percentage
	}
	var extenders []config.Extender
	if in.hasExtender {
		extenders = append(extenders, config.Extender{}) // It has no verb, so it is never called.
	}
	client, logger := fake.NewClientset(), klog.FromContext(t.Context())
	sched, err := kube.New(t.Context(), client, informers.NewSharedInformerFactory(client, 0), nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		kube.WithFrameworkOutOfTreeRegistry(registry), kube.WithPercentageOfNodesToScore(global), kube.WithProfiles(profile), kube.WithExtenders(extenders...))
	if err != nil {
		t.Fatal(err)
	}
	for i := range in.nodes {
		s.nodes = append(s.nodes, fmt.Sprint("n", i))
		sched.Cache.AddNode(logger, fx.BareNode(s.nodes[i], "a").Node)
	}
	s.profile, s.stock.SchedulePod, s.ours = &hinting{Framework: sched.Profiles["only"]}, sched.SchedulePod, sched
	if err := sched.Cache.UpdateSnapshot(logger, s.profile.SnapshotSharedLister().(*cache.Snapshot)); err != nil {
		t.Fatal(err)
	}
	upstream.SearchShortlists(sched, upstream.Sampling{Percentage: global, Keys: zones.DefaultKeys(), ConstraintsOf: (&simulator.Profile{}).ConstraintsOf})
	return s
}

// search returns a node, or else why there is none.
func (s *searchers) search(t *rapid.T, by *kube.Scheduler, pod *v1.Pod, isSilent bool) (kube.ScheduleResult, *framework.FitError) {
	for _, plugin := range s.plugins {
		plugin.isSilent, plugin.preFilters = isSilent, 0
	}
	result, err := by.SchedulePod(t.Context(), s.profile, framework.NewCycleState(), &framework.QueuedPodInfo{PodInfo: &framework.PodInfo{Pod: pod}})
	rejection, rejected := errors.AsType[*framework.FitError](err)
	if !rejected {
		must(t, err)
	}
	return result, rejection
}

func TestShortlistsChangeNoVerdictAndKeepStocksSample(t *testing.T) {
	const leastScored = 100
	built := map[searchSetting]*searchers{}
	searchersFor := func(in searchSetting) *searchers {
		if built[in] == nil {
			built[in] = newSearchers(t, in)
		}
		return built[in]
	}
	seeded.Check(t, func(t *rapid.T) bool {
		in := pick(t, "setting", searchSetting{}, searchSetting{}, searchSetting{hasExtender: true}, searchSetting{hasNoScore: true}, searchSetting{percentage: 30}, searchSetting{inProfile: true}, searchSetting{percentage: 100, inProfile: true})
		in.nodes = pick(t, "nodes", 500, 6, 250, 1500, 6000)
		s, random := searchersFor(in), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		// A share of 1 stands for no list.
		drawNames := func(what string, shares ...float64) sets.Set[string] {
			if share := pick(t, what, shares...); share < 1 {
				return sets.New(where(s.nodes, func(string) bool { return random.Float64() < share })...)
			}
			return nil
		}
		first, second := s.plugins[0], s.plugins[1]
		first.allowed, second.allowed = drawNames("first allows", 0.33, 0.67, 0.02, 1), drawNames("second allows", 1, 1, 0.67, 0.02)
		first.isForeign = oneIn(t, 3, "foreign")
		second.passing, first.likely = drawNames("passing", 1, 1, 0.3, 0.002, 0), nil
		isRight := true
		if likely := drawNames("likely", 1, 1, 1, 0.9, 0.3, 0.002); likely != nil {
			first.likely = append(sets.List(likely), "gone")
			if isRight = !oneIn(t, 3, "likely is wrong"); isRight {
				second.passing = sets.New(where(first.likely, func(node string) bool { return second.passing == nil || second.passing.Has(node) })...)
			}
		}
		second.refusedLate = drawNames("refused late", 1, 1, 1, 0.1, 0.9, 0.999)
		pod, hasPreference := fx.Pod("new"), oneIn(t, 2, "has a preference")
		favorite := ""
		switch s.profile.node = ""; pick(t, "favorite", "", "", "", "nominated", "hinted") {
		case "nominated":
			favorite = s.nodes[random.IntN(len(s.nodes))]
			pod.Status.NominatedNodeName = favorite
		case "hinted":
			favorite = s.nodes[random.IntN(len(s.nodes))]
			s.profile.node = favorite
		}
		if hasPreference {
			pod.Preferring(fx.In(rack, "r1"))
		}

		got, rejection := s.search(t, s.ours, pod.Pod, false)
		if first.preFilters != 1 {
			t.Fatalf("PreFilter ran %d times", first.preFilters)
		}
		if second.refusedLate != nil && second.preFilters > 0 && second.isDeferred() {
			t.Fatal("the check is still deferred, so preemption would leave it out")
		}
		byStock, want := s.search(t, &s.stock, pod.Pod, false)
		if (rejection == nil) != (want == nil) {
			t.Fatalf("the pod is rejected with %v, and with PreFilterResults with %v", rejection, want)
		}
		if rejection != nil {
			// If the lists have no node in common, the framework words that differently, and stops early.
			if want.Diagnosis.PreFilterMsg == "" && (rejection.Error() != want.Error() || !rejection.Diagnosis.UnschedulablePlugins.Equal(want.Diagnosis.UnschedulablePlugins)) {
				t.Fatalf("got %q by %v, want %q by %v", rejection, rejection.Diagnosis.UnschedulablePlugins, want, want.Diagnosis.UnschedulablePlugins)
			}
			return true
		}
		// The scheduler takes its favorite whatever a PreFilterResult says.
		if byStock.SuggestedHost == favorite && byStock.FeasibleNodes == 1 {
			if got.SuggestedHost != favorite {
				t.Fatalf("node %s was chosen, and not the favorite %s", got.SuggestedHost, favorite)
			}
			return true
		}
		if !first.takes(got.SuggestedHost) || !second.takes(got.SuggestedHost) || second.refusedLate.Has(got.SuggestedHost) {
			t.Fatalf("node %s was chosen, and does not pass", got.SuggestedHost)
		}
		if !isRight || second.refusedLate != nil {
			return true
		}
		stock, _ := s.search(t, &s.stock, pod.Pod, true)
		least := stock.FeasibleNodes
		if !hasPreference && in.percentage == 0 && !in.hasExtender {
			first.likely = nil
			unsuggested, _ := s.search(t, s.ours, pod.Pod, false)
			least = max(min(least, leastScored), unsuggested.FeasibleNodes)
		}
		if most := stock.FeasibleNodes; got.FeasibleNodes < least || got.FeasibleNodes > most {
			t.Fatalf("%d nodes were scored, want %d to %d", got.FeasibleNodes, least, most)
		}
		return true
	})
}

func TestAZoneIsSampledAsDenselyAsTheCluster(t *testing.T) {
	s := newSearchers(t, searchSetting{nodes: 5000})
	rapid.Check(t, func(t *rapid.T) {
		inZone := upTo(t, "nodes in the zone", 100, 500) * 10
		s.plugins[0].allowed = sets.New(s.nodes[:inZone]...)
		got, _ := s.search(t, s.ours, fx.Pod("new").Pod, false)
		s.plugins[0].allowed = nil
		if stock, _ := s.search(t, &s.stock, fx.Pod("new").Pod, true); got.FeasibleNodes*len(s.nodes) != stock.FeasibleNodes*inZone {
			t.Fatalf("%d of the zone's %d nodes were scored, and stock scores %d of %d", got.FeasibleNodes, inZone, stock.FeasibleNodes, len(s.nodes))
		}
	})
}

func TestLikelyNodesSpareTheOthers(t *testing.T) {
	s := newSearchers(t, searchSetting{nodes: 500})
	rapid.Check(t, func(t *rapid.T) {
		likely := some(t, "likely", s.nodes...)
		s.plugins[0].likely, s.plugins[1].passing = likely, sets.New(likely[0])
		if got, _ := s.search(t, s.ours, fx.Pod("new").Pod, false); got.SuggestedHost != likely[0] || got.EvaluatedNodes != len(likely) {
			t.Fatalf("node %q was chosen of %d, want %s of %d", got.SuggestedHost, got.EvaluatedNodes, likely[0], len(likely))
		}
	})
}

func TestAFilterThatFailsEndsTheSearchWithItsError(t *testing.T) {
	s, broken := newSearchers(t, searchSetting{nodes: 500}), errors.New("broken")
	s.plugins[0].allowed, s.plugins[1].err = sets.New(s.nodes[:200]...), broken
	_, err := s.ours.SchedulePod(t.Context(), s.profile, framework.NewCycleState(), &framework.QueuedPodInfo{PodInfo: &framework.PodInfo{Pod: fx.Pod("new").Pod}})
	if !errors.Is(err, broken) {
		t.Fatalf("got %v, want the filter's error", err)
	}
}

// A search that defers a check filters again after it has scored.
func TestScoringChangesNoFiltersVerdict(t *testing.T) {
	soft := fx.HardSpread("web")
	soft.TopologyKey, soft.WhenUnsatisfiable = fx.HostKey, v1.ScheduleAnyway
	member := func(name, node string) *fx.PodBuilder { return fx.Pod(name).WithLabels(fx.App("web")).OnNode(node) }
	s := stage.New(fx.BareNode("a1", "a"), fx.BareNode("b1", "b"), member("one", "a1"), member("two", "b1"), member("three", "b1"))
	pod := member("new", "").WithSpread(fx.HardSpread("web")).WithSpread(soft).Stored()
	profile, state := s.Profile(v1alpha1.PluginZoneSpread), framework.NewCycleState()
	profile.RunPreFilterPlugins(t.Context(), state, pod)
	s.Remove(member("one", "a1"), member("two", "b1"))
	profile.RunPreScorePlugins(t.Context(), state, pod, s.Nodes())
	if profile.RunFilterPlugins(t.Context(), state, pod, s.Nodes()[1]).IsSuccess() {
		t.Error("zone b passes, though it has more replicas than zone a both before and after the deletions")
	}
}

func TestADeferredCheckIsMadeOnlyOfTheChosenNode(t *testing.T) {
	s := newSearchers(t, searchSetting{nodes: 500})
	rapid.Check(t, func(t *rapid.T) {
		plugin := s.plugins[0]
		plugin.allowed, plugin.refusedLate = pick(t, "allowed", nil, sets.New(s.nodes[:200]...)), sets.New("gone")
		plugin.lateChecks.Store(0)
		if got, _ := s.search(t, s.ours, fx.Pod("new").Pod, false); got.FeasibleNodes < 100 || plugin.lateChecks.Load() != 1 {
			t.Fatalf("%d of %d nodes were checked, want one of at least 100", plugin.lateChecks.Load(), got.FeasibleNodes)
		}
	})
}

func TestTheZonesThatDiskSpreadPrefersAreLikely(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		set := fx.StatefulSet(fx.Pod("kv"), 6)
		s := stage.New(fx.Class(fx.DefaultClass), set)
		for i := range upTo(t, "nodes", 1, 6) {
			node := fx.BareNode(fmt.Sprint("n", i), pick(t, "zone", zoneNames...))
			node.Spec.Unschedulable = oneIn(t, 4, "cordoned")
			s.Put(node)
		}
		own := upTo(t, "ordinal", 0, 5)
		for ordinal := range 6 {
			if ordinal == own || oneIn(t, 2, "has no disk") {
				s.Put(set.ReplicaClaim(ordinal))
			} else {
				s.Put(set.ReplicaDisk(ordinal, pick(t, "disk's zone", zoneNames...)))
			}
		}
		pod, profile := set.Replica(own).Stored(), s.Profile(names.NodeUnschedulable, v1alpha1.PluginZoneSpread)
		ctx, lists := shortlist.Collect(t.Context())
		state := framework.NewCycleState()
		profile.RunPreFilterPlugins(ctx, state, pod)
		feasible := sets.New[string]()
		for _, node := range s.Nodes() {
			if profile.RunFilterPlugins(ctx, state, pod, node).IsSuccess() {
				feasible.Insert(node.Node().Name)
			}
		}
		isUsed := lists.Likely.Intersection(feasible).Len() > 0
		if isUsed && !lists.Likely.IsSuperset(feasible) {
			t.Fatalf("only %v would be tried, but %v pass", sets.List(lists.Likely), sets.List(feasible))
		}
		return isUsed
	})
}

func TestALocalDisksNodesAreLikely(t *testing.T) {
	s := stage.New(fx.BareNode("a1", "a"), fx.BareNode("a2", "a"), fx.BareNode("b1", "b"), fx.BareNode("b2", "b"),
		fx.Class("static").WithDriver(volume.NotSupportedProvisioner), fx.Claim("unbound").WithClass("static"),
		fx.Disk("free").WithClass("static").WithTerms(fx.In(fx.HostKey, "a2", "b1", "gone")).AvailableVolume(),
		fx.Disk("local").WithTerms(fx.In(fx.HostKey, "a2")), fx.Disk("zonal", "a"))
	for claims, want := range map[string]string{"zonal": "", "local": "a2", "unbound": "a2 b1", "unbound local zonal": "a2"} {
		ctx, lists := shortlist.Collect(t.Context())
		s.Profile(v1alpha1.PluginVolumeTopology).RunPreFilterPlugins(ctx, framework.NewCycleState(), fx.Pod("new", strings.Fields(claims)...).Stored())
		if got := strings.Join(sets.List(lists.Likely), " "); got != want {
			t.Errorf("claims %s: the likely nodes are %q, want %q", claims, got, want)
		}
	}
}
