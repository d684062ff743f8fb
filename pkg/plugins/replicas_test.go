package plugins_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"zonewise.dev/zonewise/internal/rules/replicas"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/stage"
)

var replicaFilters = []string{
	names.NodeUnschedulable, names.TaintToleration, names.NodeAffinity, names.NodeResourcesFit, names.VolumeBinding, names.InterPodAffinity,
	v1alpha1.PluginVolumeTopology, v1alpha1.PluginZoneSpread, v1alpha1.PluginAttachLimit, v1alpha1.PluginZoneDemand,
}

// placementCase says which nodes the scheduler leaves to a pod.
type placementCase struct {
	pod     *fx.PodBuilder
	objects fx.Objects
	// deleted are pods that have left their nodes, ago.
	deleted []*fx.PodBuilder
	ago     time.Duration
	// restarted is set if the scheduler has just started.
	restarted bool
	want      string
	// simulated is what the simulator allows, if that is more. It does not rank the zones that a pod need not wait for.
	simulated string
}

// testPlacements also checks that the simulator, and so the planner, agrees with the scheduler.
func testPlacements(t *testing.T, common fx.Objects, cases map[string]placementCase) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			s, now := stage.New(fx.Class(fx.DefaultClass), common, tc.objects, tc.pod), time.Now()
			s.View.Now = func() time.Time { return now.Add(-tc.ago) }
			for _, pod := range tc.deleted {
				old := &fx.PodBuilder{Pod: pod.Stored().DeepCopy()}
				old.UID += "-old"
				successor := s.View.Pods.Get(old.Namespace + "/" + old.Name)
				s.Put(old)
				s.Remove(old)
				if successor != nil {
					s.Put(fx.Raw{successor})
				}
			}
			s.View.Departures()
			s.View.Now = func() time.Time { return now }
			if tc.restarted {
				replicas.RecallDepartures(s.View)
			}

			if got := stage.Names(s.Profile(replicaFilters...).Start(tc.pod.Stored()).Feasible()); got != tc.want {
				t.Errorf("the scheduler allows %q, want %q", got, tc.want)
			}
			m := simulator.NewCluster(s.View, s.Groups, s.Pools).Model(now)
			p := m.Pod(tc.pod.Stored(), simulator.FullProfile())
			var got []string
			for _, node := range m.Layout.Nodes {
				if n := m.Node(node.Name); m.TopologyFilter(p)(n) && !m.Filter(p, n).Refuses() {
					got = append(got, n.Name)
				}
			}
			if want := []string{tc.want, tc.simulated}; strings.Join(got, " ") != slices.MaxFunc(want, func(a, b string) int { return len(a) - len(b) }) {
				t.Errorf("the simulator allows %q, want %q", got, want)
			}
		})
	}
}

func nodesIn(zones ...string) (nodes fx.Objects) {
	for _, zone := range zones {
		nodes = append(nodes, fx.Node(zone+"1", zone))
	}
	return nodes
}

func fullNode(zone string) fx.Fixture {
	return fx.Node(zone+"1", zone).WithResource(v1.ResourceCPU, "0")
}

// kvWith builds the StatefulSet kv and its claims. Each letter is the zone of one ordinal's disk, and "-" is a claim with none.
func kvWith(disks string) fx.Objects {
	set := fx.StatefulSet(fx.Pod("kv"), int32(len(disks)))
	objects := fx.Objects{set}
	for i, zone := range disks {
		if zone == '-' {
			objects = append(objects, set.ReplicaClaim(i))
		} else {
			objects = append(objects, set.ReplicaDisk(i, string(zone)))
		}
	}
	return objects
}

func kv(ordinal int) *fx.PodBuilder { return fx.StatefulSet(fx.Pod("kv"), 1).Replica(ordinal) }

func cpu(amount string) fx.PodEdit {
	return func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, amount) }
}

