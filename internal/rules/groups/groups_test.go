package groups_test

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

type size = map[v1.ResourceName]string

var (
	ab = []string{"a", "b"}
	db = fx.Labels{"pool": "db"}
)

func catalogOf(pod *v1.Pod, objects fx.Objects) (*groups.Catalog, *limits.Need) {
	view := fx.View(fx.Class(fx.GP3), fx.Claim("data"), fx.All(objects...)).View
	return groups.NewRegistry(view).Catalog(), limits.NewRules(view).Need(view, pod)
}

func TestEligibility(t *testing.T) {
	const machine = v1.LabelInstanceTypeStable
	notOnN4 := fx.Limit("n4", v1alpha1.VolumeLimitSpec{NodeSelector: fx.Selector(fx.Labels{machine: "n4"}), MaxVolumes: new(int32(0))})
	nothing := fx.Mounts()
	// The group has the zones a and b. The pod mounts a new claim of 10Gi.
	for name, tc := range map[string]struct {
		group         fx.GroupEdit
		pod           fx.PodEdit
		objects       fx.Objects
		want, wantWhy string
	}{
		"nothing stated":               {pod: fx.Requests(v1.ResourceCPU, "1000"), want: "a b"},
		"a label that it has":          {group: fx.GroupLabels(db), pod: fx.Selects(db), want: "a b"},
		"a label that it lacks":        {pod: fx.Selects(db), wantWhy: "its spec.labels do not meet the pod's pool In (db)"},
		"the absence of one":           {pod: fx.Requires(fx.NotIn("pool", "db")), want: "a b"},
		"an unstated well-known label": {pod: fx.Selects(fx.Labels{v1.LabelArchStable: "arm64", v1.LabelOSStable: "linux", machine: "m7g"}), want: "a b"},
		"a stated one":                 {group: fx.GroupLabels(fx.Labels{machine: "m5"}), pod: fx.Selects(fx.Labels{machine: "m7g"}), wantWhy: "instance-type In (m7g)"},
		"one of its zones":             {pod: fx.Requires(fx.In(v1.LabelFailureDomainBetaZone, "b", "c")), want: "b"},
		"none of its zones":            {pod: fx.Selects(fx.Labels{fx.Zone: "c"}), wantWhy: "the pod's node affinity allows zone c"},
		"the zones of the term that it meets": {
			pod: fx.Requires(fx.Term(fx.Is("pool", v1.NodeSelectorOpExists), fx.Is(fx.Zone, v1.NodeSelectorOpIn, "a")), fx.In(fx.Zone, "b")), want: "b",
		},
		"a named host":        {pod: fx.Selects(fx.Labels{fx.Host: "n"}), wantWhy: "kubernetes.io/hostname In (n)"},
		"any host but one":    {pod: fx.Requires(fx.NotIn(fx.Host, "n")), want: "a b"},
		"a taint":             {group: fx.GroupTaint("dedicated"), wantWhy: "does not tolerate its taint dedicated:NoSchedule"},
		"a tolerated taint":   {group: fx.GroupTaint("dedicated"), pod: fx.Tolerates("dedicated"), want: "a b"},
		"just large enough":   {group: fx.Allocatable(size{"cpu": "2"}), pod: fx.Requests(v1.ResourceCPU, "2"), want: "a b"},
		"too small":           {group: fx.Allocatable(size{"cpu": "2"}), pod: fx.Requests(v1.ResourceCPU, "3"), wantWhy: "the pod needs 3 of cpu, and its spec.allocatable has 2"},
		"unstated memory":     {group: fx.Allocatable(size{"cpu": "2"}), pod: fx.Requests(v1.ResourceMemory, "1Ti"), want: "a b"},
		"an unstated device":  {group: fx.Allocatable(size{"cpu": "2"}), pod: fx.Requests("nvidia.com/gpu", "1"), wantWhy: "nvidia.com/gpu"},
		"no slots":            {group: fx.Allocatable(size{"attachable-volumes-ebs": "0"}), wantWhy: "the pod needs 1 slot, a new node has 0"},
		"a disk type":         {group: fx.GroupLabels(fx.Labels{machine: "n4"}), objects: fx.Objects{notOnN4}, wantWhy: "cannot attach to a new node (VolumeLimit n4)"},
		"an unstated machine": {objects: fx.Objects{notOnN4}, want: "a b"},
		"too small with volume costs": {
			group: fx.Allocatable(size{"memory": "4Gi"}), pod: fx.Requests(v1.ResourceMemory, "3Gi"),
			objects: fx.Objects{fx.Class(fx.GP3, fx.Costing("- {name: memory, quantity: 2Gi, per: node}"))}, wantWhy: "the pod needs 5Gi of memory",
		},
		"a limit in one zone": {
			objects: fx.Objects{fx.Limit("small", v1alpha1.VolumeLimitSpec{NodeSelector: fx.Selector(fx.Labels{fx.Zone: "a"}), MaxBytes: fx.Quantity("1Gi")})}, want: "b",
		},
		"a label that no node can have": {group: fx.GroupLabels(fx.Labels{"no spaces": "x"}), wantWhy: "correct spec.labels"},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.pod == nil {
				tc.pod = nothing
			}
			group, pod := fx.Group("g", ab), fx.Pod("new", fx.Mounts("data"), tc.pod)
			if tc.group != nil {
				tc.group(group)
			}
			catalog, need := catalogOf(pod, append(tc.objects, group))
			if got := strings.Join(catalog.Eligible(pod, need).Zones, " "); got != tc.want {
				t.Errorf("eligible in %q, want %q", got, tc.want)
			}
			_, why := catalog.Get("g").Explain(pod, need)
			fx.Says(t, "the reason", why, tc.wantWhy)
		})
	}
}

