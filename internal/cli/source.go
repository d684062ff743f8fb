package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// source holds the flags that say which cluster or dump a command reads, and how.
type source struct {
	snapshot.Options
	dumps, limits []string
	chunkSize     uint16
}

func (s *source) addClusterFlags(cmd *cobra.Command) {
	cmd.Flags().Uint16Var(&s.chunkSize, "chunk-size", 500, "The `number` of objects to read in one request")
	cmd.Flags().StringSliceVar(&s.ZoneKeys, "zone-key", nil, "A node `label` that means zone, beside the built-in ones")
}

func (s *source) addFlags(cmd *cobra.Command) {
	s.addClusterFlags(cmd)
	cmd.Flags().StringArrayVarP(&s.dumps, "filename", "f", nil, "Read this `dump` in place of a cluster; - is standard input. May be repeated")
	cmd.Flags().StringArrayVar(&s.limits, "limits", nil, "A `file` of VolumeLimits to check beside the presets. May be repeated")
	cmd.Flags().StringSliceVar(&s.Schedulers, "scheduler-name", []string{v1alpha1.SchedulerName}, "The `names` that zonewise serves")
}

// read loads the snapshot, and prints a warning for everything that could not be read.
func (a *app) read(ctx context.Context, from *source) (*snapshot.Snapshot, error) {
	progress := screen.NewProgress(a.ErrOut, time.Now)
	from.Progress = progress.Step
	s, err := a.load(ctx, from)
	progress.Done()
	if err == nil {
		a.warn(s.Gaps)
	}
	return s, err
}

// analyse runs work, and shows the elapsed time if that takes long.
func analyse[T any](a *app, work func() T) (answer T) {
	screen.NewProgress(a.ErrOut, time.Now).During("Analysing", func() { answer = work() })
	return answer
}

func (a *app) load(ctx context.Context, from *source) (*snapshot.Snapshot, error) {
	opts := from.Options
	var files []snapshot.File
	for i, path := range slices.Concat(from.limits, from.dumps) {
		file, closer, err := a.open(path)
		if err != nil {
			return nil, err
		}
		defer closer.Close()
		if i >= len(from.limits) {
			files = append(files, file)
			continue
		}
		limits, err := snapshot.ReadLimits(file)
		if err != nil {
			return nil, err
		}
		opts.Limits = append(opts.Limits, limits...)
	}
	if len(files) > 0 {
		return snapshot.FromDump(files, opts)
	}
	config, err := a.connect()
	if err != nil {
		return nil, err
	}
	return snapshot.FromCluster(ctx, config, int64(from.chunkSize), opts)
}

func (a *app) open(path string) (snapshot.File, io.Closer, error) {
	if path == "-" {
		return snapshot.File{Name: "standard input", Reader: a.In}, io.NopCloser(nil), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return snapshot.File{}, nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	return snapshot.File{Name: path, Reader: file}, file, nil
}

// namespace returns the namespace in which to look for a named object. The kubeconfig's namespace
// does not apply to a dump, so for a dump without -n it returns "", which means all namespaces.
func (a *app) namespace(from *source) (string, error) {
	if len(from.dumps) > 0 || *a.kube.Namespace != "" {
		return *a.kube.Namespace, nil
	}
	if _, err := a.connect(); err != nil {
		return "", err
	}
	namespace, _, err := a.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}
