package upstream

import (
	"cmp"
	"os"
	"strconv"

	"github.com/spf13/pflag"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	stockdefaults "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// The client's default rate limit. A pod with a new claim takes about three requests, so kube-scheduler's 50 requests
// a second would allow only about 16 such pods a second.
const (
	DefaultQPS   = 500
	DefaultBurst = 1000
)

func leaseNamespace() string { return cmp.Or(os.Getenv("POD_NAMESPACE"), v1alpha1.SystemNamespace) }

// installDefaults makes zonewise's configuration defaults take precedence over kube-scheduler's, with or without
// --config.
func installDefaults(kubeconfig string) {
	scheme.Scheme.AddTypeDefaultingFunc(&configv1.KubeSchedulerConfiguration{}, func(object any) {
		config := object.(*configv1.KubeSchedulerConfiguration)
		if len(config.Profiles) == 0 {
			config.Profiles = []configv1.KubeSchedulerProfile{defaultProfile()}
		}
		if len(config.Profiles) == 1 && config.Profiles[0].SchedulerName == nil {
			config.Profiles[0].SchedulerName = new(v1alpha1.SchedulerName)
		}
		lease, client := &config.LeaderElection, &config.ClientConnection
		lease.ResourceName, lease.ResourceNamespace = cmp.Or(lease.ResourceName, v1alpha1.SchedulerName), cmp.Or(lease.ResourceNamespace, leaseNamespace())
		client.QPS, client.Burst = cmp.Or(client.QPS, DefaultQPS), cmp.Or(client.Burst, DefaultBurst)
		client.Kubeconfig = cmp.Or(client.Kubeconfig, kubeconfig)
		stockdefaults.SetObjectDefaults_KubeSchedulerConfiguration(config)
	})
}

// showDefaults makes --help show zonewise's defaults in place of stock's.
func showDefaults(flags *pflag.FlagSet) {
	for name, value := range map[string]string{
		"leader-elect-resource-name":      v1alpha1.SchedulerName,
		"leader-elect-resource-namespace": leaseNamespace(),
		"kube-api-qps":                    strconv.Itoa(DefaultQPS),
		"kube-api-burst":                  strconv.Itoa(DefaultBurst),
	} {
		flags.Lookup(name).DefValue = value
	}
}

func defaultProfile() configv1.KubeSchedulerProfile {
	// ZoneSpread weighs as much as the plugin that it replaces.
	weight := new(int32(2))
	return configv1.KubeSchedulerProfile{
		SchedulerName: new(v1alpha1.SchedulerName),
		Plugins: &configv1.Plugins{
			MultiPoint: configv1.PluginSet{
				Enabled: []configv1.Plugin{
					{Name: v1alpha1.PluginVolumeTopology},
					{Name: v1alpha1.PluginZoneSpread, Weight: weight},
					{Name: v1alpha1.PluginAttachLimit, Weight: weight},
					{Name: v1alpha1.PluginZoneDemand},
				},
				Disabled: []configv1.Plugin{{Name: names.PodTopologySpread}, {Name: names.NodeVolumeLimits}},
			},
			// Listed here, they run before DefaultPreemption.
			PostFilter: configv1.PluginSet{Enabled: []configv1.Plugin{{Name: v1alpha1.PluginAttachLimit}, {Name: v1alpha1.PluginZoneDemand}}},
		},
	}
}