func TestMarks(t *testing.T) {
	const arm = "kubernetes.io/arch In (arm64)"
	onArm, large := fx.Selects(fx.Labels{v1.LabelArchStable: "arm64"}), fx.Requests(v1.ResourceCPU, "4")
	one := func(edits ...fx.GroupEdit) fx.Objects { return fx.Objects{fx.Group("g", ab, edits...)} }
	for name, tc := range map[string]struct {
		groups fx.Objects
		pod    []fx.PodEdit
		want   string
	}{
		"disabled":                    {groups: one(fx.Disabled("b")), want: "b"},
		"a pod as large":              {groups: one(fx.Failed("a", "4")), pod: []fx.PodEdit{large}, want: "a"},
		"a smaller pod":               {groups: one(fx.Failed("a", "4"))},
		"a pod as narrow":             {groups: one(fx.Failed("a", "100m", arm)), pod: []fx.PodEdit{onArm}, want: "a"},
		"a narrower pod":              {groups: one(fx.Failed("a", "100m")), pod: []fx.PodEdit{onArm}, want: "a"},
		"a pod with a wider choice":   {groups: one(fx.Failed("a", "100m", arm)), pod: []fx.PodEdit{large}},
		"a pod with another choice":   {groups: one(fx.Failed("a", "100m", arm)), pod: []fx.PodEdit{fx.Selects(fx.Labels{v1.LabelArchStable: "amd64"})}},
		"a pod that has a way round":  {groups: one(fx.Failed("a", "100m", arm)), pod: []fx.PodEdit{fx.Requires(fx.In(v1.LabelArchStable, "arm64"), fx.In(fx.Zone, "a"))}},
		"another group could serve":   {groups: append(one(fx.Failed("a", "1m")), fx.Group("h", ab))},
		"the other is not eligible":   {groups: append(one(fx.Failed("a", "1m")), fx.Group("h", ab, fx.GroupTaint("gpu"))), want: "a"},
		"one marked and one disabled": {groups: append(one(fx.Failed("a", "1m")), fx.Group("h", ab, fx.Disabled("a", "b"))), want: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := fx.Pod("new", tc.pod...)
			catalog, need := catalogOf(pod, tc.groups)
			if got := strings.Join(catalog.Eligible(pod, need).Unavailable, " "); got != tc.want {
				t.Errorf("Unavailable zones are %q, want %q", got, tc.want)
			}
		})
	}
}

// A pod's own text goes into the group's status. It must be bounded, and still mark the zone for that pod.
func TestAFailureScopeSurvivesTheStatus(t *testing.T) {
	pod := fx.Pod("new", fx.Requires(fx.In(v1.LabelInstanceTypeStable, strings.Fields(strings.Repeat("m5.metal ", 200))...)))
	for _, device := range strings.Fields("a b c d e f g h i j k l m n") {
		fx.Requests(v1.ResourceName("example.com/"+device), "1")(pod)
	}
	catalog, need := catalogOf(pod, fx.Objects{fx.Group("g", ab)})
	scope := catalog.Eligible(pod, need).Offers[0].Scope
	failure := v1alpha1.Failure{Size: scope.Size.List(), Choices: scope.Choices, Namespace: scope.Namespace}
	if text := strings.Join(failure.Choices, ""); len(text) > 400 || len(failure.Size) > 2 {
		t.Errorf("the failure holds %d bytes of choices and %d sizes", len(text), len(failure.Size))
	}
	if stored := groups.ScopeOf(&failure); !stored.Equal(catalog.Eligible(pod, need).Offers[0].Scope) {
		t.Errorf("the stored scope %+v is not the pod's %+v", stored, scope)
	}
}

