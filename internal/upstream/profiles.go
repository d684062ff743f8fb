package upstream

import (
	"errors"
	"fmt"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// CheckProfile returns an error if a profile is configured so that one of zonewise's plugins cannot work. Call it
// after the framework is built. It casts the handle to the framework, since only that lists the plugins after
// multiPoint has been expanded.
func CheckProfile(handle fwk.Handle) error {
	built, ok := handle.(framework.Framework)
	if !ok {
		return fmt.Errorf("the handle of profile %q is a %T, which does not list its plugins; see docs/upgrading-kubernetes.md", handle.ProfileName(), handle)
	}
	name, plugins := built.ProfileName(), built.ListPlugins()
	index := func(set config.PluginSet, plugin string) int {
		return slices.IndexFunc(set.Enabled, func(p config.Plugin) bool { return p.Name == plugin })
	}
	has := func(set config.PluginSet, plugin string) bool { return index(set, plugin) >= 0 }
	var errs []error
	refuse := func(format string, args ...any) {
		errs = append(errs, fmt.Errorf("profile %q %s", name, fmt.Sprintf(format, args...)))
	}

	for _, pair := range [][2]string{{v1alpha1.PluginZoneSpread, names.PodTopologySpread}, {v1alpha1.PluginAttachLimit, names.NodeVolumeLimits}} {
		if ours, stock := pair[0], pair[1]; has(plugins.Filter, ours) && has(plugins.Filter, stock) || has(plugins.Score, ours) && has(plugins.Score, stock) {
			refuse("keeps %s beside %s, which replaces it: add %s to plugins.multiPoint.disabled", stock, ours, stock)
		}
	}
	limit := v1alpha1.PluginAttachLimit
	if wait, preempt := index(plugins.PostFilter, limit), index(plugins.PostFilter, names.DefaultPreemption); has(plugins.Filter, limit) && preempt >= 0 && (wait < 0 || wait > preempt) {
		refuse("lets %s run before %s's wait for a detach, and so evict twice: list %s first in plugins.postFilter.enabled", names.DefaultPreemption, limit, limit)
	}
	for _, need := range []struct {
		plugin    string
		at, also  config.PluginSet
		alsoPoint string
	}{
		{v1alpha1.PluginVolumeTopology, plugins.Filter, plugins.PreFilter, "preFilter"},
		{v1alpha1.PluginVolumeTopology, plugins.PreFilter, plugins.Filter, "filter"},
		{v1alpha1.PluginZoneSpread, plugins.Filter, plugins.PreFilter, "preFilter"},
		{v1alpha1.PluginZoneSpread, plugins.Score, plugins.PreScore, "preScore"},
		{limit, plugins.Filter, plugins.PreFilter, "preFilter"},
		{limit, plugins.Score, plugins.Filter, "filter"},
		{limit, plugins.Score, plugins.PreScore, "preScore"},
		{limit, plugins.Filter, plugins.Reserve, "reserve"},
	} {
		if has(need.at, need.plugin) && !has(need.also, need.plugin) {
			refuse("has %s without its %s step: enable it in plugins.multiPoint", need.plugin, need.alsoPoint)
		}
	}
	return errors.Join(errs...)
}
