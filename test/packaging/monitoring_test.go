//go:build packaging

package packaging_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestAlerts(t *testing.T) {
	t.Parallel()
	run(t, "bin/promtool", "check", "rules", "manifests/monitoring/alerts.yaml")
	run(t, "bin/promtool", "test", "rules", "test/packaging/testdata/alerts_test.yaml")
	tested := read(t, "testdata/alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "../../manifests/monitoring/alerts.yaml"), -1) {
		if !strings.Contains(tested, "alertname: "+alert[1]) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

// promtool parses queries only as rules, so each becomes one.
func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, "../../manifests/monitoring/dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("%d panels: %v", len(dashboard.Panels), err)
	}
	variables := strings.NewReplacer("$job", "zonewise", "$__rate_interval", "2m")
	rules := []byte("groups:\n- name: dashboard\n  rules:\n")
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules = fmt.Appendf(rules, "  - {record: panel_%d_%d, expr: %q}\n", i, j, variables.Replace(target.Expr))
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, rules, 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "bin/promtool", "check", "rules", path)
}

func TestPlainMonitoringApplies(t *testing.T) {
	t.Parallel()
	c := emptyCluster(t)
	c.Kubectl("apply", "-f", "test/packaging/testdata/monitoring-crds.yaml", "-f", "manifests/namespace.yaml")
	c.Kubectl("wait", "--for=condition=Established", "crd", "--all")
	c.Kubectl("apply", "-k", "manifests")
	c.Kubectl("apply", "-k", "manifests/monitoring")
	field := func(object, path string) string {
		return c.Kubectl("get", object, "--namespace=zonewise-system", "--output=jsonpath={"+path+"}")
	}
	// The chain by which Prometheus finds the pods.
	expect(t, "the ServiceMonitor's selector", field("service/zonewise", ".metadata.labels"), field("servicemonitor/zonewise", ".spec.selector.matchLabels"))
	expect(t, "the ServiceMonitor's port", field("service/zonewise", ".spec.ports[0].name"), field("servicemonitor/zonewise", ".spec.endpoints[0].port"))
	expect(t, "the Service's selector", field("deployment/zonewise", ".spec.template.metadata.labels"), field("service/zonewise", ".spec.selector"))
	expect(t, "the Service's port", field("deployment/zonewise", "..containers[0].ports[0].name"), field("service/zonewise", ".spec.ports[0].targetPort"))
	expect(t, "the dashboard", read(t, "../../manifests/monitoring/dashboard.json"), field("configmap/zonewise-dashboard", `.data.zonewise\.json`))
}
