package scaledown

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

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
			node := fx.BareNode("n", "a")
			node.Annotations = c.annotations
			if diff := cmp.Diff(c.want, changesFor(node.Stored(), c.annotations[own], c.mark)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
