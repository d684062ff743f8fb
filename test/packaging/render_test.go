//go:build packaging

package packaging_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestPlainManifestsAreCurrent(t *testing.T) {
	out := t.TempDir()
	run(t, "make", "manifests", "MANIFESTS="+out)
	// Versions of helm differ in their blank lines.
	lines := func(path ...string) []string {
		return strings.FieldsFunc(read(t, filepath.Join(path...)), func(r rune) bool { return r == '\n' })
	}
	for _, name := range []string{"zonewise.yaml", "admission/policy.yaml", "monitoring/monitoring.yaml"} {
		expect(t, name+" is out of date: run `make manifests`", lines(out, name), lines("../../manifests", name))
	}
}

func TestChartPassesLint(t *testing.T) {
	run(t, "bin/helm", "lint", "--strict", chart, "--values", values, "--set=admissionPolicy.enabled=false")
}

func TestANewRoleRestartsThePods(t *testing.T) {
	deployment := func(role string) string {
		return run(t, "bin/helm", "template", chart, "--kube-version=1.34.1", "--show-only=templates/deployment.yaml", "--set=serviceAccount.annotations.role="+role)
	}
	if deployment("one") == deployment("other") {
		t.Error("the ServiceAccount's annotations do not change the Deployment")
	}
}

func TestValues(t *testing.T) {
	const digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	tests := map[string]struct {
		args                        string
		want, wantAbsent, wantError string
	}{
		"digest before tag":    {args: "--set=image.tag=v1,image.digest=" + digest, want: "zonewise-scheduler@" + digest},
		"own priority class":   {args: "--set=priorityClassName=mine", want: `priorityClassName: "mine"`, wantAbsent: "kind: PriorityClass"},
		"no disruption budget": {args: "--set=podDisruptionBudget.enabled=false", wantAbsent: "PodDisruptionBudget"},
		"CRDs managed apart":   {args: "--set=crds.install=false,presets={gce}", want: "kind: VolumeLimit", wantAbsent: "helm.sh/hook"},
		"one source's rights":  {args: "--set=discovery.sources={karpenter}", want: "nodepools", wantAbsent: "machinedeployments"},
		"selector is kept":     {args: `--set=podLabels.app\.kubernetes\.io/name=other`, wantAbsent: "name: other"},
		"beta admission API": {
			args: "--set=admissionPolicy.enabled=true --api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy",
			want: "apiVersion: admissionregistration.k8s.io/v1beta1",
		},

		"no admission API":    {args: "--set=admissionPolicy.enabled=true", wantError: "set schedulerName"},
		"misspelt value":      {args: "--set=replicaCount=3", wantError: "replicaCount"},
		"unknown source":      {args: "--set=discovery.sources={gke}", wantError: "cluster-api"},
		"aws with no tags":    {args: "--set=discovery.sources={aws}", wantError: "discovery.awsTags"},
		"unknown preset":      {args: "--set=presets={aws}", wantError: "gce"},
		"group with no zones": {args: "--set=nodeGroups.db.maxNodes=3", wantError: "zones"},
		"replaced plugin":     {args: "--set=pluginArgs.PodTopologySpread.defaultingType=List", wantError: "ZoneSpread"},
		"old Kubernetes":      {args: "--kube-version=1.33.5", wantError: ">=1.34"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			args := append([]string{"template", chart, "--kube-version=1.34.1-eks-1"}, strings.Fields(test.args)...)
			out, err := command(t.Context(), "bin/helm", args...)
			if (err != nil) != (test.wantError != "") {
				t.Fatalf("got the error %v, want %q", err, test.wantError)
			}
			expectText(t, "the error", test.wantError, fmt.Sprint(err))
			expectText(t, "the output", test.want, out)
			if test.wantAbsent != "" && strings.Contains(out, test.wantAbsent) {
				t.Errorf("the output has %q", test.wantAbsent)
			}
		})
	}
}
