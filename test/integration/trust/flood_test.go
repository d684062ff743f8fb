package trust_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

var full = flag.Bool("full", false, "run the flood at full size")

// A floodSize is a flood, and the caps that the scheduler must keep to under it.
type floodSize struct {
	pods, groups, volumes int
	memory                string
	// The caps on time. quick is for what a scheduling cycle decides, planned for what needs
	// a round of the controller, and drain for the flood's last pod to get its reason.
	quick, planned, drain time.Duration
}

var (
	smallFlood = floodSize{pods: 400, groups: 50, volumes: 200, memory: "400Mi", quick: 30 * time.Second, planned: time.Minute, drain: rig.Patience}
	fullFlood  = floodSize{pods: 10_000, groups: 1000, volumes: 500, memory: "1536Mi", quick: 10 * time.Second, planned: time.Minute, drain: 3 * time.Minute}
)

func TestFlood(t *testing.T) {
	size := map[bool]floodSize{false: smallFlood, true: fullFlood}[*full]
	c := cluster.Case(t)
	tenant := newTenant(c)
	c.Create(fx.Class(fx.DefaultClass), fx.Node("a1", "a"), fx.Limit("slots").WithMaxVolumes(25), largestGroup(0), largestLimit(0))
	inParallel(c, size.groups, func(i int) error { return cluster.Create(t.Context(), sizedGroup(fmt.Sprintf("group-%d", i))) })
	claims := make([]string, size.volumes)
	inParallel(c, size.volumes, func(i int) error {
		claims[i] = fmt.Sprintf("claim-%d", i)
		return cluster.Create(t.Context(), fx.Claim(claims[i]).InNamespace(tenantName))
	})
	scheduler := c.Run(installed)
	c.Create(fx.Pod("before"))
	c.Bound("before", "a1")

	timed := func(what string, limit time.Duration, do func()) {
		t.Helper()
		began := time.Now()
		do()
		if took := time.Since(began).Round(100 * time.Millisecond); took > limit {
			t.Errorf("%s took %s, and the cap is %s", what, took, limit)
		} else {
			t.Logf("%s: %s", what, took)
		}
	}
	bind := func(name string) {
		c.Create(fx.Disk(name, "a"), fx.Pod(name, name))
		c.Bound(name, "a1")
	}
	timed(fmt.Sprintf("refusing a pod with %d volumes", size.volumes), size.quick, func() {
		tenant.create(fx.Pod("hoarder", claims...))
		c.Must(rig.Within(t.Context(), size.quick, rig.PodIs(c, "tenant/hoarder", "refusal", true, func(p *v1.Pod) bool { return rig.Refusal(p) != nil })))
		c.Told("hoarder", string(v1alpha1.EventNoNodeWouldHelp), strconv.Itoa(size.volumes), "25")
	})
	timed(fmt.Sprintf("creating %d impossible pods", size.pods), size.drain, func() {
		inParallel(c, size.pods, func(i int) error { return tenant.api.Create(t.Context(), impossible(i).InNamespace(tenantName).Pod) })
	})
	timed("binding another tenant's pod behind them", size.quick, func() { bind("behind") })
	timed("ordering a node for another tenant", size.planned, func() {
		c.Create(wholeNode("needy", "b"))
		c.Reason("needy", v1alpha1.PodReasonWaitingForNode)
	})
	timed("telling the flood's last pods why they wait", size.drain, func() {
		for i := size.pods - kindsOfImpossible; i < size.pods; i++ {
			c.Must(rig.Within(t.Context(), size.drain, rig.PodIs(c, "tenant/"+impossible(i).Name, "refusal", true, func(p *v1.Pod) bool { return rig.Refusal(p) != nil })))
		}
	})
	timed("refusing to plan one more shape", size.planned, func() {
		tenant.create(impossible(size.pods))
		c.Told(impossible(size.pods).Name, string(v1alpha1.EventNodeNotOrdered), "256")
	})
	c.Stays(requests(c, map[string]int{tenantName: 25, metav1.NamespaceDefault: 1}))
	timed("binding another tenant's pod while they all wait", size.quick, func() { bind("after") })

	if peak, most := peakMemory(c, scheduler), resource.MustParse(size.memory); peak > most.Value() {
		t.Errorf("the scheduler's peak memory was %dMi, and the cap is %s", peak>>20, size.memory)
	} else {
		t.Logf("the scheduler's peak memory: %dMi", peak>>20)
	}
	// One request for each kind is much quicker than the reset's one for each object.
	scheduler.Kill()
	c.Kubectl("delete", "--raw", "/api/v1/namespaces/"+tenantName+"/pods")
}