func TestMembership(t *testing.T) {
	catalog, _ := catalogOf(fx.Pod("any"), fx.Objects{
		fx.Group("rest", ab), fx.Group("db-a", ab[:1], fx.GroupLabels(db)), fx.Group("db-b", ab[1:], fx.GroupLabels(db)),
		fx.Group("db-fast", ab, fx.GroupLabels(fx.Labels{"pool": "db", "ssd": "yes"})), fx.Group("flagged", []string{"c"}, fx.GroupLabels(fx.Labels{"flag": ""})),
	})
	for name, tc := range map[string]struct {
		zone   string
		labels fx.Labels
		want   string
	}{
		"single-zone groups share their labels": {"b", db, "db-b"},
		"more labels win":                       {"a", fx.Labels{"pool": "db", "ssd": "yes"}, "db-fast"},
		"no other claims it":                    {"a", fx.Labels{"pool": "web"}, "rest"},
		"in a zone that none lists":             {"d", db, "db-a db-b"},
		"an empty value":                        {"c", fx.Labels{"flag": ""}, "flagged"},
		"is not an absent one":                  {"c", nil, "rest"},
	} {
		t.Run(name, func(t *testing.T) {
			var names []string
			for _, g := range catalog.Of(fx.Node("n", tc.zone, fx.NodeLabels(tc.labels))) {
				names = append(names, g.Name)
			}
			if got := strings.Join(names, " "); got != tc.want {
				t.Errorf("the node belongs to %q, want %q", got, tc.want)
			}
		})
	}
}

func TestPhases(t *testing.T) {
	catalog, _ := catalogOf(fx.Pod("any"), fx.Objects{fx.Group("g", ab, fx.GroupTaint("startup-team"), func(g *v1alpha1.NodeGroup) {
		g.Spec.StartupTaints, g.Spec.ScaleUp.Timeout = []string{"example.com/warming"}, &metav1.Duration{Duration: 5 * time.Minute}
	})})
	type edits = []fx.NodeEdit
	young, notReady := fx.Aged(time.Minute), fx.Ready(v1.ConditionFalse)
	for name, tc := range map[string]struct {
		node edits
		want groups.Phase
	}{
		"ready":                     {nil, groups.Usable},
		"with the group's taint":    {edits{fx.Tainted("startup-team")}, groups.Usable},
		"not ready yet":             {edits{young, notReady}, groups.Booting},
		"not heard from yet":        {edits{young, func(node *v1.Node) { node.Status.Conditions = nil }}, groups.Booting},
		"a driver's startup taint":  {edits{young, fx.Tainted("ebs.csi.aws.com/agent-not-ready")}, groups.Booting},
		"the group's startup taint": {edits{young, fx.Tainted("example.com/warming")}, groups.Booting},
		"past the timeout":          {edits{fx.Aged(6 * time.Minute), notReady}, groups.Unusable},
		"unreachable":               {edits{young, fx.Ready(v1.ConditionUnknown)}, groups.Unusable},
		"cordoned":                  {edits{young, func(node *v1.Node) { node.Spec.Unschedulable = true }}, groups.Unusable},
		"being scaled down":         {edits{fx.Tainted("ToBeDeletedByClusterAutoscaler")}, groups.Unusable},
	} {
		t.Run(name, func(t *testing.T) {
			if got := catalog.Get("g").PhaseOf(fx.Node("n", "a", tc.node...), fx.Now); got != tc.want {
				t.Errorf("the phase is %v, want %v", got, tc.want)
			}
		})
	}
}

func TestTheRegistryFollowsTheView(t *testing.T) {
	view := fx.View(fx.Group("g", ab))
	registry := groups.NewRegistry(view.View)
	if first := registry.Catalog(); first != registry.Catalog() {
		t.Error("the catalog was made again, though nothing changed")
	}
	view.Put(fx.Group("h", []string{"c"}))
	view.Remove(fx.Group("g", nil))
	if got := strings.Join(registry.Catalog().Zones, " "); got != "c" {
		t.Errorf("zones are %q, want c", got)
	}
}
