// Package cloud_test runs the AWSLaunch method and discovery on a real API
// server, with the real AWS SDK client against the model in test/sim/aws.
package cloud_test

import (
	"os"
	"testing"

	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim/aws"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { os.Exit(rig.Main(m, &cluster, rig.Options{})) }

func startAWS(c *rig.Case, onLaunch func(aws.Instance)) *aws.Server {
	server := aws.Start(onLaunch)
	c.Cleanup(server.Close)
	return server
}
