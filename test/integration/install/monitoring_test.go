package install_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim/aws"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(cluster.Path(path))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// found returns the first group of each match.
func found(pattern, text string) []string {
	var all []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

// queries returns those of the alerts and the dashboard.
func queries(t *testing.T) []string {
	t.Helper()
	type query struct{ Expr string }
	var alerts struct{ Groups []struct{ Rules []query } }
	var dashboard struct{ Panels []struct{ Targets []query } }
	if err := yaml.Unmarshal(read(t, "manifests/monitoring/alerts.yaml"), &alerts); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(read(t, "manifests/monitoring/dashboard.json"), &dashboard); err != nil {
		t.Fatal(err)
	}
	all := alerts.Groups[0].Rules
	for _, panel := range dashboard.Panels {
		all = append(all, panel.Targets...)
	}
	texts := make([]string, len(all))
	for i := range all {
		texts[i] = all[i].Expr
	}
	return texts
}

// unserved names what a query reads and the scheduler lacks. Every selector in a query has braces, since it names the job.
func unserved(query, served string) []string {
	metrics := found(`(\w+)\{`, query)
	if len(metrics) == 0 {
		return []string{"any metric in " + query}
	}
	labels := found(`(\w+)(?:=|!=|=~)"`, query)
	for _, list := range found(`by \(([^)]*)\)`, query) {
		labels = append(labels, strings.Split(list, ", ")...)
	}
	var missing []string
	for _, metric := range metrics {
		// Prometheus itself adds the metric up and the label job.
		if metric == "up" {
			continue
		}
		samples := found(`(?m)^`+metric+`([{ ].*)$`, served)
		if len(samples) == 0 {
			missing = append(missing, metric)
			continue
		}
		for _, label := range labels {
			if label != "job" && !slices.Contains(found(`(\w+)="`, samples[0]), label) {
				missing = append(missing, metric+"{"+label+"}")
			}
		}
	}
	return missing
}

func TestEveryNamedMetricIsServed(t *testing.T) {
	c := cluster.Case(t)
	cloud := aws.Start(nil)
	defer cloud.Close()
	cloud.Inject(aws.Describe, aws.Denied, aws.Always)
	scheduler := c.Run(rig.Scheduler{Serve: true, LeaderElect: true, Env: cloud.Env(), Args: []string{"--discover=aws", "--discover-aws-tags=cluster"}})

	// One pod gets its node, one goes on waiting for a zone, and one is held by a limit.
	c.Create(fx.Class(fx.DefaultClass), fx.CostlyClass(), fx.Group("workers", zoneB, zoneC), fx.Node("a1", zoneA).WithSlots(0))
	for name, zone := range map[string]string{"limited": zoneA, "served": zoneB, "waiting": zoneC} {
		c.Create(fx.CostlyDisk(name, zone), fx.Pod(name, name))
	}
	c.Requested(zoneB, zoneC)
	c.Create(fx.Node("b1", zoneB))
	c.Bound("served", "b1")

	all := queries(t)
	documented := sets.New(found("(?m)^\\| `(zonewise_\\w+)`", string(read(t, "docs/monitoring.md")))...)
	c.Eventually(func() error {
		served, err := scheduler.Get(t.Context(), "/metrics")
		if err != nil {
			return err
		}
		missing := sets.New[string]()
		for _, query := range all {
			missing.Insert(unserved(query, served)...)
		}
		odd := documented.SymmetricDifference(sets.New(found(`# TYPE (zonewise_\w+)`, served)...))
		if len(missing)+len(odd) > 0 {
			return fmt.Errorf("not served: %v; only in docs/monitoring.md, or only served: %v", sets.List(missing), sets.List(odd))
		}
		return nil
	})
}

func TestRunbookCoversEachEventAndAlert(t *testing.T) {
	events := found(`EventReason = "(\w+)"`, string(read(t, "pkg/apis/v1alpha1/keys.go")))
	alerts := found(`alert: (\w+)`, string(read(t, "manifests/monitoring/alerts.yaml")))
	entries := sets.New(found(`(?m)^### (\w+)$`, string(read(t, "docs/runbook.md")))...)
	if odd := entries.SymmetricDifference(sets.New(events...).Insert(alerts...)); len(odd) > 0 || len(entries) == 0 {
		t.Errorf("only in docs/runbook.md, or missing from it: %v", sets.List(odd))
	}
}
