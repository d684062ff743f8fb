package property

import (
	"fmt"
	"testing"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/stage"
)

// BenchmarkCycleInABurst filters 30 nodes for one of many pending replicas. The time should not grow with their number.
func BenchmarkCycleInABurst(b *testing.B) {
	for _, burst := range fx.Bursts {
		for _, replicas := range []int{500, 5000} {
			b.Run(fmt.Sprint(burst.Name, "/", replicas), func(b *testing.B) {
				s := stage.New(fx.Class(fx.DefaultClass), fx.Group("all", zoneNames...), burst.Of(replicas, zoneNames...))
				for i := range 30 {
					s.Put(fx.BareNode(fmt.Sprint("n", i), zoneNames[i%3]))
				}
				profile, nodes := s.Profile(v1alpha1.PluginVolumeTopology, v1alpha1.PluginZoneSpread, v1alpha1.PluginAttachLimit), s.Nodes()
				pods, i := s.View.UnboundPods(), 0
				for b.Loop() {
					i++
					cycle := profile.Start(pods[i%len(pods)])
					for _, node := range nodes {
						cycle.Filter(node)
					}
				}
			})
		}
	}
}
