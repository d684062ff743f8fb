package install_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

// admit sends an object as kubectl would, with a spec in YAML's flow style, and stores nothing.
// What the API server admits must also decode, or one object would stall the scheduler's informer.
func admit(t *testing.T, kind, spec string) error {
	t.Helper()
	object := &unstructured.Unstructured{}
	text := fmt.Sprintf("apiVersion: zonewise.dev/v1alpha1\nkind: %s\nmetadata: {name: x}\nspec: {%s}", kind, spec)
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	if err := cluster.Client.Create(t.Context(), object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict)); err != nil {
		return err
	}
	typed, err := cluster.Client.Scheme().New(object.GroupVersionKind())
	if err == nil {
		err = cluster.Client.Scheme().Convert(object, typed, nil)
	}
	if err != nil {
		t.Errorf("admitted, but cannot be decoded: %v", err)
	}
	return nil
}

// list joins n entries, each a format with one number.
func list(n int, format string) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(entries, ", ")
}

// largestSelector has as many entries as the CRDs allow.
func largestSelector() string {
	requirement := "{key: k%d, operator: In, values: [" + list(256, "v%062d") + "]}"
	return "{matchLabels: {" + list(32, "k%062d: v") + "}, matchExpressions: [" + list(32, requirement) + "]}"
}

type validationCase struct {
	spec string
	// wantError holds parts of the refusal. With none, the object is admitted.
	wantError []string
}

func checkValidation(t *testing.T, kind string, tests map[string]validationCase) {
	t.Helper()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			err := admit(t, kind, test.spec)
			if (err == nil) != (len(test.wantError) == 0) {
				t.Fatalf("got the error %.500v, want one with %q", err, test.wantError)
			}
			for _, part := range test.wantError {
				if !strings.Contains(err.Error(), part) {
					t.Errorf("%q lacks %q", err, part)
				}
			}
		})
	}
}

func TestNodeGroupValidation(t *testing.T) {
	zones := "[" + list(32, "z%062d") + "]"
	checkValidation(t, "NodeGroup", map[string]validationCase{
		"zones missing":         {"maxNodes: 1", []string{"spec.zones", "Required"}},
		"zones empty":           {"zones: []", []string{"spec.zones", "at least one zone"}},
		"zones in one string":   {"zones: ['a,b']", []string{"spec.zones", "one zone"}},
		"zone twice":            {"zones: [a, a]", []string{"spec.zones[1]", "Duplicate"}},
		"too many zones":        {"zones: [" + list(33, "z%d") + "]", []string{"spec.zones", "32"}},
		"misspelt field":        {"zones: [a], maxnodes: 1", []string{"spec.maxnodes", "unknown field"}},
		"unlisted kept zone":    {"zones: [a], keepZones: [b]", []string{"spec.keepZones", "spec.zones"}},
		"unlisted disabled one": {"zones: [a], disabledZones: [b]", []string{"spec.disabledZones", "spec.zones"}},
		"zone as a label":       {"zones: [a], labels: {topology.kubernetes.io/zone: a}", []string{"spec.labels", "spec.zones"}},
		"label with a space":    {"zones: [a], labels: {pool: a b}", []string{"spec.labels.pool"}},
		"taint with no effect":  {"zones: [a], taints: [{key: k}]", []string{"spec.taints[0].effect"}},
		"negative maxNodes":     {"zones: [a], maxNodes: -1", []string{"spec.maxNodes"}},
		"negative size":         {"zones: [a], allocatable: {cpu: -1}", []string{"spec.allocatable", "cpu"}},
		"size in GB":            {"zones: [a], allocatable: {memory: 32GB}", []string{"spec.allocatable.memory"}},
		"huge exponent":         {"zones: [a], allocatable: {cpu: '1e999999999'}", []string{"spec.allocatable.cpu"}},
		"unknown method":        {"zones: [a], scaleUp: {method: walk}", []string{"spec.scaleUp.method", `"Walk"`}},
		"launch with no group":  {"zones: [a], scaleUp: {method: AWSLaunch}", []string{"spec.scaleUp.autoScalingGroup"}},
		"timeout with no unit":  {"zones: [a], scaleUp: {timeout: '15'}", []string{"spec.scaleUp.timeout", "15m"}},
		"timeout of zero":       {"zones: [a], scaleUp: {timeout: 0s}", []string{"spec.scaleUp.timeout", "1s"}},
		"selector of no values": {"zones: [a], scaleUp: {namespaceSelector: {matchExpressions: [{key: k, operator: In}]}}", []string{"matchExpressions[0].values"}},

		"sizes as people write them": {spec: "zones: [a], allocatable: {cpu: 8, memory: 1.5Gi, example.com/gpu: '1', pods: 1e2}"},
		"compound timeout":           {spec: "zones: [a], scaleUp: {timeout: 1h30m}"},
		"the largest": {spec: fmt.Sprintf(
			"zones: %[1]s, keepZones: %[1]s, disabledZones: %[1]s, labels: {%s}, taints: [%s], startupTaints: [%s], allocatable: {%s}, scaleUp: {namespaceSelector: %s}",
			zones, list(64, "k%062[1]d: v%062[1]d"), list(32, "{key: k%0316d, effect: NoExecute}"), list(32, "k%0316d"),
			list(32, "example.com/r%d: '"+strings.Repeat("9", 29)+"e99'"), largestSelector())},
	})
}

