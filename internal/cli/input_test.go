package cli_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/internal/cli"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

func kindOf(object client.Object) string { return object.GetObjectKind().GroupVersionKind().Kind }

func without(objects []client.Object, kinds ...string) []client.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o client.Object) bool { return slices.Contains(kinds, kindOf(o)) })
}

func TestFormsOfADump(t *testing.T) {
	objects := objectsOf(troubled()...)
	asJSON := func(value any) string { return string(must(json.MarshalIndent(value, "", "    "))) + "\n" }
	each := func(format func(any) string, separator string) string {
		var texts []string
		for _, object := range objects {
			texts = append(texts, format(object))
		}
		return strings.Join(texts, separator)
	}
	whole, half := asYAML(listOf(objects)), len(objects)/2
	nodesAlone := slices.DeleteFunc(slices.Clone(objects), func(o client.Object) bool { return kindOf(o) != "Node" })
	const strangers = `---
apiVersion: v1
kind: ConfigMap
metadata: {name: notes}
data:
  text: |
    ---
    items:
    - kind: Pod
---
apiVersion: other.example.com/v1
kind: NodeGroup
metadata: {name: theirs}
spec: {zones: 7}
`
	want := run(t, whole, "audit")
	for name, input := range map[string]string{
		"a JSON List":                 asJSON(listOf(objects)),
		"a JSON array":                asJSON(objects),
		"JSON objects in a row":       each(asJSON, ""),
		"JSON Lists in a row":         asJSON(listOf(objects[:half])) + asJSON(listOf(objects[half:])),
		"documents":                   "# saved on Monday\n---\n" + each(asYAML, "--- # next\n") + "---\n",
		"documents with no separator": each(asYAML, ""),
		"Lists appended to one file":  asYAML(listOf(objects[:half])) + asYAML(listOf(nil)) + asYAML(listOf(objects[half:])),
		"flow style":                  "---\n" + asJSON(listOf(objects)),
		"indented items":              regexp.MustCompile(`(?m)^([- ] )`).ReplaceAllString(whole, "  $1"),
		"CRLF":                        strings.ReplaceAll(whole, "\n", "\r\n"),
		"a byte order mark":           "\ufeff" + asJSON(listOf(objects)),
		"PowerShell's UTF-16":         must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(whole)),
		"no last line end":            strings.TrimSpace(whole),
		"unknown kinds":               whole + strangers,
		"everything twice":            whole + whole,
		"the API server's own list": asJSON(listOf(without(objects, "Node"))) +
			`{"kind": "NodeList", "apiVersion": "v1", "items": ` + strings.ReplaceAll(asJSON(nodesAlone), `"kind": "Node",`, "") + "}",
	} {
		t.Run(name, func(t *testing.T) { expect(t, "the result", want, run(t, input, "audit")) })
	}
	t.Run("two files", func(t *testing.T) {
		first := file(t, asJSON(listOf(objects[:half])))
		got := run(t, asYAML(listOf(objects[half:])), "audit", "-f", first)
		// The file's long name makes a command go on in the next line.
		got.Out = strings.ReplaceAll(got.Out, "\\\n      ", "")
		expect(t, "the result", result{want.Status, strings.ReplaceAll(want.Out, "-f -", "-f "+first+" -f -"), want.Err}, got)
	})
}

func TestGapsAreWarnedOf(t *testing.T) {
	pooled := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: fx.EBS}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}}
	for kind, tc := range map[string]struct {
		cluster fx.Objects
		want    string
	}{
		"CSINode":               {troubled(), "kubectl get -A -o yaml csinodes"},
		"StatefulSet":           {troubled(), "kubectl get -A -o yaml statefulsets"},
		"NodeGroup":             {ordering(), "kubectl get zonewise -o yaml"},
		"VolumeAttributesClass": {fx.Objects{plainDisk("data").WithAttributes("fast")}, "kubectl get -A -o yaml volumeattributesclasses"},
		"CSIStorageCapacity":    {fx.Objects{fx.Raw{pooled}}, "kubectl get -A -o yaml csistoragecapacities"},
	} {
		r := run(t, asYAML(listOf(without(objectsOf(tc.cluster...), kind))), "zones")
		expect(t, "the status without "+kind, cli.ExitFine, r.Status)
		expectWords(t, r.Err, "warning: ", tc.want)
	}
}

func TestADumpOfOneNamespaceIsWarnedOf(t *testing.T) {
	for namespace, want := range map[string]bool{"shop": true, metav1.NamespaceDefault: false} {
		r := run(t, dump(nodes("a"), plainDisk("data"), fx.Raw{plainDisk("other").InNamespace(namespace).Volume}), "audit")
		expect(t, "a warning of a volume of "+namespace, want, strings.Contains(r.Err, "claims in shop, but no claim from there, so it seems saved without -A"))
		expect(t, "a last line on it", want, strings.Contains(r.Out, "Not all was checked"))
	}
}