func TestDiskSpread(t *testing.T) {
	const key = v1alpha1.AnnotationSpreadDisks
	all := func() *fx.GroupBuilder { return fx.Group("all", "a", "b", "c") }
	atMost := func(nodes int32) fx.Fixture {
		return all().With(func(spec *v1alpha1.NodeGroupSpec) { spec.MaxNodes = &nodes })
	}
	// hourSpent is a group that may order one node an hour, and did so in zone b.
	hourSpent := func(ago time.Duration, state v1alpha1.RequestState) fx.Fixture {
		g := all().With(func(spec *v1alpha1.NodeGroupSpec) { spec.ScaleUp.MaxNodesPerHour = new(int32(1)) })
		g.Status.Requests = []v1alpha1.Request{{ID: "r", Zone: "b", State: state, OrderedAt: metav1.NewTime(time.Now().Add(-ago))}}
		return g
	}
	regional := fx.Class(fx.DefaultClass).WithParameters(map[string]string{"replication-type": "regional-pd"})
	soft := fx.HardSpread("kv", func(c *v1.TopologySpreadConstraint) { c.WhenUnsatisfiable = v1.ScheduleAnyway })
	shareless := fx.CSINode("a1", fx.EBS, fx.NoSlotLimit)
	shareless.Spec.Drivers[0].TopologyKeys = nil
	testPlacements(t, fx.Objects{nodesIn("a"), kvWith("a-")}, map[string]placementCase{
		"the emptiest zones":             {pod: kv(1), objects: nodesIn("b", "c"), want: "b1 c1"},
		"an empty zone is waited for":    {pod: kv(1), objects: fx.Objects{all()}, want: ""},
		"also with a soft constraint":    {pod: kv(1).WithSpread(soft), objects: fx.Objects{all()}, want: ""},
		"a full zone is waited for":      {pod: kv(1), objects: fx.Objects{fx.Group("b", "b"), fullNode("b")}, want: ""},
		"but not without a group":        {pod: kv(1), objects: fx.Objects{fullNode("b")}, want: "a1"},
		"the next best zone":             {pod: kv(3), objects: fx.Objects{kvWith("aab-"), nodesIn("b"), fullNode("c")}, want: "b1"},
		"which may be waited for":        {pod: kv(3), objects: fx.Objects{kvWith("aab-"), fx.Group("b", "b"), fullNode("c")}, want: ""},
		"an Unavailable zone":            {pod: kv(1), objects: fx.Objects{fx.Group("b", "b").WithFailure("b", "0")}, want: "a1"},
		"whose node still serves":        {pod: kv(1), objects: fx.Objects{fx.Group("b", "b").WithFailure("b", "0"), nodesIn("b")}, want: "b1"},
		"a group at its maxNodes":        {pod: kv(1), objects: fx.Objects{atMost(1)}, want: "a1"},
		"whose last node is booting":     {pod: kv(1), objects: fx.Objects{atMost(2), justBooting("b")}, want: ""},
		"the hour's nodes are spent":     {pod: kv(1), objects: fx.Objects{hourSpent(time.Minute, v1alpha1.RequestDelivered)}, want: "a1"},
		"but not for long":               {pod: kv(1), objects: fx.Objects{hourSpent(55*time.Minute, v1alpha1.RequestDelivered)}, want: ""},
		"or on a node that is coming":    {pod: kv(1), objects: fx.Objects{hourSpent(time.Minute, v1alpha1.RequestOpen)}, want: ""},
		"a class of regional disks":      {pod: kv(1), objects: fx.Objects{all(), regional}, want: "a1"},
		"a file share":                   {pod: kv(1), objects: fx.Objects{all(), fx.Claim("data-kv-1").WithModes(v1.ReadWriteMany)}, want: "a1"},
		"another disk is in use there":   {pod: kv(1).WithClaims("both"), objects: fx.Objects{all(), fx.Disk("both", "a", "b"), fx.Pod("user", "both").OnNode("a1")}, want: "a1"},
		"the method None":                {pod: kv(1), objects: fx.Objects{all().WithMethod(v1alpha1.MethodNone)}, want: "a1"},
		"a pod that may not order":       {pod: kv(1).WithPriorityValue(-100), objects: fx.Objects{all()}, want: "a1"},
		"its affinity allows one zone":   {pod: kv(1).WithNodeSelector(fx.Labels{fx.ZoneKey: "a"}), objects: fx.Objects{all()}, want: "a1"},
		"its class allows one zone":      {pod: kv(1), objects: fx.Objects{all(), fx.Class(fx.DefaultClass).InZones("a")}, want: "a1"},
		"it must run beside its sibling": {pod: kv(1).WithAffinityTerms(fx.Near("kv", fx.HostKey)), objects: fx.Objects{all(), kv(0).OnNode("a1")}, want: "a1"},
		"the zone's pool is full":        {pod: kv(1), objects: fx.Objects{fx.Group("b", "b"), fx.Driver(fx.EBS).WithPools(true), fx.Pool(fx.ZoneKey, "a", "1Ti"), fx.Pool(fx.ZoneKey, "b", "0")}, want: "a1"},
		"a driver with no topology":      {pod: kv(1), objects: fx.Objects{all(), fx.Raw{shareless}}, want: "a1"},
		"a sibling's regional disk":      {pod: kv(1), objects: fx.Objects{all(), fx.Disk("data-kv-0", "a", "b")}, want: "a1"},
		"a sibling that is being placed": {pod: kv(1), objects: fx.Objects{kvWith("--"), kv(0).OnNode("a1"), nodesIn("b")}, want: "b1"},
		"whose PV is not seen yet":       {pod: kv(1), objects: fx.Objects{kvWith("--"), fx.Disk("data-kv-0").OnlyClaim(), kv(0).OnNode("a1"), nodesIn("b")}, want: "b1"},
		"a replica that has its disk":    {pod: kv(1), objects: fx.Objects{all(), kvWith("aa")}, want: "a1"},
		"off for the pod":                {pod: kv(1).WithAnnotation(key, " Off"), objects: fx.Objects{all(), nodesIn("b")}, want: "a1 b1"},
		"off by a label":                 {pod: kv(1).WithLabels(fx.Labels{key: "no"}), objects: fx.Objects{all()}, want: "a1"},
		"off for the namespace":          {pod: kv(1), objects: fx.Objects{all(), fx.Namespace(fx.DefaultNamespace, fx.Labels{key: "False"})}, want: "a1"},
		"and on again for the pod":       {pod: kv(1).WithAnnotation(key, "true"), objects: fx.Objects{all(), fx.Namespace(fx.DefaultNamespace, fx.Labels{key: "false"})}, want: ""},
		"an unknown value holds no pod":  {pod: kv(1).WithAnnotation(key, "flase"), objects: fx.Objects{all()}, want: "a1"},
		"and still spreads":              {pod: kv(1).WithAnnotation(key, "flase"), objects: fx.Objects{all(), nodesIn("b")}, want: "b1"},
	})
}

