package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/scaleup/plan"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/simulator"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

type (
	size   = map[v1.ResourceName]string
	states = map[string]*plan.GroupState
)

var (
	abc   = []string{"a", "b", "c"}
	sized = func(g *fx.GroupBuilder) {
		g.WithResources(size{"cpu": "8", "memory": "32Gi", "attachable-volumes-ebs": "25"})
	}
	db     = fx.Labels{"pool": "db"}
	full   = func(n *fx.NodeBuilder) { n.WithResource(v1.ResourceCPU, "0") }
	caps   = plan.Caps{Requests: 100, RequestsPerNamespace: 25}
	kinds  = map[plan.Kind]string{plan.Left: "left", plan.Fits: "fit", plan.Follows: "follow", plan.Booting: "booting", plan.Ordered: "ordered", plan.NotOrdered: "not ordered"}
	sixCPU = func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "6") }
)

// inputOf is freshInputOf with pods that Cluster Autoscaler has declined, so that zonewise steps in for them all.
func inputOf(view *cluster.View, caps plan.Caps, known states) plan.Input {
	in := freshInputOf(view, caps, known)
	for _, pod := range in.Pods {
		pod.Declined = true
	}
	return in
}

// freshInputOf takes the view's unbound pods as waiting, in the order of their names.
func freshInputOf(view *cluster.View, caps plan.Caps, known states) plan.Input {
	state := shared.New()
	state.Attach(view)
	in := plan.Input{Model: simulator.NewCluster(view, state.Groups, state.Pools).Model(fx.Now), Caps: caps, Groups: known}
	for _, pod := range slices.SortedFunc(slices.Values(view.UnboundPods()), func(a, b *v1.Pod) int { return strings.Compare(a.Name, b.Name) }) {
		in.Pods = append(in.Pods, plan.NewPod(in.Model, pod, simulator.FullProfile()))
	}
	return in
}

// ordersOf lists each order as group/zone, with its number of pods and the request that it continues.
func ordersOf(p *plan.Plan) string {
	var all []string
	for _, o := range p.Orders {
		all = append(all, strings.TrimSpace(fmt.Sprintf("%s/%s:%d %s", o.Group.Name, o.Zone, len(o.Pods), o.ID)))
	}
	return strings.Join(slices.Sorted(slices.Values(all)), ", ")
}

// waking bundles pods whose disks are in one zone.
func waking(n int, zone string, edits ...fx.PodEdit) fx.Fixture {
	return fx.Times(n, "in-"+zone, func(name string) fx.Fixture {
		pod := fx.Pod(name).Apply(edits...).WithClaims(name)
		return fx.All(pod, fx.Disk(name, zone).InNamespace(pod.Namespace))
	})
}

// replicas bundles a new StatefulSet with its pods.
func replicas(n int) fx.Fixture {
	objects := fx.Objects{fx.StatefulSet(fx.Pod("kv"), int32(n))}
	for i := range n {
		objects = append(objects, fx.SpreadReplica("kv", i), fx.Claim(fmt.Sprint("data-kv-", i)))
	}
	return fx.All(objects...)
}

func by(method v1alpha1.Method) fx.GroupEdit {
	return func(g *fx.GroupBuilder) { g.Spec.ScaleUp.Method = method }
}

func atMost(nodes int32) fx.GroupEdit {
	return func(g *fx.GroupBuilder) { g.Spec.MaxNodes = &nodes }
}

func perHour(nodes int32) fx.GroupEdit {
	return func(g *fx.GroupBuilder) { g.Spec.ScaleUp.MaxNodesPerHour = &nodes }
}

func asked(state v1alpha1.RequestState, zones ...string) states {
	g := &plan.GroupState{}
	for i, zone := range zones {
		g.Requests = append(g.Requests, v1alpha1.Request{ID: fmt.Sprint("r", i), Zone: zone, State: state, Namespace: fx.DefaultNamespace})
	}
	return states{"g": g}
}

