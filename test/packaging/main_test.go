//go:build packaging

// Package packaging_test runs the real helm and promtool on the chart, the alerts
// and the release files. `make test-packaging` gets both programs and runs it.
package packaging_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"zonewise.dev/zonewise/test/rig"
)

// emptyCluster starts a cluster for one test, since a reset undoes no CRDs or roles.
func emptyCluster(t *testing.T) *rig.Case {
	t.Helper()
	return rig.StartFor(t, rig.Options{Install: rig.Nothing}).Case(t)
}

// command runs a program in the repository's root, with no cluster to talk to. The error holds its stderr.
func command(ctx context.Context, program string, args ...string) (string, error) {
	root, err := rig.Root()
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = root, append(os.Environ(), "KUBECONFIG="+os.DevNull), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = errors.Join(err, errors.New(stderr.String()))
	}
	return string(out), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := command(t.Context(), program, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return out
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func expect[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectText(t testing.TB, what, want, got string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %q:\n%s", what, want, got)
	}
}