func TestDiskSpreadWaitsForNoNodeIfNoRequestIsAllowed(t *testing.T) {
	s := stage.New(fx.Class(fx.DefaultClass), nodesIn("a"), kvWith("a-"), fx.Group("all", "a", "b"), kv(1))
	s.Groups.Configure(v1alpha1.ZoneDemandArgs{MaxRequests: new(int32(0))})
	s.Put(fx.Group("all", "a", "b", "c"))
	if got := stage.Names(s.Profile(replicaFilters...).Start(kv(1).Stored()).Feasible()); got != "a1" {
		t.Errorf("the scheduler allows %q, want a1", got)
	}
}

// refusingExtender refuses the node with its name.
type refusingExtender struct {
	fwk.Extender
	node string
}

func (refusingExtender) IsFilter() bool            { return true }
func (refusingExtender) IsInterested(*v1.Pod) bool { return true }

func (e refusingExtender) Filter(_ *v1.Pod, nodes []fwk.NodeInfo) (left []fwk.NodeInfo, _, _ extenderv1.FailedNodesMap, _ error) {
	return slices.DeleteFunc(nodes, func(info fwk.NodeInfo) bool { return info.Node().Name == e.node }), nil, nil, nil
}

func TestDiskSpreadPassesOverAZoneThatAnExtenderRefuses(t *testing.T) {
	for refused, want := range map[string]string{"b1": "a1", "a1": "b1"} {
		s := stage.New(fx.Class(fx.DefaultClass), nodesIn("a", "b"), kvWith("a-"), kv(1))
		s.Extenders = []fwk.Extender{refusingExtender{node: refused}}
		if got := stage.Names(s.Profile(replicaFilters...).Start(kv(1).Stored()).Feasible()); got != want {
			t.Errorf("with %s refused the scheduler allows %q, want %q", refused, got, want)
		}
	}
}

