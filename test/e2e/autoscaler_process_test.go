//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/story"
)

// These stand in for the autoscaler's defaults of ten seconds, five minutes and ten minutes.
const (
	scanInterval = time.Second
	backoffTime  = 20 * time.Second
	unneededTime = 5 * time.Second
)

// A provider connects Cluster Autoscaler to a story's cloud.
type provider struct {
	args, env []string
	// objects are in the cluster while the story lasts.
	objects []client.Object
	// ready holds once the objects are in effect, and stop ends what the provider serves.
	ready rig.Condition
	stop  func()
}

// clusterAutoscaler is the real one, as a story.Autoscaler. Its flags cannot
// change while it runs, so it starts afresh whenever scale-down is turned on or off.
type clusterAutoscaler struct {
	binary string
	stage  *story.Stage
	provider

	// process is the latest to have been started.
	process *rig.Process
	running bool
}

func (a *clusterAutoscaler) setUp(ctx context.Context, stage *story.Stage, newProvider func(context.Context, *story.Stage) (provider, error)) (err error) {
	a.stage = stage
	if a.provider, err = newProvider(ctx, stage); err != nil {
		return err
	}
	a.objects = append(a.objects, a.priorities())
	if err := stage.Cluster.Create(ctx, fx.Raw(a.objects)); err != nil || a.ready == nil {
		return err
	}
	return stage.Await(ctx, a.ready)
}

// priorities ranks the groups of the story's preferred pools first, and otherwise all in the order listed.
// With no preferred pool the ranks only break the ties of least-waste, which the autoscaler would leave to chance.
func (a *clusterAutoscaler) priorities() *v1.ConfigMap {
	groups := a.stage.World.Cloud.Groups()
	var ranked []string
	for _, prefix := range append(slices.Clone(a.stage.Story.Priorities), "") {
		for _, group := range groups {
			if strings.HasPrefix(group.Name, prefix) && !slices.Contains(ranked, group.Name) {
				ranked = append(ranked, group.Name)
			}
		}
	}
	var text strings.Builder
	for i, name := range ranked {
		fmt.Fprintf(&text, "%d: ['^%s$']\n", len(ranked)-i, regexp.QuoteMeta(name))
	}
	return configMap("cluster-autoscaler-priority-expander", "priorities", text.String())
}

func configMap(name, key, value string) *v1.ConfigMap {
	return &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}, Data: map[string]string{key: value}}
}

// start returns once the autoscaler has read the cloud and begun its first loop.
func (a *clusterAutoscaler) start(ctx context.Context, flags ...string) error {
	port, err := rig.FreePort()
	if err != nil {
		return err
	}
	expander := "least-waste,priority"
	if a.stage.Story.Priorities != nil {
		expander = "priority"
	}
	process, err := a.stage.Cluster.Spawn(a.binary, a.env, slices.Concat(a.args, flags, []string{
		"--kubeconfig=" + a.stage.Cluster.Kubeconfig, fmt.Sprintf("--address=127.0.0.1:%d", port),
		"--leader-elect=false", "--write-status-configmap=false", "--kube-client-qps=100", "--kube-client-burst=200", "--v=4",
		"--expander=" + expander, "--scan-interval=" + scanInterval.String(),
		"--initial-node-group-backoff-duration=" + backoffTime.String(), "--max-node-group-backoff-duration=" + backoffTime.String(),
	})...)
	if err != nil {
		return err
	}
	a.process, a.running = process, true
	return a.stage.Await(ctx, func() error {
		if err := a.alive(); err != nil || strings.Contains(process.Output(), "Starting main loop") {
			return err
		}
		return errors.New("the autoscaler has not begun its first loop")
	})
}

func (a *clusterAutoscaler) alive() error {
	if status, exited := a.process.Exited(); exited {
		return rig.Final(fmt.Errorf("the autoscaler exited with status %d", status))
	}
	return nil
}

// ScaleUp leaves scale-down at its default of ten minutes, which no act lasts.
func (a *clusterAutoscaler) ScaleUp(ctx context.Context, _ time.Duration) error {
	if a.running {
		return a.alive()
	}
	return a.start(ctx)
}

// ScaleDown returns when, for twice the time that a node may be unneeded, none has been found so.
func (a *clusterAutoscaler) ScaleDown(ctx context.Context, _ []string) error {
	a.Pause()
	defer a.Pause()
	if err := a.start(ctx, "--scale-down-unneeded-time="+unneededTime.String(), "--scale-down-delay-after-add=0s",
		"--unremovable-node-recheck-timeout="+scanInterval.String(), "--node-delete-delay-after-taint="+scanInterval.String()); err != nil {
		return err
	}
	return a.stage.Await(ctx, func() error {
		return rig.Consistently(ctx, 2*unneededTime, func() error { return errors.Join(a.alive(), a.noNodeIsLeaving(ctx)) })
	})
}

func (a *clusterAutoscaler) noNodeIsLeaving(ctx context.Context) error {
	var nodes v1.NodeList
	if err := a.stage.Cluster.Client.List(ctx, &nodes); err != nil {
		return err
	}
	for i := range nodes.Items {
		for _, taint := range nodes.Items[i].Spec.Taints {
			if taint.Key == "DeletionCandidateOfClusterAutoscaler" || taint.Key == "ToBeDeletedByClusterAutoscaler" {
				return fmt.Errorf("%s has the taint %s", nodes.Items[i].Name, taint.Key)
			}
		}
	}
	return nil
}

// Pause kills it, since on a gentler signal the kwok provider deletes all its nodes.
func (a *clusterAutoscaler) Pause() {
	if a.running {
		a.process.Kill()
		a.running = false
	}
}

func (a *clusterAutoscaler) Close(ctx context.Context) error {
	a.Pause()
	var errs []error
	for _, object := range a.objects {
		errs = append(errs, client.IgnoreNotFound(a.stage.Cluster.Client.Delete(ctx, object)))
	}
	if a.stop != nil {
		a.stop()
	}
	return errors.Join(errs...)
}

func (a *clusterAutoscaler) tail() string {
	if a.process == nil {
		return "It was never started."
	}
	return a.process.Tail(30)
}
