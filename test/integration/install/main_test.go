// Package install_test checks what users apply from manifests/, on a real API server.
// What needs helm or promtool is in test/packaging.
package install_test

import (
	"os"
	"testing"

	"zonewise.dev/zonewise/test/rig"
)

const (
	zoneA = "us-east-1a"
	zoneB = "us-east-1b"
	zoneC = "us-east-1c"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) {
	os.Exit(rig.Main(m, &cluster, rig.Options{Install: rig.Manifests, Controllers: []string{"statefulset"}}))
}
