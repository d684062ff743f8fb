package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/mod/semver"
)

const (
	scheduler = "zonewise-scheduler"
	plugin    = "kubectl-zonewise"
)

var (
	imageTag      = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	platformName  = regexp.MustCompile(`^(linux|darwin)/[a-z0-9]+$`)
	chartVersions = regexp.MustCompile(`(?m)^version: .*\nappVersion: .*$`)
)

// release is one version, for some platforms.
type release struct {
	version               string
	platforms             []v1.Platform
	binaries, source, out string
}

func (r *release) setVersion(version string) error {
	if !imageTag.MatchString(version) {
		return fmt.Errorf("%q cannot be an image's tag: use letters, digits, dots and dashes, such as v1.2.3", version)
	}
	r.version = version
	return nil
}

func (r *release) setPlatforms(list string) error {
	for _, name := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if !platformName.MatchString(name) {
			return fmt.Errorf("%q is not a platform: use linux/ARCH or darwin/ARCH, such as linux/arm64", name)
		}
		goos, goarch, _ := strings.Cut(name, "/")
		if platform := (v1.Platform{OS: goos, Architecture: goarch}); !slices.ContainsFunc(r.platforms, platform.Equals) {
			r.platforms = append(r.platforms, platform)
		}
	}
	return nil
}

// chartVersion is the version as Helm wants it. A commit's name becomes a pre-release of 0.0.0.
func (r *release) chartVersion() string {
	plain := strings.TrimPrefix(r.version, "v")
	if semver.Canonical("v"+plain) == "v"+plain {
		return plain
	}
	return "0.0.0-g" + strings.NewReplacer("_", "-", ".", "-").Replace(r.version)
}

func (r *release) binary(platform v1.Platform, program string) ([]byte, error) {
	return os.ReadFile(filepath.Join(r.binaries, platform.OS, platform.Architecture, program))
}

// pack writes the whole release, and names each file on stdout.
func (r *release) pack(stdout io.Writer) error {
	trees := map[string]tree{}
	var err error
	if trees["zonewise-"+r.chartVersion()+".tgz"], err = r.chart(); err != nil {
		return err
	}
	for _, platform := range r.platforms {
		name := strings.Join([]string{"zonewise", r.version, platform.OS, platform.Architecture}, "_")
		if trees[name+".tar.gz"], err = r.archive(platform, name); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(r.platforms, isLinux) {
		if trees[scheduler+"_"+r.version+"_oci.tar"], err = r.imageLayout(); err != nil {
			return err
		}
	}

	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(trees)) {
		encode := trees[name].tarGzip
		if strings.HasSuffix(name, ".tar") {
			encode = trees[name].tar
		}
		data, err := encode()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := r.write(name, data, stdout); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
	}
	return r.write("SHA256SUMS", sums, stdout)
}

func (r *release) write(name string, data []byte, stdout io.Writer) error {
	path := filepath.Join(r.out, name)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	_, err := fmt.Fprintln(stdout, path)
	return err
}

// chart is manifests/chart as `helm package` lays it out.
func (r *release) chart() (tree, error) {
	t := tree{}
	if err := t.add("zonewise", filepath.Join(r.source, "manifests", "chart")); err != nil {
		return nil, err
	}
	return t, r.stampChart(t, "zonewise/Chart.yaml")
}

func (r *release) stampChart(t tree, name string) error {
	chart := t[name]
	if !chartVersions.Match(chart.data) {
		return fmt.Errorf("%s must have the line version, followed by the line appVersion", name)
	}
	chart.data = chartVersions.ReplaceAllLiteral(chart.data, fmt.Appendf(nil, "version: %s\nappVersion: %q", r.chartVersion(), r.version))
	t[name] = chart
	return nil
}

// archive holds all that one needs to install without the checkout.
func (r *release) archive(platform v1.Platform, root string) (tree, error) {
	t := tree{}
	for _, program := range []string{scheduler, plugin} {
		data, err := r.binary(platform, program)
		if err != nil {
			return nil, err
		}
		t[root+"/"+program] = file{data: data, executable: true}
	}
	notices, err := r.notices(platform)
	if err != nil {
		return nil, err
	}
	t[root+"/"+noticesFile] = notices
	entries, err := os.ReadDir(r.source)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if !slices.Contains([]string{"LICENSE", "NOTICE", "README.md", "SECURITY.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs", "manifests"}, name) {
			continue
		}
		if err := t.add(root+"/"+name, filepath.Join(r.source, name)); err != nil {
			return nil, err
		}
	}
	return t, r.stampChart(t, root+"/manifests/chart/Chart.yaml")
}