const kindsOfImpossible = 5

// impossible builds pods that differ from each other, so that no answer for one serves the next.
func impossible(i int) *fx.PodBuilder {
	name := fmt.Sprintf("flood-%05d", i)
	memory := fmt.Sprintf("%dKi", 1+i)
	return [kindsOfImpossible]*fx.PodBuilder{
		inZone(name, "nowhere-"+strconv.Itoa(i)),
		inZone(name, "a").WithRequest(v1.ResourceCPU, strconv.Itoa(100+i)),
		fx.Pod(name, "missing-"+strconv.Itoa(i)),
		fx.Pod(name).WithSpread(fx.HardSpread(name)).WithNodeSelector(fx.Labels{"pool": name}),
		// Any group could serve this one, but no autoscaler runs.
		wholeNode(name, "c"),
	}[i%kindsOfImpossible].WithRequest(v1.ResourceMemory, memory)
}

func inParallel(c *rig.Case, n int, do func(int) error) {
	c.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	c.Must(group.Wait())
}

func peakMemory(c *rig.Case, p *rig.Process) int64 {
	c.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	c.Must(err)
	kibibytes, err := strconv.ParseInt(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1], 10, 64)
	c.Must(err)
	return kibibytes << 10
}

// words returns n distinct words of the given length.
func words[T ~string](n, length int) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = T(fmt.Sprintf("w%0*d", length-1, i))
	}
	return all
}

func longKeys(n int) []string {
	keys := words[string](n, 63)
	for i := range keys {
		keys[i] = strings.Repeat(strings.Repeat("p", 62)+".", 4) + "p/" + keys[i]
	}
	return keys
}

func largestSelector() *v1alpha1.Selector {
	selector := &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{}}
	for _, key := range longKeys(32) {
		values := words[v1alpha1.LabelValue](256, 63)
		selector.MatchLabels[key] = values[0]
		selector.MatchExpressions = append(selector.MatchExpressions, v1alpha1.Requirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: values})
	}
	return selector
}

// largestGroup has every list and map at its bound, and so many zones beyond.
func largestGroup(beyond int) *fx.GroupBuilder {
	return fx.Group("largest", words[string](32+beyond, 63)...).With(func(s *v1alpha1.NodeGroupSpec) {
		s.KeepZones, s.DisabledZones, s.StartupTaints = s.Zones[:32], s.Zones[:32], longKeys(32)
		s.Labels, s.Allocatable = map[string]v1alpha1.LabelValue{}, map[v1.ResourceName]v1alpha1.Quantity{}
		for i, key := range longKeys(64) {
			if s.Labels[key] = v1alpha1.LabelValue(s.Zones[0]); i < 32 {
				s.Taints = append(s.Taints, v1alpha1.Taint{Key: key, Value: s.Labels[key], Effect: v1.TaintEffectPreferNoSchedule})
				s.Allocatable[v1.ResourceName(key)] = v1alpha1.Quantity{Quantity: resource.MustParse("9e99")}
			}
		}
		s.ScaleUp.NamespaceSelector = largestSelector()
	})
}

// largestLimit is as largestGroup, with so many parameters beyond the bound.
func largestLimit(beyond int) *fx.LimitBuilder {
	return fx.Limit("largest").WithMaxVolumes(1<<31 - 1).WithMaxBytes("9e99").With(func(s *v1alpha1.VolumeLimitSpec) {
		s.NodeSelector, s.Parameters = largestSelector(), map[string]v1alpha1.ParameterValues{}
		for _, key := range longKeys(16 + beyond) {
			s.Parameters[key] = words[string](64, 256)
		}
	})
}

func TestObjectsPastTheBoundsAreRefused(t *testing.T) {
	for field, tc := range map[string]struct {
		object fx.Fixture
		want   string
	}{
		"spec.zones":      {largestGroup(1), "at most 32"},
		"spec.parameters": {largestLimit(1), "at most 16"},
	} {
		if err := cluster.Create(t.Context(), tc.object); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), field) || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("want a refusal that names %s and says %q, got %.300v", field, tc.want, err)
		}
	}
}
