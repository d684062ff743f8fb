//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"zonewise.dev/zonewise/test/story"
)

// newAWSProvider points the aws provider at the story's loopback server, with dummy credentials and no instance metadata.
func newAWSProvider(_ context.Context, stage *story.Stage) (provider, error) {
	config := filepath.Join(stage.Cluster.Dir, "cloud.conf")
	p := provider{args: []string{"--cloud-provider=aws", "--cloud-config=" + config, "--aws-use-static-instance-list"}, env: stage.AWS.Env()}
	for _, group := range stage.World.Cloud.Groups() {
		p.args = append(p.args, fmt.Sprintf("--nodes=0:%d:%s", group.MaxSize, group.Name))
	}
	return p, os.WriteFile(config, []byte(stage.AWS.CloudConfig()), 0o600)
}
