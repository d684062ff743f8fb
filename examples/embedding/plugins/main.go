// Command my-scheduler is a stock kube-scheduler that also has zonewise's four plugins. config.yaml enables them.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"zonewise.dev/zonewise/pkg/plugins"
)

func main() {
	os.Exit(cli.Run(app.NewSchedulerCommand(plugins.Options()...)))
}