func TestAReplicaThatMustEvictDoesSoInTheBestZone(t *testing.T) {
	for name, tc := range map[string]struct {
		// inB is the priority of the pod that fills b1. The replica's is 5.
		inB  int32
		more fx.Objects
		want string
	}{
		"the emptiest zone":          {want: "b1"},
		"though a has a group":       {more: fx.Objects{fx.Group("a", "a")}, want: "b1"},
		"unless it has no victim":    {inB: 5, want: "a1"},
		"nobody, if a node has room": {more: fx.Objects{fx.Node("a2", "a")}},
	} {
		t.Run(name, func(t *testing.T) {
			pod, objects := kv(1).Apply(cpu("3")).WithPriorityValue(5), fx.Objects{fx.Class(fx.DefaultClass), kvWith("a-"), tc.more}
			for zone, priority := range map[string]int32{"a": 0, "b": tc.inB} {
				objects = append(objects, fx.Node(zone+"1", zone).WithResource(v1.ResourceCPU, "4"), fx.Pod(zone).Apply(cpu("3")).WithPriorityValue(priority).OnNode(zone+"1"))
			}
			s := stage.New(objects, pod)
			cycle := s.Profile(replicaFilters...).Start(pod.Stored())
			candidates := slices.DeleteFunc(s.Nodes(), func(info fwk.NodeInfo) bool {
				if len(info.GetPods()) == 0 || *info.GetPods()[0].GetPod().Spec.Priority >= 5 {
					return true
				}
				fork, emptied := cycle.Fork(), info.Snapshot()
				if err := fork.Evict(info.GetPods()[0].GetPod(), emptied); err != nil {
					t.Fatal(err)
				}
				return !fork.Filter(emptied).IsSuccess()
			})
			if got := stage.Names(candidates); got != tc.want {
				t.Errorf("the pod may evict on %q, want %q", got, tc.want)
			}
		})
	}
}

func justBooting(zone string) fx.Fixture {
	node := fx.Node(zone+"1", zone).Booting()
	node.CreationTimestamp.Time = time.Now()
	return node
}

func TestOperatorsNeedNoRecipe(t *testing.T) {
	both := func(pod *fx.PodBuilder, claims fx.Objects) fx.Objects { return append(claims, pod) }
	claims := func(_ *fx.PodBuilder, claims fx.Objects) fx.Objects { return claims }
	broker, brokerClaims := fx.KafkaNode("broker", 5, "")
	byCluster := v1.TopologySpreadConstraint{TopologyKey: fx.ZoneKey, MaxSkew: 1, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: fx.AppSelector("")}
	byCluster.LabelSelector.MatchLabels = fx.Labels{"cnpg.io/cluster": "orders"}
	postgres := fx.Objects{
		claims(fx.PostgresInstance(1, "a")), claims(fx.PostgresInstance(2, "c")), claims(fx.PostgresInstance(3, "")),
		fx.PostgresPooler("p").OnNode("b1"), fx.PostgresPooler("q").OnNode("b1"),
	}
	testPlacements(t, nodesIn("a", "b", "c"), map[string]placementCase{
		"a join Job":                     {pod: fx.PostgresJob(3), objects: postgres, want: "b1"},
		"whose spread selects poolers":   {pod: fx.PostgresJob(3).WithSpread(byCluster), objects: postgres, want: "b1"},
		"with replica-claims":            {pod: fx.PostgresJob(3).WithSpread(byCluster).WithAnnotation(v1alpha1.AnnotationReplicaClaims, "cnpg.io/pvcRole=PG_DATA"), objects: postgres, want: "b1"},
		"brokers with two disks":         {pod: broker, objects: fx.Objects{brokerClaims, claims(fx.KafkaNode("broker", 3, "a")), claims(fx.KafkaNode("broker", 4, "b"))}, want: "c1"},
		"another pool's do not count":    {pod: broker, objects: fx.Objects{brokerClaims, both(fx.KafkaNode("controller", 0, "a"))}, want: "a1 b1 c1"},
		"an unknown controller's claims": {pod: fx.Pod("y", "two").OperatedBy("db"), objects: fx.Objects{fx.Claim("two"), fx.Disk("one", "a"), fx.Pod("x", "one").OperatedBy("db").OnNode("a1")}, want: "b1 c1"},
	})
}

