// Package stories_test plays every story under stock and under zonewise, which runs with the shipped ServiceAccount.
package stories_test

import (
	"os"
	"testing"

	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/story"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { os.Exit(rig.Main(m, &cluster, story.ClusterOptions)) }

func TestStories(t *testing.T) {
	for _, s := range story.All() {
		for _, side := range s.Sides() {
			t.Run(s.Name+"/"+string(side), func(t *testing.T) {
				player := story.Player{Cluster: cluster}
				if result, err := player.Play(t.Context(), s, side); err != nil {
					t.Errorf("%s: %v\nthe end of the scheduler's log:\n%s", s.Title, err, result.Log)
				}
			})
		}
	}
}
