// Package presets parses the VolumeLimits in manifests/presets, which are embedded in the binary.
package presets

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/util/yaml"

	files "zonewise.dev/zonewise/manifests/presets"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// All returns a fresh copy of every preset, in the order of the files.
func All() ([]*v1alpha1.VolumeLimit, error) {
	entries, err := files.Files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	var all []*v1alpha1.VolumeLimit
	for _, entry := range entries {
		limits, err := read(entry.Name())
		if err != nil {
			return nil, fmt.Errorf("preset %s: %w", entry.Name(), err)
		}
		all = append(all, limits...)
	}
	return all, nil
}

func read(name string) ([]*v1alpha1.VolumeLimit, error) {
	text, err := files.Files.ReadFile(name)
	if err != nil {
		return nil, err
	}
	var limits []*v1alpha1.VolumeLimit
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return limits, nil
		}
		if err != nil {
			return nil, err
		}
		limit := &v1alpha1.VolumeLimit{}
		if err := yaml.UnmarshalStrict(document, limit); err != nil {
			return nil, err
		}
		limits = append(limits, limit)
	}
}