func TestDisabledZonesTakeNoNewDisk(t *testing.T) {
	testPlacements(t, fx.Objects{nodesIn("a", "c"), fx.Group("all", "a", "c").WithDisabledZones("c"), fx.Claim("new"), fx.Disk("old", "c")}, map[string]placementCase{
		"a lone pod":                  {pod: fx.Pod("p", "new"), want: "a1"},
		"a replica":                   {pod: kv(1), objects: kvWith("a-"), want: "a1"},
		"one that has opted out":      {pod: kv(1).WithAnnotation(v1alpha1.AnnotationSpreadDisks, "false"), objects: kvWith("a-"), want: "a1"},
		"one that may not order":      {pod: kv(1).WithPriorityValue(-100).WithSpread(fx.HardSpread("kv")).WithAnnotation(v1alpha1.AnnotationWhenZoneUnavailable, "Ignore"), objects: kvWith("a-"), want: "a1"},
		"another group has the zone":  {pod: fx.Pod("p", "new"), objects: fx.Objects{fx.Group("other", "c")}, want: "a1 c1"},
		"a regional disk":             {pod: fx.Pod("p", "new"), objects: fx.Objects{fx.Class(fx.DefaultClass).WithParameters(map[string]string{"replication-type": "regional-pd"})}, want: "a1"},
		"a pod with no disk":          {pod: fx.Pod("p"), want: "a1 c1"},
		"a pod whose disk is there":   {pod: fx.Pod("p", "old"), want: "c1"},
		"and which gets another disk": {pod: fx.Pod("p", "old", "new"), want: "c1"},
	})
}

func TestOrdinalsAreInterleaved(t *testing.T) {
	hard := func(ordinal int) *fx.PodBuilder { return kv(ordinal).WithSpread(fx.HardSpread("kv")) }
	const all = "a1 b1 c1"
	testPlacements(t, nodesIn("a", "b", "c"), map[string]placementCase{
		"a zone that its block lacks":      {pod: kv(2), objects: kvWith("ab-c--"), want: "c1", simulated: all},
		"under a hard spread too":          {pod: hard(2), objects: kvWith("ab-c--"), want: "c1", simulated: all},
		"unless that is full":              {pod: hard(2), objects: fx.Objects{kvWith("ab-c--"), fullNode("c")}, want: "a1 b1"},
		"a sibling with a better right":    {pod: kv(1), objects: fx.Objects{kvWith("c--ab-aba"), kv(5).Apply(cpu("100m"))}, want: "", simulated: "c1"},
		"has to exist":                     {pod: kv(1), objects: kvWith("c--ab-aba"), want: "c1"},
		"and to ask the same":              {pod: kv(1), objects: fx.Objects{kvWith("c--ab-aba"), kv(5).Apply(cpu("999"))}, want: "c1"},
		"a backup is no sibling":           {pod: kv(3), objects: fx.Objects{kvWith("abc-"), fx.Pod("backup", "data-kv-1")}, want: all},
		"a node is left to its disk's pod": {pod: kv(3), objects: fx.Objects{kvWith("abc-"), kv(1)}, want: "a1 c1", simulated: all},
	})
}

func TestARolloutPrefersItsOwnRevision(t *testing.T) {
	web := func(name, revision string) *fx.PodBuilder {
		return fx.Pod(name).WithSpread(fx.HardSpread("web")).WithLabels(fx.Labels{"pod-template-hash": revision})
	}
	testPlacements(t, fx.Objects{nodesIn("a", "b", "c"), web("p", "new").OnNode("a1"), web("q", "old").OnNode("b1"), web("r", "old").OnNode("c1")}, map[string]placementCase{
		"the zones with only old pods": {pod: web("x", "new"), want: "b1 c1", simulated: "a1 b1 c1"},
		"unless they are full":         {pod: web("x", "new"), objects: fx.Objects{fullNode("b"), fullNode("c"), fx.Group("all", "a", "b", "c")}, want: "a1"},
		"or the constraint forbids it": {pod: web("x", "new"), objects: fx.Objects{web("s", "old").OnNode("b1"), web("t", "old").OnNode("c1")}, want: "a1"},
	})
}

