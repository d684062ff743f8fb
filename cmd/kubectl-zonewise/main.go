// Command kubectl-zonewise is the plugin `kubectl zonewise`. Package cli has all of it.
package main

import (
	"context"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The ways to log in that kubectl has.
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/internal/cli"
)

func main() {
	// client-go logs the errors that it also returns, and quotes a server's words unescaped.
	klog.SetLogger(logr.Discard())
	os.Exit(cli.Run(context.Background(), os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