type planCase struct {
	objects fx.Objects
	states  states
	caps    *plan.Caps
	// fresh is set if no autoscaler has seen the pods yet.
	fresh bool
	// want is as ordersOf gives it. wantRest counts the other pods by their outcome.
	want, wantRest, wantWhy string
}

func (tc planCase) run(t *testing.T) {
	if tc.caps == nil {
		tc.caps = &caps
	}
	input := inputOf
	if tc.fresh {
		input = freshInputOf
	}
	in := input(fx.View(fx.Class(fx.DefaultClass), fx.All(tc.objects...)).View, *tc.caps, tc.states)
	p := plan.Make(in)
	counts, why := map[string]int{}, ""
	for _, pod := range in.Pods {
		outcome := p.Outcomes[pod.UID]
		if why = max(why, outcome.Why); outcome.Kind != plan.Ordered {
			counts[kinds[outcome.Kind]]++
		} else if !outcome.Covered && outcome.Why == "" {
			t.Errorf("pod %s has a node on order, but is not hidden from autoscalers", pod.Name)
		}
	}
	var rest []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		rest = append(rest, fmt.Sprint(counts[kind], " ", kind))
	}
	if diff := cmp.Diff([]string{tc.want, tc.wantRest}, []string{ordersOf(p), strings.Join(rest, ", ")}); diff != "" {
		t.Errorf("orders and other pods (-want +got):\n%s", diff)
	}
	fx.Says(t, "the explanation", why, tc.wantWhy)
}

