// Package scheduler is all of zonewise as a command, to which you can add plugins of your own:
//
//	command := scheduler.NewCommand(app.WithPlugin("Mine", newMine))
//
// It connects the plugins and the controllers to kube-scheduler, and decides nothing about pods. docs/embedding.md has an example.
package scheduler

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	basecompatibility "k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"zonewise.dev/zonewise/internal/controllers/discovery"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/internal/upstream"
	"zonewise.dev/zonewise/internal/version"
	"zonewise.dev/zonewise/pkg/plugins/attachlimit"
	"zonewise.dev/zonewise/pkg/plugins/volumezone"
	"zonewise.dev/zonewise/pkg/plugins/zonedemand"
	"zonewise.dev/zonewise/pkg/plugins/zonespread"
)

const commandName = "zonewise-scheduler"

// NewCommand returns the command zonewise-scheduler, with the extra plugins registered. A profile still has to enable
// them.
//
// The command has kube-scheduler's options, and calls its Run. It is not built on app.NewSchedulerCommand, because
// zonewise has to connect its controllers after the scheduler is set up and before it runs.
func NewCommand(extra ...app.Option) *cobra.Command {
	opts, sources := options.NewOptions(), &discovery.Options{}
	cmd := &cobra.Command{
		Use: commandName,
		Long: `A second Kubernetes scheduler, for pods with zonal disks on autoscaled nodes.
It takes every kube-scheduler flag. With no --config it serves the profile "zonewise".`,
		Args:              cobra.NoArgs,
		PersistentPreRunE: func(*cobra.Command, []string) error { return opts.ComponentGlobalsRegistry.Set() },
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Lookup("version").Value.String() == string(verflag.VersionTrue) {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), commandName, version.Version)
				return err
			}
			verflag.PrintAndExitIfRequested()
			return run(server.SetupSignalContext(), opts, sources, extra)
		},
	}
	flags := opts.Flags
	sources.AddFlags(flags.FlagSet("discovery"))
	verflag.AddFlags(flags.FlagSet("global"))
	globalflag.AddGlobalFlags(flags.FlagSet("global"), commandName, logs.SkipLoggingConfigurationFlags())
	for _, set := range flags.FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	upstream.ShowDefaults(cmd.Flags())
	columns, _, _ := term.TerminalSize(cmd.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(cmd, *flags, columns)
	return cmd
}

func run(ctx context.Context, opts *options.Options, sources *discovery.Options, extra []app.Option) error {
	gates := opts.ComponentGlobalsRegistry.FeatureGateFor(basecompatibility.DefaultKubeComponent).(featuregate.MutableFeatureGate)
	if err := logsapi.ValidateAndApply(opts.Logs, gates); err != nil {
		return err
	}
	if err := sources.Validate(); err != nil {
		return err
	}
	if err := upstream.CheckGates(gates); err != nil {
		return err
	}
	upstream.InstallDefaults(opts.Deprecated.Kubeconfig)
	var err error
	if opts.InformerName, err = cache.NewInformerName(commandName); err != nil {
		return err
	}
	// Writing the configuration out needs no cluster.
	if opts.WriteConfigTo == "" {
		if err := preflight(ctx, opts, sources, gates); err != nil {
			return err
		}
	}

	state := shared.New()
	config, sched, err := upstream.Setup(ctx, opts, append([]app.Option{
		app.WithPlugin(volumezone.Name, volumezone.Factory(state)),
		app.WithPlugin(zonespread.Name, zonespread.Factory(state)),
		app.WithPlugin(attachlimit.Name, attachlimit.Factory(state)),
		app.WithPlugin(zonedemand.Name, zonedemand.Factory(state)),
	}, extra...)...)
	if err != nil {
		return err
	}
	for _, profile := range sched.Profiles {
		if err := upstream.CheckProfile(profile); err != nil {
			return err
		}
	}
	gates.AddMetrics()
	opts.ComponentGlobalsRegistry.AddMetrics()
	metrics.Register()

	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	w := wiring{app: config, sched: sched, shared: state, sources: *sources, hasExtraPlugins: len(extra) > 0, fail: fail}
	if err := w.connect(running); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Starting zonewise", "version", version.Version)
	err = app.Run(running, config, sched)
	switch {
	case ctx.Err() != nil:
		return nil
	case running.Err() != nil:
		return context.Cause(running)
	default:
		return err
	}
}
