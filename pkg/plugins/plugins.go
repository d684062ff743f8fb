// Package plugins adds zonewise's four plugins to a kube-scheduler of your own:
//
//	command := app.NewSchedulerCommand(plugins.Options()...)
//
// They place pods, enforce limits and explain what a waiting pod needs. They order no nodes. For all
// of zonewise with your own plugins beside it, use package scheduler. docs/embedding.md compares the two.
package plugins

import (
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"zonewise.dev/zonewise/internal/embedded"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/pkg/plugins/attachlimit"
	"zonewise.dev/zonewise/pkg/plugins/volumezone"
	"zonewise.dev/zonewise/pkg/plugins/zonedemand"
	"zonewise.dev/zonewise/pkg/plugins/zonespread"
)

// Options registers the plugins VolumeTopology, ZoneSpread, AttachLimit and ZoneDemand. A profile still has to enable them.
// They share one view of the cluster, so call Options once for each scheduler.
func Options() []app.Option {
	state := shared.New()
	connect := embedded.New(state).Connect
	return []app.Option{
		app.WithPlugin(volumezone.Name, connect(volumezone.Factory(state))),
		app.WithPlugin(zonespread.Name, connect(zonespread.Factory(state))),
		app.WithPlugin(attachlimit.Name, connect(attachlimit.Factory(state))),
		app.WithPlugin(zonedemand.Name, connect(zonedemand.Factory(state))),
	}
}
