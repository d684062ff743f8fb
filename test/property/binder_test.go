package property

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"
	"pgregory.net/rapid"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
	"zonewise.dev/zonewise/test/fixture/stage"
)

// recorder notes what a binder found on each node. The plugin keeps that to itself.
type recorder struct {
	volumebinding.SchedulerVolumeBinder
	found   map[string]*volumebinding.PodVolumes
	reasons map[string]volumebinding.ConflictReasons
}

func (r *recorder) FindPodVolumes(logger klog.Logger, pod *v1.Pod, claims *volumebinding.PodVolumeClaims, node *v1.Node) (*volumebinding.PodVolumes, volumebinding.ConflictReasons, error) {
	found, reasons, err := r.SchedulerVolumeBinder.FindPodVolumes(logger, pod, claims, node)
	r.found[node.Name], r.reasons[node.Name] = found, reasons
	return found, reasons, err
}

func record(profile *stage.Profile) *recorder {
	plugin := profile.Plugins[names.VolumeBinding].(*volumebinding.VolumeBinding)
	r := &recorder{plugin.Binder, map[string]*volumebinding.PodVolumes{}, map[string]volumebinding.ConflictReasons{}}
	plugin.Binder = r
	return r
}

// bindings says which claims get which PVs, and which are provisioned.
func bindings(found *volumebinding.PodVolumes) []string {
	var all []string
	for _, binding := range found.StaticBindings {
		// BindingInfo exports neither name.
		name := func(field string) string {
			return reflect.ValueOf(binding).Elem().FieldByName(field).Elem().FieldByName("Name").String()
		}
		all = append(all, name("pvc")+" gets "+name("pv"))
	}
	for _, provision := range found.DynamicProvisions {
		all = append(all, fmt.Sprintf("%s is provisioned, from a pool: %t", provision.PVC.Name, provision.NodeCapacity != nil))
	}
	return all
}

func drawCapacity(t *rapid.T, name string) *fx.PoolBuilder {
	key := pick(t, "pool key", fx.HostKey, rack, fx.ZoneKey)
	values := drawValues(t, key)
	pool := fx.Pool(key, values[0], pick(t, "free", "100Gi", "10Gi", "1Gi"))
	pool.Name, pool.StorageClassName = name, pick(t, "class", fx.DefaultClass, fx.DefaultClass, fx.DefaultClass, "static")
	switch pick(t, "shape", "one label", "one label", "two labels", "in", "not in", "everywhere", "nowhere", "largest", "no figure", "empty value") {
	case "two labels":
		pool.NodeTopology.MatchLabels[ebs] = pick(t, "zone", zoneNames...)
	case "in":
		pool.NodeTopology = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: metav1.LabelSelectorOpIn, Values: values}}}
	case "not in":
		pool.NodeTopology = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: metav1.LabelSelectorOpNotIn, Values: values}}}
	case "everywhere":
		pool.NodeTopology = &metav1.LabelSelector{}
	case "nowhere":
		pool.NodeTopology = nil
	case "no figure":
		pool.Capacity = nil
	case "empty value":
		pool.NodeTopology.MatchLabels = fx.Labels{azure: ""}
	case "largest":
		pool.MaximumVolumeSize = new(resource.MustParse(pick(t, "largest", "5Gi", "50Gi")))
	}
	return pool
}

// binders is stock's binder and ours, given the same history.
type binders struct {
	stage     *stage.Stage
	profiles  [2]*stage.Profile
	recorders [2]*recorder
	reserved  []reservation
	pods      int
	// compared is set once both have accepted a node, so that their bindings were compared.
	compared bool
	// choseVolume is set once those bindings had a PV that existed.
	choseVolume bool
}

// reservation is a pod whose volumes are assumed.
type reservation struct {
	undo func()
	// bindings are what its claims got, in the words of that function.
	bindings []string
}

// isAmbiguous reports whether two PVs may point at the claim, in the API or by assumption. Stock then goes by the order of a map.
func (b *binders) isAmbiguous(claim string) bool {
	pointing := sets.New(nodeNames(b.stage.View.VolumesPromisedTo(fx.DefaultNamespace, claim))...)
	for _, r := range b.reserved {
		for _, binding := range r.bindings {
			if pv, isStatic := strings.CutPrefix(binding, claim+" gets "); isStatic {
				pointing.Insert(pv)
			}
		}
	}
	return len(pointing) > 1
}