func TestWhatIsOrdered(t *testing.T) {
	group := fx.Group("g", abc...).Apply(sized)
	atByteCap := fx.All(fx.BareNode("n", "a"), fx.Limit("bytes").WithMaxBytes("15Gi"), fx.Disk("old"), fx.Pod("old", "old").OnNode("n"))
	shy := func(name string) fx.Fixture {
		return fx.Pod(name).WithLabels(fx.App("kv")).WithAntiAffinity("kv", fx.ZoneKey)
	}
	booting := func(age time.Duration, ready v1.ConditionStatus) fx.Fixture {
		return fx.BareNode("new", "c").Aged(age).WithReady(ready).WithTaint(v1.TaintNodeNotReady, "")
	}
	newClaim := func(edits ...fx.PodEdit) fx.Fixture {
		return fx.All(fx.Claim("data"), fx.Pod("new").Apply(edits...).WithClaims("data"))
	}
	for name, tc := range map[string]planCase{
		"a disk in an empty zone":  {objects: fx.Objects{group, waking(1, "c")}, want: "g/c:1"},
		"a disk's zone is full":    {objects: fx.Objects{group, fx.BareNode("a1", "a").Apply(full), fx.BareNode("a2", "a").Apply(full), fx.BareNode("b1", "b"), waking(1, "a")}, want: "g/a:1"},
		"a disk's zone has room":   {objects: fx.Objects{group, fx.BareNode("n", "a"), waking(2, "a", sixCPU)}, want: "g/a:1", wantRest: "1 fit"},
		"a pod that needs no zone": {objects: fx.Objects{group, fx.Pod("plain"), newClaim()}, wantRest: "2 left"},
		"its zone has only another group's tainted nodes": {
			objects: fx.Objects{
				fx.Group("build", abc...).WithLabels(fx.Labels{"pool": "build"}).WithTaint("build", ""), fx.Group("db", abc...).WithLabels(db),
				fx.BareNode("n", "b").WithLabels(fx.Labels{"pool": "build"}).WithTaint("build", ""), fx.Class(fx.DefaultClass).Allowing(fx.ZoneKey, "a", "b"), waking(1, "b"),
			},
			want: "db/b:1",
		},
		"a plain group before a special one": {objects: fx.Objects{fx.Group("a-gpu", abc...).WithTaint("gpu", ""), group, waking(1, "a", func(p *fx.PodBuilder) { p.Tolerating("gpu") })}, want: "g/a:1"},
		"three single-zone groups at zero": {
			objects: fx.Objects{fx.Group("ga", abc[:1]...), fx.Group("gb", abc[1:2]...), fx.Group("gc", abc[2:]...), replicas(3)}, want: "ga/a:1, gb/b:1, gc/c:1",
		},
		"nine replicas in one round": {objects: fx.Objects{group, replicas(9)}, want: "g/a:3, g/b:3, g/c:3"},
		"anti-affinity on zones":     {objects: fx.Objects{group, fx.Times(4, "kv", shy)}, want: "g/a:1, g/b:1, g/c:1", wantRest: "1 not ordered", wantWhy: "other waiting pods"},
		"anti-affinity on hosts":     {objects: fx.Objects{group, waking(2, "a", func(p *fx.PodBuilder) { p.WithLabels(fx.App("kv")).WithAntiAffinity("kv", fx.HostKey) })}, want: "g/a:1, g/a:1"},
		"at the byte cap":            {objects: fx.Objects{fx.Group("g", abc[:1]...), atByteCap, newClaim()}, want: "g/a:1"},
		"bytes decide the packing":   {objects: fx.Objects{group, atByteCap, waking(2, "b")}, want: "g/b:1, g/b:1"},
		"forty pods and 25 slots":    {objects: fx.Objects{group, waking(40, "c")}, want: "g/c:15, g/c:25"},
		"slots from a live member":   {objects: fx.Objects{fx.Group("g", abc...), fx.BareNode("n", "a"), fx.Slots("n", 25), waking(40, "c")}, want: "g/c:15, g/c:25"},
		"a live member's daemons": {
			objects: fx.Objects{group, fx.BareNode("n", "a"), fx.Pod("agent").OnNode("n").ControlledBy("DaemonSet", "agent").WithRequest(v1.ResourceCPU, "1"), waking(2, "c", func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "4") })},
			want:    "g/c:1, g/c:1",
		},
		"no size is known":                {objects: fx.Objects{fx.Group("g", abc...), waking(40, "c", sixCPU), waking(1, "b")}, want: "g/b:1, g/c:40"},
		"a booting node answers":          {objects: fx.Objects{group, booting(time.Minute, v1.ConditionFalse), waking(2, "c", sixCPU)}, want: "g/c:1", wantRest: "1 booting"},
		"one past its timeout does not":   {objects: fx.Objects{group, booting(time.Hour, v1.ConditionFalse), waking(1, "c")}, want: "g/c:1"},
		"nor one that is unreachable":     {objects: fx.Objects{group, booting(time.Minute, v1.ConditionUnknown), waking(1, "c")}, want: "g/c:1"},
		"a new node waits for its driver": {objects: fx.Objects{group, fx.Driver(fx.EBS), fx.BareNode("new", "c").Aged(time.Minute), waking(1, "c")}, wantRest: "1 booting"},
		"only a zone whose pool has room": {
			objects: fx.Objects{fx.Group("g", abc[:2]...), fx.Driver(fx.EBS).WithPools(true), fx.Pool(fx.ZoneKey, "a", "1Gi"), fx.Pool(fx.ZoneKey, "b", "1Ti"), newClaim()}, want: "g/b:1",
		},
		"no more nodes than a zone's pool can serve": {
			objects: fx.Objects{fx.Group("g", abc[:1]...), fx.Driver(fx.EBS).WithPools(true), fx.Pool(fx.ZoneKey, "a", "15Gi"), fx.Times(3, "p", func(name string) fx.Fixture {
				return fx.All(fx.Claim(name), fx.Pod(name, name).WithNodeSelector(fx.Labels{fx.ZoneKey: "a"}))
			})},
			want: "g/a:1", wantRest: "2 not ordered", wantWhy: "other waiting pods",
		},
		"the group whose nodes its pod affinity allows": {
			objects: fx.Objects{
				fx.Group("a-web", abc...).WithLabels(fx.Labels{"pool": "web"}), fx.Group("db", abc...).WithLabels(db),
				fx.BareNode("n", "b").WithLabels(db), fx.Pod("peer").WithLabels(fx.App("kv")).OnNode("n"), waking(1, "a", func(p *fx.PodBuilder) { p.WithAffinityTerms(fx.Near("kv", "pool")) }),
			},
			want: "db/a:1",
		},
		"Karpenter does not see bytes":  {objects: fx.Objects{fx.Group("g", abc...).WithMethod(v1alpha1.MethodKarpenter), atByteCap, waking(1, "a")}, want: "g/a:1"},
		"no node would help, in a zone": {objects: fx.Objects{group, waking(1, "a", func(p *fx.PodBuilder) { p.WithNodeSelector(fx.Labels{fx.ZoneKey: "b"}) })}, wantRest: "1 left"},
	} {
		t.Run(name, tc.run)
	}
}