func TestALimitOfAnUnusedDriverIsWarnedOf(t *testing.T) {
	limits := file(t, dump(fx.Limit("ours").WithMaxVolumes(1).With(func(s *v1alpha1.VolumeLimitSpec) { s.Driver = "ebs.csi.aws" })))
	expectWords(t, run(t, dump(troubled()...), "audit", "--limits", limits).Err, "No claim has the driver ebs.csi.aws,")
}

func TestAnImpossibleNamespaceIsWarnedOf(t *testing.T) {
	expectWords(t, run(t, dump(nodes("a"), running(stock("web").InNamespace("Shop"), "a1")), "zones").Err, `namespace "Shop", which no cluster can have`)
}

func TestALimitThatSelectsNoNodeIsWarnedOf(t *testing.T) {
	for zone, want := range map[string]bool{"a": false, "typo": true} {
		limits := file(t, dump(fx.Limit("ours").WithMaxVolumes(9).With(func(s *v1alpha1.VolumeLimitSpec) {
			s.NodeSelector = &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{fx.ZoneKey: v1alpha1.LabelValue(zone)}}
		})))
		r := run(t, dump(nodes("a"), plainDisk("data")), "audit", "--limits", limits)
		expect(t, "a warning of zone "+zone, want, strings.Contains(r.Err, `No node matches the nodeSelector "`+fx.ZoneKey+"="+zone))
	}
}