var claimNames = []string{"c0", "c1", "c2"}

func (b *binders) drawObject(t *rapid.T) fx.Fixture {
	switch i := upTo(t, "number", 0, 2); pick(t, "kind", "claim", "claim", "offer", "offer", "pool", "pool", "class", "driver", "node") {
	case "claim":
		return drawStorage(t, claimNames[i])
	case "offer":
		// No two are of one size: stock breaks such a tie by the order of a map.
		return drawOffer(t, fmt.Sprint("offer", i), fmt.Sprint(11+i, "Gi"))
	case "pool":
		return drawCapacity(t, fmt.Sprint("pool", i))
	case "class":
		return drawClass(t, classNames[i%2], volumeKeys...)
	case "driver":
		return fx.Driver(fx.EBS).WithPools(i > 0)
	default:
		return fx.All(drawNode(t, fmt.Sprint("n", i)), drawCSINode(t, fmt.Sprint("n", i)))
	}
}

func (b *binders) schedule(t *rapid.T) {
	claims := where(some(t, "claims", claimNames...), func(claim string) bool { return !b.isAmbiguous(claim) })
	if len(claims) == 0 {
		return
	}
	if oneIn(t, 8, "a claim twice") {
		claims = append(claims, claims[0])
	}
	b.pods++
	pod := fx.Pod(fmt.Sprint("p", b.pods), claims...).Stored()
	cycles := [2]*stage.Cycle{b.profiles[0].Start(pod), b.profiles[1].Start(pod)}
	var feasible []string
	for _, node := range b.stage.Nodes() {
		name := node.Node().Name
		want, got := cycles[0].Filter(node), cycles[1].Filter(node)
		if want.Code() != got.Code() || want.Message() != got.Message() {
			t.Fatalf("node %s: stock says %v, we say %v", name, want, got)
		}
		if !want.IsSuccess() {
			continue
		}
		feasible, b.compared = append(feasible, name), true
		b.choseVolume = b.choseVolume || len(b.recorders[0].found[name].StaticBindings) > 0
		if diff := cmp.Diff(bindings(b.recorders[0].found[name]), bindings(b.recorders[1].found[name])); diff != "" {
			t.Fatalf("bindings on node %s (-stock +ours):\n%s", name, diff)
		}
	}
	if len(feasible) == 0 || !oneIn(t, 2, "reserve") {
		return
	}
	node := pick(t, "chosen", feasible...)
	for _, cycle := range cycles {
		must(t, cycle.RunReservePluginsReserve(t.Context(), cycle.State, pod, node).AsError())
	}
	b.reserved = append(b.reserved, reservation{bindings: bindings(b.recorders[0].found[node]), undo: func() {
		for _, cycle := range cycles {
			cycle.RunReservePluginsUnreserve(t.Context(), cycle.State, pod, node)
		}
	}})
}

func newBinders(t *rapid.T, objects ...fx.Fixture) *binders {
	b := &binders{stage: stage.New(bundle(drawNodes(t)), drawClass(t, fx.DefaultClass, volumeKeys...), drawClass(t, "static", volumeKeys...), fx.All(objects...))}
	b.profiles = [2]*stage.Profile{b.stage.Profile(names.VolumeBinding), b.stage.Profile(names.VolumeBinding).WithOurBinder()}
	b.recorders = [2]*recorder{record(b.profiles[0]), record(b.profiles[1])}
	return b
}

// play changes the cluster several times, and schedules a pod after each change.
func (b *binders) play(t *rapid.T, drawObject func(*rapid.T) fx.Fixture) {
	for range upTo(t, "steps", 4, 20) {
		switch pick(t, "step", "put", "put", "put", "put", "remove", "unreserve") {
		case "put":
			b.stage.Put(drawObject(t))
		case "remove":
			b.stage.Remove(drawObject(t))
		case "unreserve":
			if len(b.reserved) > 0 {
				i := upTo(t, "which", 0, len(b.reserved)-1)
				b.reserved[i].undo()
				b.reserved = slices.Delete(b.reserved, i, i+1)
			}
		}
		b.schedule(t)
	}
}

