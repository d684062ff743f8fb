package upstream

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
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
)

// Command describes a program with kube-scheduler's flags and zonewise's defaults.
type Command struct {
	Name, Long, Version string
	// AddFlags adds the program's own flags.
	AddFlags func(*cliflag.NamedFlagSets)
	// Run is called once the flags have taken effect. It should call Setup, and then kube-scheduler's Run.
	Run func(context.Context, *options.Options) error
}

// NewCommand takes the place of app.NewSchedulerCommand, which leaves no room to connect anything between setting a
// scheduler up and running it.
func NewCommand(c Command) *cobra.Command {
	opts := options.NewOptions()
	cmd := &cobra.Command{
		Use: c.Name, Long: c.Long, Args: cobra.NoArgs,
		PersistentPreRunE: func(*cobra.Command, []string) error { return opts.ComponentGlobalsRegistry.Set() },
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Lookup("version").Value.String() == string(verflag.VersionTrue) {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), c.Name, c.Version)
				return err
			}
			verflag.PrintAndExitIfRequested()
			return c.start(opts)
		},
	}
	flags := opts.Flags
	c.AddFlags(flags)
	verflag.AddFlags(flags.FlagSet("global"))
	globalflag.AddGlobalFlags(flags.FlagSet("global"), c.Name, logs.SkipLoggingConfigurationFlags())
	for _, set := range flags.FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	showDefaults(cmd.Flags())
	columns, _, _ := term.TerminalSize(cmd.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(cmd, *flags, columns)
	return cmd
}

func (c Command) start(opts *options.Options) (err error) {
	if err := logsapi.ValidateAndApply(opts.Logs, GatesOf(opts)); err != nil {
		return err
	}
	if err := CheckGates(GatesOf(opts)); err != nil {
		return err
	}
	installDefaults(opts.Deprecated.Kubeconfig)
	if opts.InformerName, err = cache.NewInformerName(c.Name); err != nil {
		return err
	}
	return c.Run(server.SetupSignalContext(), opts)
}

// GatesOf returns the feature gates that the flags have set.
func GatesOf(opts *options.Options) featuregate.MutableFeatureGate {
	return opts.ComponentGlobalsRegistry.FeatureGateFor(basecompatibility.DefaultKubeComponent).(featuregate.MutableFeatureGate)
}

// LoadConfig returns the configuration that Setup will arrive at, as far as the connection and the lease go.
func LoadConfig(logger klog.Logger, opts *options.Options) (*config.KubeSchedulerConfiguration, error) {
	loaded, err := latest.Default()
	if opts.ConfigFile != "" {
		loaded, err = options.LoadConfigFromFile(logger, opts.ConfigFile)
	}
	if err == nil {
		opts.ApplyLeaderElectionTo(loaded)
	}
	return loaded, err
}
