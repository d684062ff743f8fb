package upstream

import (
	"testing"

	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"
)

// This fails once upstream locks the gate. API servers that do not serve its objects can then no longer be supported.
func TestFitGatesToServerCanTurnTheGateOff(t *testing.T) {
	gates := utilfeature.DefaultMutableFeatureGate.DeepCopy()
	if _, err := FitGatesToServer(klog.Background(), gates, fake.NewClientset().Discovery()); err != nil || gates.Enabled(features.DRADeviceTaintRules) {
		t.Errorf("the gate is on: %t, and the error is %v; want it off", gates.Enabled(features.DRADeviceTaintRules), err)
	}
}
