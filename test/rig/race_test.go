package rig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"zonewise.dev/zonewise/test/rig"
)

// racyScheduler reports where the race detector would, and then ends as if all were well.
const racyScheduler = `#!/bin/sh
eval "$GORACE"
echo 'WARNING: DATA RACE' >"$log_path.$$"
`

func TestARaceInASchedulerFailsTheCluster(t *testing.T) {
	program := filepath.Join(t.TempDir(), "scheduler")
	if err := os.WriteFile(program, []byte(racyScheduler), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv(rig.EnvScheduler, program)
	own, err := rig.Start(t.Context(), rig.Options{Install: rig.Nothing})
	if err != nil {
		t.Fatal(err)
	}
	p, err := own.StartScheduler(t.Context(), rig.Scheduler{})
	if err == nil {
		_, err = p.Wait(t.Context())
	}
	if err != nil {
		t.Error(err)
	}
	if err := own.Stop(); err == nil || !strings.Contains(err.Error(), "WARNING: DATA RACE") {
		t.Errorf("Stop returned %v, want the report", err)
	}
}