func TestADiskExemptsAPodOnlyFromItsSpreadOverZones(t *testing.T) {
	overNodes := fx.HardSpread("kv", func(c *v1.TopologySpreadConstraint) { c.TopologyKey = fx.HostKey })
	pod := func() *fx.PodBuilder {
		return fx.Pod("x", "data").WithSpread(fx.HardSpread("kv")).WithSpread(overNodes)
	}
	sibling := fx.Pod("p").WithLabels(fx.App("kv")).OnNode("a1")
	olderKey := fx.Node("a3", "a").WithLabels(fx.Labels{v1.LabelFailureDomainBetaZone: "a"})
	delete(olderKey.Labels, fx.ZoneKey)
	testPlacements(t, fx.Objects{nodesIn("a", "b"), fx.Node("a2", "a"), sibling}, map[string]placementCase{
		"the spread over nodes holds": {pod: pod(), objects: fx.Objects{fx.Disk("data", "a")}, want: "a2"},
		"a node without the zone key, whose pods are not counted, takes none": {
			pod: pod(), want: "a2", objects: fx.Objects{
				fx.Node("a2", "a").WithLabels(fx.Labels{v1.LabelFailureDomainBetaZone: "a"}), olderKey,
				fx.Disk("data").WithTerms(fx.In(v1.LabelFailureDomainBetaZone, "a")),
			},
		},
	})
}

func TestAffinityCountsReplicasThatAreAway(t *testing.T) {
	apart := func(key string) fx.PodEdit { return func(p *fx.PodBuilder) { p.WithAntiAffinity("kv", key) } }
	onB1 := fx.Disk("data-kv-0").WithTerms(fx.In(fx.HostKey, "b1"))
	shy := fx.StatefulSet(fx.Pod("kv").WithAntiAffinity("batch", fx.ZoneKey), 1)
	batch := func() *fx.PodBuilder { return fx.Pod("batch").WithLabels(fx.App("batch")) }
	front := func() *fx.PodBuilder {
		return fx.Pod("front").WithLabels(fx.App("kv")).WithAffinityTerms(fx.Near("kv", fx.ZoneKey))
	}
	testPlacements(t, fx.Objects{nodesIn("a", "b"), fx.Node("b2", "b"), kvWith("b")}, map[string]placementCase{
		"its zone is spared":               {pod: batch().Apply(apart(fx.ZoneKey)), want: "a1"},
		"while it is pending":              {pod: batch().Apply(apart(fx.ZoneKey)), objects: fx.Objects{kv(0)}, want: "a1"},
		"but not after a scale-down":       {pod: batch().Apply(apart(fx.ZoneKey)), objects: kvWith(""), want: "a1 b1 b2"},
		"nor by a pod that could evict it": {pod: batch().Apply(apart(fx.ZoneKey)).WithPriorityValue(9), objects: fx.Objects{kv(0).WithPriorityValue(0)}, want: "a1 b1 b2"},
		"though it has no pod just now":    {pod: batch().Apply(apart(fx.ZoneKey)).WithPriorityValue(9), objects: fx.Objects{kvWith("ba"), kv(1).WithPriorityValue(0).OnNode("a1")}, want: "b1 b2"},
		"nor by one whose disk is there":   {pod: kv(1).Apply(apart(fx.ZoneKey)), objects: kvWith("bb"), want: "b1 b2"},
		"its own term counts":              {pod: batch(), objects: fx.Objects{shy}, want: "a1"},
		"in its own namespace":             {pod: batch().InNamespace("other"), objects: fx.Objects{shy}, want: "a1 b1 b2"},
		"a zonal disk has no node":         {pod: batch().Apply(apart(fx.HostKey)), want: "a1 b1 b2"},
		"a local disk has":                 {pod: batch().Apply(apart(fx.HostKey)), objects: fx.Objects{onB1}, want: "a1 b2"},
		"a partner follows it":             {pod: front(), want: "b1 b2"},
		"unless another partner runs":      {pod: front(), objects: fx.Objects{fx.Pod("p").WithLabels(fx.App("kv")).OnNode("a1")}, want: "a1"},
	})
}

