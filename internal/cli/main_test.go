package cli_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"zonewise.dev/zonewise/internal/cli"
	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// now is the moment of every dump. Objects are an hour older, unless a test says otherwise.
var now = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	must(0, clientgoscheme.AddToScheme(s))
	must(0, v1alpha1.AddToScheme(s))
	return s
}()

// objectsOf adds the default namespace and class, and fills in what an API server would.
func objectsOf(all ...fx.Fixture) []client.Object {
	clock := fx.Raw{&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault, CreationTimestamp: ago(0)}}}
	var objects []client.Object
	for _, fixture := range append(fx.Objects{clock, fx.Class(fx.DefaultClass)}, all...) {
		for _, object := range fixture.Objects() {
			object = object.DeepCopyObject().(client.Object)
			object.GetObjectKind().SetGroupVersionKind(must(apiutil.GVKForObject(object, scheme)))
			if created := object.GetCreationTimestamp(); created.IsZero() {
				object.SetCreationTimestamp(ago(time.Hour))
			}
			objects = append(objects, object)
		}
	}
	return objects
}

type list struct {
	APIVersion string          `json:"apiVersion"`
	Items      []client.Object `json:"items"`
	Kind       string          `json:"kind"`
}

func listOf(objects []client.Object) list { return list{"v1", objects, "List"} }

// dump returns what kubectl get -o yaml would.
func dump(all ...fx.Fixture) string { return asYAML(listOf(objectsOf(all...))) }

func asYAML(value any) string {
	return string(must(yaml.JSONToYAML([]byte(screen.Escape(string(must(json.Marshal(value))))))))
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

type result struct {
	Status   int
	Out, Err string
}

// run gives the command a dump on standard input.
func run(t *testing.T, input string, args ...string) result {
	return runLine(t, input, append(append([]string{"kubectl-zonewise"}, args...), "-f", "-")...)
}

// runLine has no kubeconfig, so that no test can reach a cluster.
func runLine(t *testing.T, input string, line ...string) result {
	t.Setenv("KUBECONFIG", file(t, ""))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	var out, errOut strings.Builder
	status := cli.Run(t.Context(), line, genericiooptions.IOStreams{In: strings.NewReader(input), Out: &out, ErrOut: &errOut})
	return result{status, out.String(), errOut.String()}
}

func decode[T any](t *testing.T, r result) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Out), &value); err != nil {
		t.Fatalf("%v in %+v", err, r)
	}
	return value
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in:\n%s", word, text)
		}
	}
}

func expectNarrow(t *testing.T, text string) {
	t.Helper()
	for line := range strings.SplitSeq(text, "\n") {
		if len(line) > 80 {
			t.Errorf("a line has %d columns: %s", len(line), line)
		}
	}
}

// stock is a pod of the default scheduler.
func stock(name string, claims ...string) *fx.PodBuilder {
	return fx.Pod(name, claims...).ScheduledBy(v1.DefaultSchedulerName)
}

func running(pod *fx.PodBuilder, node string) *fx.PodBuilder {
	pod.Status.Phase = v1.PodRunning
	return pod.OnNode(node)
}

func refused(pod *fx.PodBuilder, reason, message string) *fx.PodBuilder {
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: reason, Message: message}}
	return pod
}

// nodes are named for their zone, and a 1.
func nodes(zones ...string) fx.Fixture {
	var all fx.Raw
	for _, zone := range zones {
		all = append(all, fx.Node(zone+"1", zone).Objects()...)
	}
	return all
}

// replicas is a StatefulSet that runs one pod in each of the zones, on the node that nodes makes there.
func replicas(template *fx.PodBuilder, zones ...string) fx.Raw {
	set := fx.StatefulSet(template, int32(len(zones)))
	all := set.Objects()
	for i, zone := range zones {
		all = append(append(all, set.ReplicaDisk(i, zone).Objects()...), running(set.Replica(i), zone+"1").Pod)
	}
	return all
}

// asleep is a StatefulSet at zero, with disks in the zones.
func asleep(template *fx.PodBuilder, zones ...string) fx.Raw {
	set := fx.StatefulSet(template, 0)
	all := set.Objects()
	for i, zone := range zones {
		all = append(all, set.ReplicaDisk(i, zone).Objects()...)
	}
	return all
}

// tenants are running pods with one disk each, on node a1.
func tenants(scheduler string, count int, disk func(name string) *fx.ClaimBuilder) fx.Raw {
	var all fx.Raw
	for i := range count {
		name := fmt.Sprint("tenant-", i)
		all = append(append(all, disk(name).Objects()...), running(fx.Pod(name, name).ScheduledBy(scheduler), "a1").Pod)
	}
	return all
}

func plainDisk(name string) *fx.ClaimBuilder { return fx.Disk(name, "a") }
func wideDisk(name string) *fx.ClaimBuilder  { return plainDisk(name).WithClass("wide") }

func wideClass() fx.Fixture {
	return fx.Class("wide").WithNodeResources("[{name: attachable-volumes-aws-ebs, quantity: 2}]")
}

func spreading(pod *fx.PodBuilder) *fx.PodBuilder { return pod.WithSpread(fx.HardSpread(pod.Name)) }

// ordered gives the group a request that is two minutes old.
func ordered(group *fx.GroupBuilder, zone string) *fx.GroupBuilder {
	group.Status.Requests = append(group.Status.Requests,
		v1alpha1.Request{ID: group.Name + "-x7k2", Zone: zone, State: v1alpha1.RequestOpen, Namespace: metav1.NamespaceDefault, OrderedAt: ago(2 * time.Minute)})
	return group
}

func failed(group *fx.GroupBuilder, zone string) *fx.GroupBuilder {
	group.Status.Zones = append(group.Status.Zones, v1alpha1.ZoneStatus{Name: zone, State: v1alpha1.ZoneUnavailable, Failures: []v1alpha1.Failure{
		{At: ago(time.Minute), Reason: v1alpha1.FailureTimeout, Message: "no usable node came within 15m"},
	}})
	return group
}
