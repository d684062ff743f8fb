package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(file{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/arm64"}

// sources are a module whose program imports one library, and more of it on a Mac.
var sources = map[string]string{
	"go.mod":                    "module example.com/product\ngo 1.26\nrequire example.com/lib v1.0.0\nreplace example.com/lib => ./lib\n",
	"cmd/program/main.go":       `package main; import (_ "errors"; _ "example.com/lib/forked/used")`,
	"cmd/program/mac_darwin.go": `package main; import _ "example.com/lib/mac"`,
	"lib/go.mod":                "module example.com/lib",
	"lib/forked/used/used.go":   "package used",
	"lib/mac/mac.go":            "package mac",
	"lib/unused/unused.go":      "package unused",
}

// checkout returns a folder with the real manifests, the sources, and stand-in programs and licences that hold their own paths.
func checkout(t *testing.T) string {
	t.Helper()
	in, files := t.TempDir(), maps.Clone(sources)
	names := []string{"LICENSE", "README.md", "docs/install.md", "lib/LICENSE.txt", "lib/NOTICE", "lib/forked/LICENSE", "lib/mac/COPYING", "lib/unused/LICENSE"}
	for _, platform := range platforms {
		names = append(names, platform+"/"+scheduler, platform+"/"+plugin)
	}
	for _, name := range names {
		files[name] = name
	}
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(in, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(in, name), []byte(text), 0o600))
	}
	manifests, err := filepath.Abs("../../manifests")
	check(t, err)
	check(t, os.Symlink(manifests, filepath.Join(in, "manifests")))
	return in
}

func pack(in, out string) error {
	return run([]string{"pack", "-version=v1.2.3", "-platforms", strings.Join(platforms, ", "), "-binaries", in, "-source", in, "-out", out}, io.Discard)
}

// packed returns the folder of a release of such a checkout.
func packed(t *testing.T) string {
	t.Helper()
	out := t.TempDir()
	check(t, pack(checkout(t), out))
	return out
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

func untar(t *testing.T, r io.Reader) tree {
	t.Helper()
	files := tree{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		data, err := io.ReadAll(archive)
		check(t, err)
		if header.Typeflag == tar.TypeReg {
			files[header.Name] = file{data: data, executable: header.Mode&0o001 != 0}
		}
	}
}

func unzip(t *testing.T, path ...string) tree {
	t.Helper()
	r, err := gzip.NewReader(bytes.NewReader(read(t, path...)))
	check(t, err)
	return untar(t, r)
}

func TestChecksumsCoverARepeatableRelease(t *testing.T) {
	out := packed(t)
	var want []byte
	for _, name := range []string{
		"zonewise-1.2.3.tgz", "zonewise-scheduler_v1.2.3_oci.tar",
		"zonewise_v1.2.3_darwin_arm64.tar.gz", "zonewise_v1.2.3_linux_amd64.tar.gz", "zonewise_v1.2.3_linux_arm64.tar.gz",
	} {
		want = fmt.Appendf(want, "%x  %s\n", sha256.Sum256(read(t, out, name)), name)
	}
	expect(t, "SHA256SUMS", string(want), string(read(t, out, "SHA256SUMS")))
	expect(t, "SHA256SUMS of a second build", string(want), string(read(t, packed(t), "SHA256SUMS")))
}

func TestArchivesStandAlone(t *testing.T) {
	out := packed(t)
	const root = "zonewise_v1.2.3_linux_arm64"
	archive := unzip(t, out, root+".tar.gz")
	for _, program := range []string{scheduler, plugin} {
		expect(t, program, file{data: []byte("linux/arm64/" + program), executable: true}, archive[root+"/"+program])
	}
	const crd = "crds/zonewise.dev_nodegroups.yaml"
	for prefix, files := range map[string]tree{root + "/manifests/chart/": archive, "zonewise/": unzip(t, out, "zonewise-1.2.3.tgz")} {
		expect(t, prefix+"files/"+crd, read(t, "../../manifests", crd), files[prefix+"files/"+crd].data)
		if chart := string(files[prefix+"Chart.yaml"].data); !strings.Contains(chart, "\nversion: 1.2.3\nappVersion: \"v1.2.3\"\n") {
			t.Errorf("%sChart.yaml lacks the version:\n%s", prefix, chart)
		}
	}
	layout := untar(t, bytes.NewReader(read(t, out, "zonewise-scheduler_v1.2.3_oci.tar")))
	expect(t, "index.json", read(t, out, "image", "index.json"), layout["index.json"].data)
}

func TestNoticesCoverWhatIsLinked(t *testing.T) {
	out := packed(t)
	for platform, want := range map[string][]string{
		"linux_amd64":  {"LICENSE.txt", "NOTICE", "forked/LICENSE"},
		"darwin_arm64": {"LICENSE.txt", "NOTICE", "forked/LICENSE", "mac/COPYING"},
	} {
		root := "zonewise_v1.2.3_" + platform
		sections := strings.Split(string(unzip(t, out, root+".tar.gz")[root+"/"+noticesFile].data), "\n==== ")[1:]
		const standard = "The Go standard library: "
		if !slices.ContainsFunc(sections, func(s string) bool { return strings.HasPrefix(s, standard+"LICENSE\n") }) {
			t.Errorf("the notices for %s lack Go's licence", platform)
		}
		for i, name := range want {
			want[i] = "example.com/lib: " + name + "\n\nlib/" + name + "\n"
		}
		expect(t, platform, want, slices.DeleteFunc(sections, func(s string) bool { return strings.HasPrefix(s, standard) }))
	}
}

func TestALibraryWithNoLicenceStopsTheRelease(t *testing.T) {
	in := checkout(t)
	for _, name := range []string{"lib/LICENSE.txt", "lib/forked/LICENSE"} {
		check(t, os.Remove(filepath.Join(in, name)))
	}
	if err := pack(in, t.TempDir()); err == nil || !strings.Contains(err.Error(), "example.com/lib has no licence file") {
		t.Errorf("got %v", err)
	}
}

func TestPushedImageServesEachLinuxPlatform(t *testing.T) {
	// With this file, the keychain reads none of this machine's credentials.
	docker := t.TempDir()
	check(t, os.WriteFile(filepath.Join(docker, "config.json"), []byte("{}"), 0o600))
	t.Setenv("DOCKER_CONFIG", docker)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host, out := server.Listener.Addr().String(), packed(t)

	// -o keeps make from building the real programs over the stand-ins.
	push := exec.CommandContext(t.Context(), "make", "--no-print-directory", "-C", "../..", "-o", "dist",
		"push", "VERSION=v1.2.3", "DIST="+out, "REGISTRY="+host+"/team/")
	push.Stderr = t.Output()
	printed, err := push.Output()
	check(t, err)
	tag, err := name.NewTag(host + "/team/zonewise-scheduler:v1.2.3")
	check(t, err)
	index, err := remote.Index(tag)
	check(t, err)
	check(t, validate.Index(index))
	digest, err := index.Digest()
	check(t, err)
	expect(t, "output", fmt.Sprintf("%s@%s\n", tag, digest), string(printed))
	manifest, err := index.IndexManifest()
	check(t, err)
	expect(t, "images", 2, len(manifest.Manifests))

	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		check(t, err)
		config, err := image.ConfigFile()
		check(t, err)
		expect(t, "architecture", arch, config.Architecture)
		expect(t, "user", "65532:65532", config.Config.User)
		expect(t, "entrypoint", []string{"/zonewise-scheduler"}, config.Config.Entrypoint)
		files := untar(t, mutate.Extract(image))
		expect(t, "files", []string{noticesFile, certificates, scheduler}, slices.Sorted(maps.Keys(files)))
		expect(t, "program", file{data: []byte("linux/" + arch + "/" + scheduler), executable: true}, files[scheduler])
	}

	err = run([]string{"push", "-version=v2.0.0", "-out", out, "-registry", host}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "another version than v2.0.0") {
		t.Errorf("pushing under another version: got %v", err)
	}
}

