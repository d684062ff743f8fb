// Command my-scheduler is all of zonewise, with one more plugin. config.yaml enables that.
package main

import (
	"context"
	"os"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-base/cli"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"zonewise.dev/zonewise/pkg/scheduler"
)

func main() {
	os.Exit(cli.Run(scheduler.NewCommand(app.WithPlugin(quarantine{}.Name(), newQuarantine))))
}

// quarantine keeps pods off the nodes that have the label example.com/quarantined.
type quarantine struct{}

func newQuarantine(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	return quarantine{}, nil
}

func (quarantine) Name() string { return "Quarantine" }

func (quarantine) Filter(_ context.Context, _ fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	if _, marked := node.Node().Labels["example.com/quarantined"]; marked {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were quarantined")
	}
	return nil
}