func TestRoomIsHeld(t *testing.T) {
	left := func(ordinal int, node string) *fx.PodBuilder { return kv(ordinal).Apply(cpu("3")).OnNode(node) }
	small := func(name, zone string) *fx.NodeBuilder { return fx.Node(name, zone).WithResource(v1.ResourceCPU, "4") }
	batch := func() *fx.PodBuilder { return fx.Pod("batch").Apply(cpu("3")) }
	// away is the set with its replica's pod missing.
	away, local := fx.StatefulSet(fx.Pod("kv").Apply(cpu("3")), 1), fx.Disk("data-kv-0").WithTerms(fx.In(fx.HostKey, "a1"))
	pendingFor := func(age time.Duration) fx.Fixture {
		return away.Replica(0).With(func(pod *v1.Pod) { pod.CreationTimestamp.Time = time.Now().Add(-age) })
	}
	backup := func() *fx.PodBuilder { return fx.Pod("backup", "data-kv-0") }
	zero, both := []*fx.PodBuilder{left(0, "a1")}, []*fx.PodBuilder{left(0, "a1"), left(1, "a2")}
	testPlacements(t, fx.Objects{small("a1", "a"), kvWith("a")}, map[string]placementCase{
		"for a deleted replica":              {pod: batch(), deleted: zero, ago: 299 * time.Second, want: ""},
		"and its next pod":                   {pod: batch(), objects: fx.Objects{kv(0).Apply(cpu("3"))}, deleted: zero, want: ""},
		"which takes it":                     {pod: kv(0).Apply(cpu("3")), deleted: zero, want: "a1"},
		"even if it has fewer claims":        {pod: kv(0).Apply(cpu("3")), objects: fx.Objects{fx.Disk("old", "a")}, deleted: []*fx.PodBuilder{left(0, "a1").WithClaims("old")}, want: "a1"},
		"while a backup has its disk":        {pod: batch(), objects: fx.Objects{backup().OnNode("a1")}, deleted: zero, want: ""},
		"and against a backup":               {pod: backup().Apply(cpu("3")), deleted: zero, want: ""},
		"after a restart, by its local disk": {pod: batch(), objects: fx.Objects{away, local}, restarted: true, want: ""},
		"or by its attachment":               {pod: batch(), objects: fx.Objects{pendingFor(time.Minute), fx.Attachment("data-kv-0", "a1")}, restarted: true, want: ""},
		"unless it has long been pending":    {pod: batch(), objects: fx.Objects{pendingFor(5 * time.Minute), local}, restarted: true, want: "a1"},
		"for five minutes":                   {pod: batch(), deleted: zero, ago: 5 * time.Minute, want: "a1"},
		"until a scale-down":                 {pod: batch(), objects: kvWith(""), deleted: zero, want: "a1"},
		"not against a higher priority":      {pod: batch().WithPriorityValue(1), deleted: zero, want: "a1"},
		"nor a pod that fits beside it":      {pod: batch().Apply(cpu("1")), deleted: zero, want: "a1"},
		"unless that one repels it":          {pod: batch().Apply(cpu("1")).WithAntiAffinity("kv", fx.HostKey), deleted: zero, want: ""},
		"or takes its slot":                  {pod: fx.Pod("p", "other"), objects: fx.Objects{small("a1", "a").WithSlots(1), fx.Disk("other", "a")}, deleted: zero, want: ""},
		"not if it can go elsewhere":         {pod: batch(), objects: fx.Objects{small("a2", "a")}, deleted: zero, want: "a1 a2"},
		"which another zone is not":          {pod: batch(), objects: fx.Objects{small("b1", "b")}, deleted: zero, want: "b1"},
		"nor another replica's room":         {pod: batch(), objects: fx.Objects{small("a2", "a"), kvWith("aa")}, deleted: both, want: ""},
		"so each goes to its own node":       {pod: kv(1).Apply(cpu("3")), objects: fx.Objects{small("a2", "a"), kvWith("aa")}, deleted: both, want: "a2"},
		"not if the room is gone anyway":     {pod: batch().Apply(cpu("2")), objects: fx.Objects{fx.Pod("p").Apply(cpu("2")).OnNode("a1")}, deleted: zero, want: "a1"},
		"of two that share it, one wins":     {pod: kv(0).Apply(cpu("3")), objects: kvWith("aa"), deleted: []*fx.PodBuilder{left(0, "a1"), left(1, "a1")}, want: "a1"},
	})
}
