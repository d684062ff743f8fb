//go:build packaging

package packaging_test

import (
	"cmp"
	"debug/buildinfo"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

const version = "v9.8.7"

var programs = []string{"zonewise-scheduler", "kubectl-zonewise"}

func expectVersions(t *testing.T, dir string) {
	t.Helper()
	for _, program := range programs {
		expectText(t, program+" --version", version, run(t, filepath.Join(dir, program), "--version"))
	}
}

// expectNotices holds the notices to the modules that the linker has recorded in the programs.
func expectNotices(t *testing.T, dir string) {
	t.Helper()
	notices := read(t, filepath.Join(dir, "THIRD_PARTY_NOTICES"))
	for _, program := range programs {
		info, err := buildinfo.ReadFile(filepath.Join(dir, program))
		if err != nil || len(info.Deps) == 0 {
			t.Fatalf("%s names no modules: %v", program, err)
		}
		for _, module := range info.Deps {
			if name := module.Path + " " + cmp.Or(module.Replace, module).Version; !strings.Contains(notices, "\n==== "+name+": ") {
				t.Errorf("%s contains %s, which the notices lack", program, name)
			}
		}
	}
}

func TestMakeInstall(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "go bin")
	run(t, "env", "GOBIN="+dir, "make", "install", "VERSION="+version)
	expectVersions(t, dir)
}

// Only this machine's platform is built. hack/dist tests the others, and pushing, with stand-in programs.
func TestInstallFromRelease(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	run(t, "make", "dist", "VERSION="+version, "DIST="+dist, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	unpacked := filepath.Join(dist, "zonewise_"+version+"_"+runtime.GOOS+"_"+runtime.GOARCH)
	run(t, "tar", "-xzf", unpacked+".tar.gz", "-C", dist)
	expectVersions(t, unpacked)
	expectNotices(t, unpacked)

	c := emptyCluster(t)
	install(c, filepath.Join(dist, "zonewise-9.8.7.tgz"), "--set=presets={gce}")
	expect(t, "the image", "localhost/zonewise-scheduler:"+version, rig.Get[appsv1.Deployment](c, release).Spec.Template.Spec.Containers[0].Image)
	c.Kubectl("apply", "--dry-run=server", "-k", filepath.Join(unpacked, "manifests"))

	kubeconfig, err := c.Cluster.KubeconfigFor(t.Context(), v1alpha1.SystemNamespace, rig.ServiceAccount)
	c.Must(err)
	scheduler, err := c.Cluster.Spawn(filepath.Join(unpacked, "zonewise-scheduler"), nil, "--kubeconfig="+kubeconfig, "--secure-port=0")
	c.Must(err)
	defer scheduler.Kill()
	c.Create(fx.Class(fx.DefaultClass), fx.Node("a1", "a"), fx.Disk("data", "b"), fx.Pod("db", "data"), fx.Pod("web"))
	c.Bound("web", "a1")
	c.Needs("db", "b")
}