func TestVolumeLimitValidation(t *testing.T) {
	checkValidation(t, "VolumeLimit", map[string]validationCase{
		"driver missing":         {"maxVolumes: 1", []string{"spec.driver", "Required"}},
		"in-tree provisioner":    {"driver: kubernetes.io/aws-ebs, maxVolumes: 1", []string{"spec.driver", "ebs.csi.aws.com"}},
		"limits nothing":         {"driver: d", []string{"maxVolumes, maxBytes or reservedVolumes"}},
		"negative slots":         {"driver: d, maxVolumes: -1", []string{"spec.maxVolumes"}},
		"negative bytes":         {"driver: d, maxBytes: -1", []string{"spec.maxBytes"}},
		"bytes in TiB":           {"driver: d, maxBytes: 3TiB", []string{"spec.maxBytes"}},
		"reserve from no cap":    {"driver: d, maxVolumes: 1, reservedBytes: 1Gi", []string{"spec.reservedBytes", "maxBytes"}},
		"parameter with no list": {"driver: d, maxVolumes: 1, parameters: {type: gp3}", []string{"spec.parameters.type", "array"}},
		"parameter of no values": {"driver: d, maxVolumes: 1, parameters: {type: []}", []string{"spec.parameters.type"}},
		"unknown operator":       {"driver: d, maxVolumes: 1, nodeSelector: {matchExpressions: [{key: k, operator: Gt}]}", []string{"matchExpressions[0].operator"}},

		"no slots":       {spec: "driver: d, maxVolumes: 0"},
		"only a reserve": {spec: "driver: d, reservedVolumes: 1"},
		"the largest": {spec: fmt.Sprintf("driver: d%062d, maxVolumes: 2147483647, maxBytes: 7Ei, parameters: {%s}, nodeSelector: %s",
			0, list(16, "k%d: ["+list(64, "v%0255d")+"]"), largestSelector())},
	})
}

func TestNodeGroupDefaults(t *testing.T) {
	c := cluster.Case(t)
	c.Create(fx.Group("bare", zoneA))
	want := v1alpha1.ScaleUp{Method: v1alpha1.MethodPinned, Timeout: &metav1.Duration{Duration: 15 * time.Minute}, MaxNodesPerHour: new(int32(20))}
	if diff := cmp.Diff(want, rig.Get[v1alpha1.NodeGroup](c, "bare").Spec.ScaleUp); diff != "" {
		t.Errorf("spec.scaleUp (-want +got):\n%s", diff)
	}
}

func TestTablesFitATerminal(t *testing.T) {
	c := cluster.Case(t)
	group := fx.Group("nodes-gke-default-pool", "us-central1-a", "us-central1-b", "us-central1-c")
	c.Create(group)
	kubectl := func(args ...string) string {
		out, err := cluster.Kubectl(t.Context(), args...)
		c.Must(err)
		return out
	}
	kubectl("patch", "nodegroup", group.Name, "--subresource=status", "--type=merge", `--patch={"status":{"unavailableZones":"us-central1-c"}}`)
	kubectl("apply", "-f", cluster.Path("manifests/presets/gce.yaml"))
	for line := range strings.SplitSeq(kubectl("get", "nodegroups")+kubectl("get", "volumelimits"), "\n") {
		if len(line) > 80 {
			t.Errorf("a line has %d columns: %s", len(line), line)
		}
	}
	if wide := kubectl("get", "nodegroups", "-o", "wide"); !strings.Contains(wide, "us-central1-b") {
		t.Errorf("want the zones in:\n%s", wide)
	}
}
