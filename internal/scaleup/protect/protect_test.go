package protect

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/fit"
	fx "zonewise.dev/zonewise/internal/fixture"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/limits"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

func TestIsNeeded(t *testing.T) {
	zones := []string{"a", "b"}
	karpenter := fx.Group("db", zones, func(g *v1alpha1.NodeGroup) { g.Spec.ScaleUp.Method = v1alpha1.MethodKarpenter })
	zonal := fx.All(fx.Disk("data", fx.InZone("b")), fx.Pod("db", fx.Mounts("data"), fx.On("b1")))
	capped := fx.All(fx.Disk("data"), fx.Pod("db", fx.Mounts("data"), fx.On("b1")), fx.Disk("other"), fx.Pod("other", fx.Mounts("other"), fx.On("a1")),
		fx.Limit("bytes", v1alpha1.VolumeLimitSpec{MaxBytes: fx.Quantity("15Gi")}))
	for name, c := range map[string]struct {
		objects fx.Objects
		want    bool
	}{
		"a pod that can go anywhere":        {fx.Objects{fx.Pod("web", fx.On("b1"))}, false},
		"the last node of a disk's zone":    {fx.Objects{zonal}, true},
		"another node in that zone":         {fx.Objects{zonal, fx.Node("b2", "b")}, false},
		"the zone is disabled":              {fx.Objects{zonal, fx.Group("db", zones, fx.Disabled("b"))}, false},
		"a spread that needs the zone":      {fx.Objects{fx.Pod("w0", fx.Spreads("web"), fx.On("a1")), fx.Pod("w1", fx.Spreads("web"), fx.On("b1"))}, true},
		"a spread that does not":            {fx.Objects{fx.Pod("w1", fx.Spreads("web"), fx.On("b1"))}, false},
		"the other node is at its byte cap": {fx.Objects{capped}, true},
		"Karpenter sees a disk's zone":      {fx.Objects{zonal, karpenter}, false},
		"Karpenter sees a spread":           {fx.Objects{fx.Pod("w0", fx.Spreads("web"), fx.On("a1")), fx.Pod("w1", fx.Spreads("web"), fx.On("b1")), karpenter}, false},
		"its namespace may not order": {fx.Objects{zonal, fx.Group("db", zones, func(g *v1alpha1.NodeGroup) {
			g.Spec.ScaleUp.NamespaceSelector = fx.Selector(fx.Labels{"tier": "gold"})
		})}, false},
		"Karpenter does not see a byte cap": {fx.Objects{capped, karpenter}, true},
	} {
		t.Run(name, func(t *testing.T) {
			view := fx.View(fx.Class("gp3"), fx.Group("db", zones), fx.Node("a1", "a"), fx.Node("b1", "b"), fx.All(c.objects...)).View
			m := fit.NewCluster(view, groups.NewRegistry(view), limits.NewLedger(view, clock.RealClock{})).Model(fx.Now)
			if got := isNeeded(m, "b1", func(*v1.Pod) (fit.Profile, bool) { return fit.FullProfile(), true }); got != c.want {
				t.Errorf("got %t, want %t", got, c.want)
			}
		})
	}
}

func TestChangesFor(t *testing.T) {
	const own = v1alpha1.AnnotationScaleDownMark
	marked := map[string]string{clusterAutoscalerMark: "true", own: clusterAutoscalerMark}
	for name, c := range map[string]struct {
		annotations map[string]string
		mark        string
		want        map[string]*string
	}{
		"marks":                      {nil, karpenterMark, map[string]*string{karpenterMark: new("true"), own: new(karpenterMark)}},
		"is marked":                  {marked, clusterAutoscalerMark, nil},
		"unmarks":                    {marked, "", map[string]*string{clusterAutoscalerMark: nil, own: nil}},
		"does not adopt another's":   {map[string]string{clusterAutoscalerMark: "true"}, clusterAutoscalerMark, nil},
		"does not remove another's":  {map[string]string{clusterAutoscalerMark: "true"}, "", nil},
		"removes only a known mark ": {map[string]string{own: "example.com/other", "example.com/other": "x"}, "", map[string]*string{own: nil}},
	} {
		t.Run(name, func(t *testing.T) {
			node := fx.Node("n", "a")
			node.Annotations = c.annotations
			if diff := cmp.Diff(c.want, changesFor(node, c.annotations[own], c.mark)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
