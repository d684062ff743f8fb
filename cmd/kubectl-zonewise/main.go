// Command kubectl-zonewise is the kubectl plugin that runs as `kubectl zonewise`. Package internal/cli implements it.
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

// softMemoryLimit keeps the process under 2 GiB on a large cluster. Without a limit, the
// garbage collector lets the heap grow to twice the size of the objects that were read.
const softMemoryLimit = 1792 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	// Discard client-go's log. It repeats errors that are also returned, and prints a server's
	// text without escaping control characters.
	klog.SetLogger(logr.Discard())
	os.Exit(cli.Run(context.Background(), os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