func TestRequestsAreReconciled(t *testing.T) {
	group := fx.Group("g", abc...).Apply(sized)
	failed := fx.Group("g", abc...).Apply(sized).WithFailure("c", "1m")
	either := fx.All(fx.Pod("new", "data"), fx.Disk("data", "b", "c"))
	for name, tc := range map[string]planCase{
		"a request is continued":         {objects: fx.Objects{group, waking(1, "c")}, states: asked(v1alpha1.RequestOpen, "c"), want: "g/c:1 r0"},
		"also where another would do":    {objects: fx.Objects{group, either}, states: asked(v1alpha1.RequestOpen, "c"), want: "g/c:1 r0"},
		"one too many is dropped":        {objects: fx.Objects{group, waking(1, "c")}, states: asked(v1alpha1.RequestOpen, "a", "c", "c"), want: "g/c:1 r1"},
		"a delivered one is not":         {objects: fx.Objects{group, waking(1, "c")}, states: asked(v1alpha1.RequestDelivered, "c"), want: "g/c:1"},
		"it leaves an Unavailable zone":  {objects: fx.Objects{failed, either}, states: asked(v1alpha1.RequestOpen, "c"), want: "g/b:1"},
		"it leaves an Unavailable group": {objects: fx.Objects{failed, fx.Group("h", abc...), waking(1, "c")}, states: asked(v1alpha1.RequestOpen, "c"), want: "h/c:1"},
		"it ends if none would serve":    {objects: fx.Objects{failed, waking(1, "c")}, states: asked(v1alpha1.RequestOpen, "c"), wantRest: "1 not ordered", wantWhy: "zone c is Unavailable: no capacity"},
		"the others get a fair share":    {objects: fx.Objects{failed, replicas(9)}, want: "g/a:3, g/b:3", wantRest: "3 not ordered", wantWhy: "zone c is Unavailable"},
		"another pod took the new node": {
			objects: fx.Objects{group, fx.BareNode("n", "c"), fx.Pod("thief").OnNode("n").Apply(sixCPU), waking(1, "c", sixCPU)}, states: asked(v1alpha1.RequestDelivered, "c"), want: "g/c:1",
		},
	} {
		t.Run(name, tc.run)
	}
}

