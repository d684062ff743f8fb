// Command kubectl-zonewise is the plugin `kubectl zonewise`. Package cli has all of it.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The ways to log in that kubectl has.
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/internal/cli"
)

// softMemoryLimit keeps garbage from doubling a large cluster's snapshot to past 2 GiB.
const softMemoryLimit = 1792 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	// client-go logs the errors that it also returns, and quotes a server's words unescaped.
	klog.SetLogger(logr.Discard())
	os.Exit(cli.Run(context.Background(), os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
