package upstream

import (
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"

	"zonewise.dev/zonewise/internal/install/access"
)

// CheckGates returns an error if a feature gate is on under which the plugins would give wrong results. With
// GenericWorkload, the scheduler assumes a PodGroup's pods only in its snapshot. ZoneSpread reads assumed pods from
// the cache, so it would miss them and could put them all in one zone. AttachLimit would miss them too, as they do
// not change a NodeInfo's generation.
func CheckGates(gates featuregate.FeatureGate) error {
	if gates.Enabled(features.GenericWorkload) {
		return fmt.Errorf("the feature gate %[1]s is on, and zonewise cannot keep a hard spread for the pods of a PodGroup: "+
			"start zonewise with --feature-gates=%[1]s=false, and leave those pods to kube-scheduler", features.GenericWorkload)
	}
	return nil
}

// FitGatesToServer turns the gate DRADeviceTaintRules off if the API server does not serve those objects, as one before
// 1.37 does not. kube-scheduler would wait for ever to list them. It returns the permissions that the gate needs if it stays on.
func FitGatesToServer(logger klog.Logger, gates featuregate.MutableFeatureGate, server discovery.ServerResourcesInterface) (needed []authorizationv1.ResourceAttributes, err error) {
	if !gates.Enabled(features.DRADeviceTaintRules) {
		return nil, nil
	}
	rules := resourcev1.SchemeGroupVersion.WithResource("devicetaintrules")
	served, err := access.Serves(server, rules)
	if err != nil {
		return nil, err
	}
	if !served {
		logger.Info("Turning a feature gate off, since the API server does not serve its objects", "gate", features.DRADeviceTaintRules)
		return nil, gates.SetFromMap(map[string]bool{string(features.DRADeviceTaintRules): false})
	}
	for _, verb := range []string{"list", "watch"} {
		needed = append(needed, authorizationv1.ResourceAttributes{Verb: verb, Group: rules.Group, Resource: rules.Resource})
	}
	return needed, nil
}
