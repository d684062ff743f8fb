package trust_test

import (
	"testing"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

func TestARequestIsChargedToTheNamespaceThatItServes(t *testing.T) {
	c := cluster.Case(t)
	first := wholeNode("first", "a").InNamespace("blue")
	c.Create(fx.CostlyClass(), namespace("blue", nil), namespace("green", nil), first,
		sizedGroup("db").With(func(s *v1alpha1.NodeGroupSpec) { s.MaxNodes = new(int32(1)) }))
	c.Run(installed)
	c.Requested("a")
	c.Create(wholeNode("second", "a").InNamespace("green"))
	c.Told("second", string(v1alpha1.EventNodeNotOrdered), "maxNodes")

	c.Delete(first)
	c.Reason("green/second", v1alpha1.PodReasonWaitingForNode)
	c.Eventually(requests(c, map[string]int{"green": 1}))
}