func TestRootsIncludeAmazon(t *testing.T) {
	var found bool
	for rest := roots(); len(rest) > 0; {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		certificate, err := x509.ParseCertificate(block.Bytes)
		check(t, err)
		found = found || certificate.Subject.CommonName == "Amazon Root CA 1"
	}
	expect(t, "Amazon Root CA 1 is among the roots", true, found)
}

func TestChartVersion(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.3":                  "1.2.3",
		"1.2.3":                   "1.2.3",
		"v1.2.3-4-g0a1b2c3-dirty": "1.2.3-4-g0a1b2c3-dirty",
		"0123456":                 "0.0.0-g0123456",
		"1234567":                 "0.0.0-g1234567",
		"my_build.01":             "0.0.0-gmy-build-01",
	} {
		expect(t, version, want, (&release{version: version}).chartVersion())
	}
}

// No case has an image to push, so none can reach a registry.
func TestBadInput(t *testing.T) {
	tests := map[string]struct{ args, wantError string }{
		"no command":          {"", "usage:"},
		"no platform":         {"pack -version=v1", "usage:"},
		"bad version":         {"pack -version=v1+x", "cannot be an image's tag"},
		"bad platform":        {"pack -version=v1 -platforms=arm64", "use linux/ARCH"},
		"no binary":           {"pack -version=v1 -platforms=linux/amd64 -source=../..", "linux/amd64/zonewise-scheduler"},
		"no registry":         {"push -version=v1", "REGISTRY \"\" must be a host"},
		"registry of no host": {"push -version=v1 -registry=team", "REGISTRY \"team\" must be a host"},
		"registry as a URL":   {"push -version=v1 -registry=https://127.0.0.1", "must be a host"},
		"nothing packed":      {"push -version=v1 -registry=127.0.0.1:1", "run `make dist`"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			err := run(append(strings.Fields(test.args), "-out", t.TempDir()), io.Discard)
			if err == nil || !strings.Contains(err.Error(), test.wantError) {
				t.Errorf("got %v, want an error with %q", err, test.wantError)
			}
		})
	}
}