func TestErrors(t *testing.T) {
	objects := objectsOf(troubled()...)
	whole := asYAML(listOf(objects))
	lacking := func(kinds ...string) string { return asYAML(listOf(without(objects, kinds...))) }
	limit := func(spec string) string {
		return "audit -f - --limits " + file(t, "apiVersion: zonewise.dev/v1alpha1\nkind: VolumeLimit\nmetadata: {name: ours}\nspec: {"+spec+"}\n")
	}
	twins := dump(stock("db").InNamespace("one"), stock("db").InNamespace("two"), fx.StatefulSet(stock("db").InNamespace("one"), 0))
	const audit, command = "audit -f -", "kubectl get -A -o yaml ns,no,po,pvc,pv,sc,"
	for name, tc := range map[string]struct {
		input, line string
		wantWords   []string
	}{
		"no cluster":                  {"", "audit", []string{"no cluster is configured"}},
		"no cluster, for why":         {"", "why db", []string{"no cluster is configured"}},
		"a wrong context":             {"", "preflight --context=prod", []string{`"prod"`, "get-contexts"}},
		"no kubeconfig":               {"", "init --kubeconfig=absent", []string{"kubeconfig", "absent"}},
		"no file":                     {"", "audit -f absent.yaml", []string{"cannot read absent.yaml"}},
		"an empty directory":          {"", "audit -f " + t.TempDir(), []string{"no file named .yaml", command}},
		"an empty dump":               {"", audit, []string{"has no pods and no nodes", command}},
		"no nodes":                    {lacking("Node"), audit, []string{"has no nodes;", command}},
		"no pods":                     {lacking("Pod", "Namespace"), audit, []string{"has no pods;", command}},
		"no claims":                   {lacking("PersistentVolumeClaim"), "zones -f -", []string{"has no persistentvolumeclaims;", command}},
		"no volumes":                  {lacking("PersistentVolume"), "why search -f -", []string{"has no persistentvolumes;", command}},
		"no classes":                  {lacking("StorageClass", "Namespace"), audit, []string{"has no storageclasses;", command}},
		"YAML cut short":              {whole[:len(whole)/2], audit, []string{"ends in the middle of a List"}},
		"JSON cut short":              {string(must(json.Marshal(listOf(objects))))[:900], audit, []string{"ends in the middle"}},
		"bad YAML":                    {"apiVersion: v1\nitems:\n- kind: Pod\n  a: b: c\nkind: List\n", audit, []string{"line 4 is not valid YAML"}},
		"bad JSON":                    {`{"kind": "List", "items": [{"kind": }]}`, audit, []string{"after byte", "invalid character"}},
		"a table":                     {"NAME READY STATUS\ndb-0 0/1 Pending\n", audit, []string{"a table that kubectl get prints", command}},
		"a description":               {"Name:         db-0\nNamespace:    shop\n", audit, []string{"kubectl describe", command}},
		"names":                       {"pod/db-0\npod/db-1\n", audit, []string{"-o name", command}},
		"kubectl's error":             {"error: the server doesn't have a resource type \"zonewise\"\n", audit, []string{"an error message of kubectl", command}},
		"an etcd snapshot":            {strings.Repeat("\x00", 16) + "\xed\xda\x0c\xed\x02", audit, []string{"an etcd snapshot", command}},
		"a code block":                {"```yaml\n" + whole + "```\n", audit, []string{"Markdown"}},
		"tabs":                        {strings.ReplaceAll(whole, "\n  ", "\n\t"), audit, []string{"not valid YAML"}},
		"xz":                          {"\xfd7zXZ\x00\x00\x04", audit, []string{"xz -dc"}},
		"other YAML":                  {"replicas: 3\n", audit, []string{"line 1", "not a Kubernetes object", command}},
		"items of no kind":            {"apiVersion: v1\nitems:\n- metadata: {name: a}\nkind: List\n", audit, []string{"not a Kubernetes object"}},
		"an endless line":             {strings.Repeat("x", 65<<20), audit, []string{"over 64 MiB"}},
		"an argument that is no file": {whole, "audit -f - absent.yaml", []string{"takes no argument"}},
		"a wrong type":                {"apiVersion: v1\nkind: Pod\nmetadata: {name: db}\nspec: {priority: high}\n", audit, []string{`Pod "db"`, "spec.priority must be"}},
		"an unknown pod":              {whole, "why nobody -f -", []string{`no pod "nobody"`}},
		"a pod elsewhere":             {whole, "why search -n shop -f -", []string{`no pod "search" in namespace "shop"`}},
		"two such pods":               {twins, "why db -f -", []string{"one, two", "-n"}},
		"two such workloads":          {twins, "zones db -n one -f -", []string{"both a Pod and a StatefulSet"}},
		"an unknown workload":         {whole, "zones deploy/kafka -f -", []string{`no workload "deploy/kafka"`}},
		"a wrong namespace":           {whole, "audit -n shpo -f -", []string{`"shpo" does not exist`}},
		"no pod named":                {"", "why", []string{"one pod", "--help"}},
		"an unknown command":          {"", "adit", []string{"unknown command", "audit"}},
		"another word for why":        {"", "explain db", []string{"unknown command", "why"}},
		"an unknown format":           {"", "audit -o xml", []string{"json or yaml"}},
		"an unknown check":            {"", "audit --ignore Nope", []string{"Nope", "PodStuck"}},
		"a wrong percentage":          {"", "audit --near-percent 0", []string{"1 to 100"}},
		"no limit":                    {whole, "audit -f - --limits " + file(t, whole), []string{"has no VolumeLimit"}},
		"a misspelt limit":            {whole, limit("driver: d, maxVolume: 3"), []string{`VolumeLimit "ours"`, "spec.maxVolume"}},
		"a misspelt kind":             {whole, "audit -f - --limits " + file(t, "{apiVersion: zonewise.dev/v1alpha1, kind: Volumelimit}"), []string{`no kind "Volumelimit"`}},
		"a bad time":                  {"{apiVersion: v1, kind: Node, metadata: {creationTimestamp: today, name: a1}}", audit, []string{`Node "a1"`, `"today" must be written like`}},
		"an idle limit":               {whole, limit("driver: d"), []string{"limits nothing"}},
		"a negative limit":            {whole, limit("maxVolumes: -1"), []string{"spec.driver", "spec.maxVolumes", "negative"}},
		"a limit in TB":               {whole, limit("driver: d, maxBytes: 3TB"), []string{"spec.maxBytes", "3Ti"}},
		"an endless limit":            {whole, limit(`driver: d, maxBytes: "1e999999999"`), []string{"spec.maxBytes"}},
		"a bad selector":              {whole, limit("driver: d, maxVolumes: 1, nodeSelector: {matchExpressions: [{key: a, operator: Is}]}"), []string{"spec.nodeSelector"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := runLine(t, tc.input, strings.Fields("kubectl-zonewise "+tc.line)...)
			if r.Status != cli.ExitError || r.Out != "" || !strings.HasPrefix(r.Err, "error: ") || strings.Count(r.Err, "\n") != 1 {
				t.Errorf("want one line and the status 2, got %+v", r)
			}
			expectWords(t, r.Err, tc.wantWords...)
		})
	}
}

func TestWaysToNameAWorkload(t *testing.T) {
	input := dump(troubled()...)
	want := run(t, input, "zones", "kafka")
	expectWords(t, want.Out, "StatefulSet default/kafka")
	for _, words := range []string{"sts/kafka", "statefulsets.apps/kafka", "StatefulSet kafka", "default/kafka", "StatefulSet default/kafka", "kafka -n default"} {
		expect(t, words, want, run(t, input, strings.Fields("zones "+words)...))
	}
}

func TestVersionAndCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"kubectl-zonewise version":                         "kubectl zonewise version dev",
		"kubectl-zonewise --version":                       "kubectl zonewise version dev",
		"kubectl-zonewise version -o json":                 `"version": "dev"`,
		"kubectl-zonewise completion bash":                 "-F __start_kubectl-zonewise kubectl-zonewise",
		"kubectl-zonewise options":                         "--request-timeout",
		"/bin/kubectl_complete-zonewise pre":               "preflight",
		"/bin/kubectl_complete-zonewise audit --ignore No": "NodeNearLimit",
	} {
		expectWords(t, runLine(t, "", strings.Fields(line)...).Out, want)
	}
}
