// Command zonewise-scheduler is kube-scheduler with zonewise's plugins and controllers.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // for --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // for the client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // for kubernetes_build_info

	"zonewise.dev/zonewise/pkg/scheduler"
)

func main() {
	os.Exit(cli.Run(scheduler.NewCommand()))
}