func TestGuards(t *testing.T) {
	group := func(edits ...fx.GroupEdit) *fx.GroupBuilder {
		return fx.Group("g", abc...).Apply(sized).Apply(edits...)
	}
	one, three := waking(1, "c"), waking(3, "c", sixCPU)
	lowly := func(pod *fx.PodBuilder) { pod.WithPriorityValue(-11) }
	onlyGold := func(g *fx.GroupBuilder) { g.Spec.ScaleUp.NamespaceSelector = fx.Selector(fx.Labels{"tier": "gold"}) }
	const none = "1 not ordered"
	for name, tc := range map[string]planCase{
		"maxNodes":             {objects: fx.Objects{group(atMost(3)), fx.BareNode("n", "a"), three}, want: "g/c:1, g/c:1", wantRest: none, wantWhy: "is at its maxNodes of 3"},
		"maxNodesPerHour":      {objects: fx.Objects{group(perHour(3)), three}, states: asked(v1alpha1.RequestWithdrawn, "a"), want: "g/c:1, g/c:1", wantRest: none, wantWhy: "maxNodesPerHour of 3"},
		"the cluster's cap":    {objects: fx.Objects{group(), three}, caps: &plan.Caps{Requests: 2, RequestsPerNamespace: 9}, want: "g/c:1, g/c:1", wantRest: none, wantWhy: "the cluster has its cap of 2"},
		"a namespace's cap":    {objects: fx.Objects{group(), three}, caps: &plan.Caps{Requests: 9, RequestsPerNamespace: 2}, want: "g/c:1, g/c:1", wantRest: none, wantWhy: "this namespace has its cap of 2"},
		"a disabled zone":      {objects: fx.Objects{group().WithDisabledZones("c"), one}, states: asked(v1alpha1.RequestOpen, "c"), wantRest: none, wantWhy: "zone c is in the disabledZones"},
		"the method None":      {objects: fx.Objects{group(by(v1alpha1.MethodNone)), one}, wantRest: none, wantWhy: "has the method None"},
		"the priority cutoff":  {objects: fx.Objects{group(), waking(1, "c", lowly)}, wantRest: none, wantWhy: "its priority is below the autoscaler's cutoff of -10"},
		"namespaceSelector":    {objects: fx.Objects{group(onlyGold), one}, wantRest: none, wantWhy: "does not select this namespace"},
		"a selected namespace": {objects: fx.Objects{group(onlyGold), fx.Namespace(fx.DefaultNamespace, fx.Labels{"tier": "gold"}), one}, want: "g/c:1"},
		"no eligible group":    {objects: fx.Objects{group().WithTaint("gpu", ""), one}, wantRest: none, wantWhy: "no NodeGroup is eligible (g: the pod does not tolerate its taint"},
		"no group in the zone": {objects: fx.Objects{group(), waking(1, "d")}, wantRest: none, wantWhy: "g: it has no zone that the pod can use"},
		"a namespace at its cap takes no other's request": {
			objects: fx.Objects{group(), three}, caps: &plan.Caps{Requests: 9, RequestsPerNamespace: 1},
			states: states{"g": {Requests: []v1alpha1.Request{
				{ID: "theirs", Zone: "c", State: v1alpha1.RequestOpen, Namespace: "other"}, {ID: "own", Zone: "c", State: v1alpha1.RequestOpen, Namespace: fx.DefaultNamespace},
			}}},
			want: "g/c:1 own", wantRest: "2 not ordered", wantWhy: "this namespace has its cap of 1",
		},
		"a thousand pods starve no other namespace": {
			objects: fx.Objects{group(), waking(1000, "a", sixCPU), waking(1, "c", func(p *fx.PodBuilder) { p.InNamespace("other") })}, caps: &plan.Caps{Requests: 3, RequestsPerNamespace: 3},
			want: "g/a:1, g/a:1, g/c:1", wantRest: "998 not ordered", wantWhy: "cap of 3",
		},
	} {
		t.Run(name, tc.run)
	}
}

func TestAnOrderCarriesVolumeCosts(t *testing.T) {
	noMemory := func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceMemory, "0") }
	class := fx.Class(fx.DefaultClass).WithNodeResources("[{name: memory, quantity: 1Gi}, {name: memory, quantity: 4Gi, per: node}]")
	p := plan.Make(inputOf(fx.View(class, fx.Group("g", abc...).Apply(sized), waking(3, "a", noMemory)).View, caps, nil))
	if got := p.Orders[0].Resources; len(p.Orders) != 1 || got[v1.ResourceCPU] != 300 || got[v1.ResourceMemory] != 7<<30 {
		t.Errorf("orders are %s, the first for %v; want one for 300m and 7Gi", ordersOf(p), got)
	}
}

