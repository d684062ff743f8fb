//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/sim"
	"zonewise.dev/zonewise/test/story"
)

// The kwok provider's annotations on a node.
const (
	kwokGroup   = "cluster-autoscaler.kwok.nodegroup/name"
	kwokMaxSize = "cluster-autoscaler.kwok.nodegroup/max-count"
	kwokManaged = "kwok.x-k8s.io/node"
)

const kwokConfig = `
readNodesFrom: configmap
configmap: {name: kwok-templates}
nodes: {skipTaint: true}
nodegroups: {fromNodeAnnotationKey: ` + kwokGroup + `}
`

const noDryRuns = "the cloud does no dry runs"

// newKwokProvider gives the kwok provider a template of each group. That provider grows a group by creating a copy of
// the template. A webhook turns each copy into a machine of the simulated cloud, which chooses its zone, boots it, or has no capacity.
func newKwokProvider(ctx context.Context, stage *story.Stage) (provider, error) {
	cloud := stage.World.Cloud
	templates := v1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for _, group := range cloud.Groups() {
		// The cloud would register the node itself after this delay, so the provider's request must be through by then.
		group.BootDelay = time.Second
		cloud.SetGroup(group)
		templates.Items = append(templates.Items, *forKwok(group.Node(group.Name, group.Zones[0]).Node, &group))
	}
	text, err := json.Marshal(templates)
	if err != nil {
		return provider{}, err
	}

	server := httptest.NewTLSServer(reviewNodes(cloud))
	return provider{
		// The provider counts a group's nodes in a cache. A loop straight after a scale-up would miss the new ones, and buy them again.
		args: []string{"--cloud-provider=kwok", "--frequent-loops-enabled=false"},
		env:  []string{"KWOK_PROVIDER_MODE=local", "POD_NAMESPACE=" + metav1.NamespaceSystem},
		objects: []client.Object{
			configMap("kwok-provider-config", "config", kwokConfig), configMap("kwok-templates", "templates", string(text)), nodeWebhook(server),
		},
		ready: func() error {
			err := stage.Cluster.Client.Create(ctx, fx.Node("probe", "a").Node, client.DryRunAll)
			if err == nil || !strings.Contains(err.Error(), noDryRuns) {
				return fmt.Errorf("the webhook is not in effect: a dry run ended with %w", err)
			}
			return nil
		},
		stop: server.Close,
	}, nil
}

// forKwok makes the kwok provider take a node for a member of the group.
func forKwok(node *v1.Node, group *sim.Group) *v1.Node {
	node.TypeMeta, node.Spec.ProviderID = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, "kwok:"+node.Name
	for key, value := range map[string]string{kwokGroup: group.Name, kwokMaxSize: strconv.Itoa(group.MaxSize), kwokManaged: "fake"} {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
	}
	return node
}

func reviewNodes(cloud *sim.Cloud) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID}
		if patch, err := admitNode(cloud, review.Request); err != nil {
			review.Response.Result = &metav1.Status{Message: err.Error()}
		} else {
			review.Response.Allowed, review.Response.Patch, review.Response.PatchType = true, patch, new(admissionv1.PatchTypeJSONPatch)
		}
		_ = json.NewEncoder(w).Encode(review) // It fails only when the API server has gone.
	}
}

// admitNode returns the patch for a new node. One that the cloud does not know comes from the kwok provider, and is a purchase.
func admitNode(cloud *sim.Cloud, request *admissionv1.AdmissionRequest) (patch []byte, err error) {
	if *request.DryRun {
		return nil, errors.New(noDryRuns)
	}
	node := &v1.Node{}
	if err := json.Unmarshal(request.Object.Raw, node); err != nil {
		return nil, err
	}
	var machine sim.Machine
	machines, groups := cloud.Machines(), cloud.Groups()
	known := slices.IndexFunc(machines, func(m sim.Machine) bool { return m.Node == node.Name })
	if known >= 0 {
		machine = machines[known]
	} else if machine, err = cloud.GrowAs(node.Name, node.Annotations[kwokGroup]); err != nil {
		return nil, err
	}
	group := &groups[slices.IndexFunc(groups, func(g sim.Group) bool { return g.Name == machine.Group })]
	if known < 0 {
		node = group.Node(machine.Node, machine.Zone).Booting().Node
	}
	node = forKwok(node, group)

	var operations []map[string]any
	for path, value := range map[string]any{"/metadata/labels": node.Labels, "/metadata/annotations": node.Annotations, "/spec": node.Spec, "/status": node.Status} {
		operations = append(operations, map[string]any{"op": "add", "path": path, "value": value})
	}
	return json.Marshal(operations)
}

func nodeWebhook(server *httptest.Server) client.Object {
	return &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "cloud"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "cloud.sim.zonewise.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"}},
			}},
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
		}},
	}
}
