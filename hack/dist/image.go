package main

import (
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// certificates is the first place where Go looks for roots on Linux.
const certificates = "etc/ssl/certs/ca-certificates.crt"

func isLinux(platform v1.Platform) bool { return platform.OS == "linux" }

// roots are Mozilla's, which calls to AWS need. The build machine's own could hold a private CA.
func roots() []byte {
	var out []byte
	for root := range bundle.Roots() {
		// A PEM file cannot carry a constraint, such as a date of distrust.
		if root.Constraint == nil {
			out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return out
}

// image holds the scheduler, the roots and the notices, and nothing else.
func (r *release) image(platform v1.Platform) (v1.Image, error) {
	program, err := r.binary(platform, scheduler)
	if err != nil {
		return nil, err
	}
	notices, err := r.notices(platform)
	if err != nil {
		return nil, err
	}
	data, err := tree{certificates: {data: roots()}, noticesFile: notices, scheduler: {data: program, executable: true}}.tarGzip()
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(static.NewLayer(data, types.OCILayer).Compressed, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture,
		RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// A number, since the kubelet cannot check a name against runAsNonRoot.
			User:       "65532:65532",
			Entrypoint: []string{"/" + scheduler},
			Labels:     map[string]string{"org.opencontainers.image.title": scheduler, "org.opencontainers.image.version": r.version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func (r *release) layoutDir() string { return filepath.Join(r.out, "image") }

// imageLayout writes an OCI layout with one multi-platform image, and returns its files.
func (r *release) imageLayout() (tree, error) {
	var index v1.ImageIndex = empty.Index
	for _, platform := range r.platforms {
		if !isLinux(platform) {
			continue
		}
		image, err := r.image(platform)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	if err := os.RemoveAll(r.layoutDir()); err != nil {
		return nil, err
	}
	path, err := layout.Write(r.layoutDir(), empty.Index)
	if err != nil {
		return nil, err
	}
	names := map[string]string{
		"org.opencontainers.image.ref.name": r.version,
		"io.containerd.image.name":          "localhost/" + scheduler + ":" + r.version,
	}
	if err := path.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return nil, err
	}
	t := tree{}
	return t, t.add("", r.layoutDir())
}

// push sends the image that pack wrote, with the credentials of `docker login` or `podman login`, and prints its name.
func (r *release) push(registry string, stdout io.Writer) error {
	// Strict, so that a name without a host is refused instead of being sent to Docker Hub.
	tag, err := name.NewTag(strings.TrimSuffix(registry, "/")+"/"+scheduler+":"+r.version, name.StrictValidation)
	if err != nil || strings.Contains(registry, "://") {
		return fmt.Errorf("REGISTRY %q must be a host with an optional lower-case path, such as registry.example.com/platform", registry)
	}
	index, err := r.packedIndex()
	if err != nil {
		return fmt.Errorf("no image in %s: run `make dist` with a linux platform: %w", r.out, err)
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout, "%s@%s\n", tag, digest)
	return err
}

func (r *release) packedIndex() (v1.ImageIndex, error) {
	outer, err := layout.ImageIndexFromPath(r.layoutDir())
	if err != nil {
		return nil, err
	}
	manifest, err := outer.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, entry := range manifest.Manifests {
		if entry.Annotations["org.opencontainers.image.ref.name"] == r.version {
			return outer.ImageIndex(entry.Digest)
		}
	}
	return nil, fmt.Errorf("it holds another version than %s", r.version)
}
