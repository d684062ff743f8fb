package upstream

import (
	"fmt"
	"slices"
	"time"

	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/upstream/binder"
)

// ReplaceVolumeBinder gives the profile's VolumeBinding plugin the faster binder of package binder. A profile without that plugin needs none.
func ReplaceVolumeBinder(logger klog.Logger, app *appconfig.CompletedConfig, profile framework.Framework, view *cluster.View) error {
	if !slices.ContainsFunc(profile.ListPlugins().Filter.Enabled, func(p config.Plugin) bool { return p.Name == volumebinding.Name }) {
		return nil
	}
	stock, args := volumeBindingOf(profile), volumeBindingArgsOf(app.ComponentConfig.Profiles, profile.ProfileName())
	if stock == nil || args == nil {
		return fmt.Errorf("profile %q enables %s, and zonewise cannot find that plugin or its arguments; see docs/upgrading-kubernetes.md", profile.ProfileName(), volumebinding.Name)
	}
	gates := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	fast, err := binder.New(logger, app.Client, gates, app.InformerFactory, view, time.Duration(args.BindTimeoutSeconds)*time.Second)
	if err == nil {
		stock.Binder = fast
	}
	return err
}

// volumeBindingOf returns the profile's VolumeBinding plugin, or nil. It searches EnqueueExtensions, because the
// framework exposes that plugin's instance nowhere else.
func volumeBindingOf(profile framework.Framework) *volumebinding.VolumeBinding {
	for _, plugin := range profile.EnqueueExtensions() {
		if stock, ok := plugin.(*volumebinding.VolumeBinding); ok {
			return stock
		}
	}
	return nil
}

func volumeBindingArgsOf(profiles []config.KubeSchedulerProfile, name string) *config.VolumeBindingArgs {
	for _, profile := range profiles {
		for _, plugin := range profile.PluginConfig {
			if args, ok := plugin.Args.(*config.VolumeBindingArgs); ok && profile.SchedulerName == name {
				return args
			}
		}
	}
	return nil
}