func TestWhatAnUnsizedOrderCarries(t *testing.T) {
	const gpu = "example.com/gpu"
	inA := func(name, cpu, memory string) *fx.PodBuilder {
		return fx.Pod(name).WithNodeSelector(fx.Labels{fx.ZoneKey: "a"}).WithRequest(v1.ResourceCPU, cpu).WithRequest(v1.ResourceMemory, memory)
	}
	// Each case has a pod of 1 CPU and 1Gi, and this one.
	for name, tc := range map[string]struct {
		other *fx.PodBuilder
		want  resources.Amounts
	}{
		"a smaller pod":                      {inA("other", "500m", "2Gi"), resources.Amounts{"cpu": 500, "memory": 2 << 30}},
		"not a small pod with a device":      {inA("other", "1m", "0").WithRequest(gpu, "1"), resources.Amounts{"cpu": 1000, "memory": 1 << 30}},
		"no more than another namespace has": {inA("other", "1m", "100Ti").InNamespace("other"), resources.Amounts{"cpu": 1, "memory": 1 << 30}},
	} {
		t.Run(name, func(t *testing.T) {
			view := fx.View(fx.Group("g", abc...), inA("plain", "1", "1Gi"), tc.other)
			p := plan.Make(inputOf(view.View, caps, nil))
			if got := p.Orders[0].Resources; ordersOf(p) != "g/a:2" || !got.Covers(tc.want) || !tc.want.Covers(got) {
				t.Errorf("orders are %s, the first for %v; want one for %v", ordersOf(p), got, tc.want)
			}
		})
	}
}

func TestNamespacesShareAnUnsizedOrder(t *testing.T) {
	// Karpenter does not see a volume's cost.
	pods := fx.All(fx.Class(fx.DefaultClass).WithNodeResources("[{name: memory, quantity: 1Gi}]"), waking(2, "a"), fx.Pod("theirs", "data").InNamespace("other"),
		fx.Disk("data", "a").InNamespace("other"))
	for _, method := range []v1alpha1.Method{v1alpha1.MethodPinned, v1alpha1.MethodKarpenter} {
		t.Run(string(method), planCase{objects: fx.Objects{fx.Group("g", abc...).WithMethod(method), pods}, want: "g/a:3"}.run)
	}
}

// A status that an earlier release wrote counts refusals by these digests.
func TestANeedKeepsItsDigest(t *testing.T) {
	view := fx.View(fx.Class(fx.DefaultClass), waking(1, "a", sixCPU, func(p *fx.PodBuilder) { p.Tolerating("db").WithNodeSelector(db) }))
	if got, want := freshInputOf(view.View, caps, nil).Pods[0].Digest, v1alpha1.Need("f2a8dbf94adc1e1d"); got != want {
		t.Errorf("the digest is %q, want %q", got, want)
	}
}

func BenchmarkPlanFor5000WaitingPods(b *testing.B) {
	view := fx.View(fx.Class(fx.DefaultClass), fx.Group("g", abc...).Apply(sized), waking(5000, "c", func(p *fx.PodBuilder) { p.WithSpread(fx.HardSpread("kv")) }))
	for i := range 500 {
		view.Put(fx.BareNode(fmt.Sprint("n", i), abc[i%2]).Stored())
	}
	for b.Loop() {
		if p := plan.Make(inputOf(view.View, caps, nil)); len(p.Orders) == 0 {
			b.Fatal("nothing was ordered")
		}
	}
}

// BenchmarkPlanForABurst plans nodes for many StatefulSets. Ten times the replicas should take about ten times as long.
func BenchmarkPlanForABurst(b *testing.B) {
	for _, burst := range fx.Bursts {
		for _, replicas := range []int{500, 5000} {
			b.Run(fmt.Sprint(burst.Name, "/", replicas), func(b *testing.B) {
				view := fx.View(fx.Class(fx.DefaultClass), fx.Group("g", abc...).Apply(sized), burst.Of(replicas, abc...))
				for b.Loop() {
					if p := plan.Make(inputOf(view.View, caps, nil)); len(p.Orders) == 0 {
						b.Fatal("nothing was ordered")
					}
				}
			})
		}
	}
}
