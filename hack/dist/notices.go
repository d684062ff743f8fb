package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// noticesFile goes wherever the programs go, since most of their libraries' licences require it.
const noticesFile = "THIRD_PARTY_NOTICES"

// noticeName matches the files by which a library states its terms. The first group is set for a licence.
var noticeName = regexp.MustCompile(`^(?:(LICEN[CS]E|COPYING)|NOTICE|PATENTS)([.-].*)?$`)

// goPackage is the part of `go list -json` that locates a package's licence.
type goPackage struct {
	Dir, Root string
	// Module is nil for the standard library.
	Module *goModule
}

type goModule struct {
	Path, Version string
	Main          bool
	Replace       *goModule
}

// library names the module that the package comes from, with the version that is built.
func (p goPackage) library() string {
	if p.Module == nil {
		return "The Go standard library"
	}
	built := cmp.Or(p.Module.Replace, p.Module)
	return strings.TrimSpace(p.Module.Path + " " + built.Version)
}

// linkedPackages lists the packages that the programs consist of on the platform.
func (r *release) linkedPackages(platform v1.Platform) ([]goPackage, error) {
	var stderr strings.Builder
	list := exec.Command("go", "list", "-deps", "-json=Dir,Root,Module", "./cmd/...")
	list.Dir, list.Stderr = r.source, &stderr
	list.Env = append(os.Environ(), "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("listing the programs' packages: %w: %s", err, &stderr)
	}
	var packages []goPackage
	for stream := json.NewDecoder(bytes.NewReader(out)); stream.More(); {
		var p goPackage
		if err := stream.Decode(&p); err != nil {
			return nil, err
		}
		packages = append(packages, p)
	}
	return packages, nil
}

// noticePaths finds the terms of a package, relative to its module's root. It looks in each folder from the
// package's own up to that root, since code that a module has copied from elsewhere keeps its own licence.
func (p goPackage) noticePaths() ([]string, error) {
	dir, err := filepath.Rel(p.Root, p.Dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for licensed := false; ; dir = filepath.Dir(dir) {
		entries, err := os.ReadDir(filepath.Join(p.Root, dir))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if match := noticeName.FindStringSubmatch(entry.Name()); match != nil && !entry.IsDir() {
				paths, licensed = append(paths, filepath.Join(dir, entry.Name())), licensed || match[1] != ""
			}
		}
		if dir == "." && !licensed {
			return nil, fmt.Errorf("%s has no licence file, so it cannot be shipped", p.library())
		}
		if dir == "." {
			return paths, nil
		}
	}
}

// notices joins the licences and notices of all the code of others that the programs contain on the platform.
func (r *release) notices(platform v1.Platform) (file, error) {
	packages, err := r.linkedPackages(platform)
	if err != nil {
		return file{}, err
	}
	byHeading := map[string]string{}
	for _, p := range packages {
		if p.Module != nil && p.Module.Main {
			continue
		}
		paths, err := p.noticePaths()
		if err != nil {
			return file{}, err
		}
		for _, path := range paths {
			byHeading[p.library()+": "+filepath.ToSlash(path)] = filepath.Join(p.Root, path)
		}
	}
	out := []byte(scheduler + " and " + plugin + " contain code from these libraries, under these terms.\n")
	for _, heading := range slices.Sorted(maps.Keys(byHeading)) {
		text, err := os.ReadFile(byHeading[heading])
		if err != nil {
			return file{}, err
		}
		out = fmt.Appendf(out, "\n==== %s\n\n%s\n", heading, bytes.TrimRight(text, "\n"))
	}
	return file{data: out}, nil
}
