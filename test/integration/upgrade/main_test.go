// Package upgrade_test starts bin/zonewise-scheduler on a cluster that the release before it left in the middle of its work.
package upgrade_test

import (
	"os"
	"strings"
	"testing"
	"text/template"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim/aws"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { os.Exit(rig.Main(m, &cluster, rig.Options{Install: rig.Manifests})) }

const (
	oldCRD = "test/integration/upgrade/testdata/nodegroups-crd.yaml"
	newCRD = "manifests/crds/zonewise.dev_nodegroups.yaml"
)

// storage is what the pods of testdata/cluster.yaml mount. No scheduler has written to it.
func storage() []fx.Fixture {
	return []fx.Fixture{
		fx.Driver(fx.EBS), fx.Class(fx.DefaultClass), fx.CostlyClass(), fx.Limit("bytes").WithMaxBytes("15Gi").OnNodes(pool("karpenter")),
		fx.Disk("ordered", "a"), fx.Disk("failed", "d"), fx.CostlyDisk("refused", "e"), fx.Disk("walking", "h"), fx.Disk("launched", "j"),
		fx.Disk("resident", "k"), fx.Attachment("resident", "k1"), fx.Disk("limited", "k"), fx.Disk("settled", "l"),
	}
}

func pool(name string) fx.Labels { return fx.Labels{"pool": name} }

// node is of the group, and in the zone that is the first letter of its name.
func node(name, group string) *fx.NodeBuilder {
	return fx.Node(name, name[:1]).WithLabels(pool(group))
}

func startAWS(c *rig.Case) *aws.Server {
	cloud := aws.Start(nil)
	c.Cleanup(cloud.Close)
	cloud.SetGroup(aws.Group{Name: "launch-asg", Zones: []string{"i", "j"}, MaxSize: 9})
	return cloud
}

// installCRD returns once the API server goes by the file's schema. Only the new one knows of a failure's namespace.
func installCRD(c *rig.Case, path string) {
	c.Helper()
	c.Kubectl("apply", "--filename", path)
	probe := fx.Group("probe", "a")
	c.Create(probe)
	c.Eventually(rig.Equal("the new schema is in force", path == newCRD, func() (bool, error) {
		patch := `{"status":{"zones":[{"name":"a","state":"Unavailable","nodes":0,"usableNodes":0,"waitingPods":0,` +
			`"failures":[{"at":"2000-01-01T00:00:00Z","reason":"Timeout","namespace":"kept"}]}]}}`
		group := probe.DeepCopy()
		err := cluster.Client.Status().Patch(c.Context(), group, client.RawPatch(types.MergePatchType, []byte(patch)), client.DryRunAll)
		return err == nil && group.Status.Zones[0].Failures[0].Namespace == "kept", err
	}))
	c.Delete(probe)
}

// restore brings back the cluster of testdata/cluster.yaml under the old CRD, and returns the cloud with its launched instance.
func restore(c *rig.Case) *aws.Server {
	c.Helper()
	installCRD(c, oldCRD)
	c.Create(storage()...)

	// The API server chooses UIDs and creation times, so the file has references to them.
	var lastNode, latest time.Time
	uids := map[string]types.UID{}
	references := template.FuncMap{
		"uid": func(object string) types.UID { return uids[object] },
		"at": func(seconds int) string {
			at := lastNode.Add(time.Duration(seconds) * time.Second)
			if at.After(latest) {
				latest = at
			}
			return at.UTC().Format(time.RFC3339)
		},
	}
	file, err := os.ReadFile("testdata/cluster.yaml")
	c.Must(err)
	decoder := serializer.NewCodecFactory(cluster.Client.Scheme(), serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(string(file), "\n---\n") {
		var text strings.Builder
		c.Must(template.Must(template.New("object").Funcs(references).Parse(document)).Execute(&text, nil))
		decoded, kind, err := decoder.Decode([]byte(text.String()), nil, nil)
		c.Must(err)
		object := decoded.(client.Object)
		c.Create(fx.Raw{object})
		uids[kind.Kind+"/"+object.GetName()] = object.GetUID()
		if _, isNode := object.(*v1.Node); isNode {
			c.Create(fx.Raw{fx.CSINode(object.GetName(), fx.EBS, fx.DefaultSlots)})
			lastNode = object.GetCreationTimestamp().Time
		}
	}
	time.Sleep(time.Until(latest)) // No time in the cluster may be in the future.

	cloud := startAWS(c)
	if got, want := cloud.AddInstance("launch-asg", "j").ID, group(c, "launch").Requests[0].Instance; got != want {
		c.Fatalf("the cloud's instance is %s, and the request's is %s", got, want)
	}
	return cloud
}

func group(c *rig.Case, name string) *v1alpha1.NodeGroupStatus {
	c.Helper()
	return &rig.Get[v1alpha1.NodeGroup](c, name).Status
}