func TestBinderAnswersAsStock(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		b := newBinders(t, drawStorage(t, "c0"), drawStorage(t, "c1"), drawStorage(t, "c2"))
		b.play(t, b.drawObject)
		return b.compared
	})
}

func TestBinderFiltersNodesInParallel(t *testing.T) {
	objects := fx.Objects{
		fx.Class(fx.DefaultClass), fx.Driver(fx.EBS).WithPools(true), fx.Claim("pooled"),
		fx.Class("static").WithDriver(volume.NotSupportedProvisioner), fx.Claim("local").WithClass("static"),
	}
	// Every second node has room in its pool, and every third has a free PV.
	fits := map[string]bool{}
	for i := range 120 {
		name := fmt.Sprint("n", i)
		pool := fx.Pool(fx.HostKey, name, []string{"1Ti", "1Gi"}[i%2])
		if objects = append(objects, fx.BareNode(name, "a"), pool); i%3 == 0 {
			objects = append(objects, fx.Disk(name).WithClass("static").WithTerms(fx.In(fx.HostKey, name)).AvailableVolume())
		}
		fits[name] = i%6 == 0
	}
	s := stage.New(objects...)
	cycle := s.Profile(names.VolumeBinding).WithOurBinder().Start(fx.Pod("new", "pooled", "local").Stored())
	var filters sync.WaitGroup
	for _, node := range s.Nodes() {
		filters.Go(func() {
			if name, status := node.Node().Name, cycle.Filter(node); status.IsSuccess() != fits[name] {
				t.Errorf("node %s: got %v, want it to fit: %t", name, status, fits[name])
			}
		})
	}
	filters.Wait()
}

// The plugin hands the binder a copy of the claims that it got from it, which must not defeat the memo.
func TestBinderAsksOncePerTopology(t *testing.T) {
	s := stage.New(fx.Disk("data", "b"), fx.BareNode("a1", "a"), fx.BareNode("a2", "a"), fx.BareNode("b1", "b"))
	profile := s.Profile(names.VolumeBinding).WithOurBinder()
	r := record(profile)
	if got := stage.Names(profile.Start(fx.Pod("new", "data").Stored()).Feasible()); got != "b1" {
		t.Fatalf("feasible nodes are %q, want b1", got)
	}
	if &r.reasons["a1"][0] != &r.reasons["a2"][0] {
		t.Error("two nodes of one zone were worked out apart")
	}
}

func BenchmarkBinder(b *testing.B) {
	objects := fx.Objects{fx.Class(fx.DefaultClass), fx.Class("pooled").WithDriver("lvm.example.com"), fx.Driver("lvm.example.com").WithPools(true),
		fx.Claim("new"), fx.Claim("pooled").WithClass("pooled"), fx.Disk("bound", "a"),
		fx.Class("static").WithDriver(volume.NotSupportedProvisioner), fx.Claim("local").WithClass("static"),
		fx.Times(5000, "disk", func(name string) fx.Fixture { return fx.Disk(name, "a") }),
	}
	for i := range 500 {
		node := fx.BareNode(fmt.Sprint("n", i), zoneNames[i%3])
		pool := fx.Pool(fx.HostKey, node.Name, "1Ti")
		pool.StorageClassName = "pooled"
		objects = append(objects, node, pool, fx.Times(4, node.Name+"-free", func(name string) fx.Fixture {
			return fx.Disk(name).WithClass("static").WithTerms(fx.In(fx.HostKey, node.Name)).AvailableVolume()
		}))
	}
	s := stage.New(objects...)
	nodes := s.Nodes()
	for _, claim := range []string{"bound", "new", "pooled", "local"} {
		for _, binder := range []string{"stock", "ours"} {
			b.Run(claim+"/"+binder, func(b *testing.B) {
				profile, pod := s.Profile(names.VolumeBinding), fx.Pod("new", claim).Stored()
				if binder == "ours" {
					profile.WithOurBinder()
				}
				for b.Loop() {
					cycle := profile.Start(pod)
					for _, node := range nodes {
						cycle.Filter(node)
					}
				}
			})
		}
	}
}
