//go:build e2e

package e2e

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/story"
)

// envAutoscaler names the binary of Cluster Autoscaler, which must have the providers kwok and aws.
const envAutoscaler = "CLUSTER_AUTOSCALER"

func TestClusterAutoscalerWithKwok(t *testing.T) {
	playStories(t, newKwokProvider, func(s *story.Story, side story.Side) bool {
		return side != story.AWSLaunch && (side != story.Stock || !s.StockByChance)
	})
}

func TestClusterAutoscalerWithAWS(t *testing.T) {
	playStories(t, newAWSProvider, func(_ *story.Story, side story.Side) bool { return side == story.AWSLaunch })
}

// playStories plays the chosen sides of every story with the real Cluster Autoscaler, on a control plane of its own.
func playStories(t *testing.T, newProvider func(context.Context, *story.Stage) (provider, error), chosen func(*story.Story, story.Side) bool) {
	if os.Getenv(envAutoscaler) == "" {
		t.Skipf("Cluster Autoscaler did not run: set %s to the path of its binary", envAutoscaler)
	}
	binary, err := exec.LookPath(os.Getenv(envAutoscaler))
	if err != nil {
		t.Fatalf("%s: %v", envAutoscaler, err)
	}
	t.Parallel()
	cluster := rig.StartFor(t, story.ClusterOptions)

	for _, s := range slices.Concat(story.All(), story.Situations()) {
		for _, side := range slices.DeleteFunc(s.Sides(), func(side story.Side) bool { return !chosen(s, side) }) {
			t.Run(s.Name+"/"+string(side), func(t *testing.T) {
				autoscaler := &clusterAutoscaler{binary: binary}
				player := story.Player{
					Cluster: cluster,
					// The aws provider learns of an instance once a minute, and a new pod has a grace of two seconds.
					Slack: time.Minute, Settle: 2*time.Second + 2*scanInterval,
					Autoscaler: func(ctx context.Context, stage *story.Stage) (story.Autoscaler, error) {
						return autoscaler, autoscaler.setUp(ctx, stage, newProvider)
					},
				}
				if result, err := player.Play(t.Context(), s, side); err != nil {
					t.Errorf("%s: %v\nthe end of the scheduler's log:\n%s\nthe end of the autoscaler's:\n%s", s.Title, err, result.Log, autoscaler.tail())
				}
			})
		}
	}
}
