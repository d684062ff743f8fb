package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
	"zonewise.dev/zonewise/test/sim/autoscaler"
	"zonewise.dev/zonewise/test/sim/aws"
	"zonewise.dev/zonewise/test/story"
)

const (
	sandboxDir = ".sandbox"
	// The autoscaler scans ten times as often as the real one, so it removes an unneeded node after a minute.
	sandboxScan = autoscaler.ScanInterval / 10
	sandboxBoot = 2 * time.Second
)

const welcome = `The sandbox is running. It has one node, in us-east-1a, and the class gp3.
In another terminal, from this directory:

  export KUBECONFIG="$PWD/.sandbox/kubeconfig" PATH="$PWD/bin:$PATH"
  kubectl apply -f manifests/examples/spread-statefulset.yaml
  kubectl get pods,nodes,nodegroups -o wide
  kubectl zonewise zones

Pods that do not name zonewise go to stock kube-scheduler. The simulated cloud
gets a group for each NodeGroup that you apply, and the autoscaler removes an
unneeded node after a minute. The schedulers' logs are in .sandbox/.
Ctrl-C stops everything and removes that directory.
`

type sandbox struct {
	cluster *rig.Cluster
	cloud   *sim.Cloud
	aws     *aws.Server
}

func runSandbox(ctx context.Context, out *screen) (err error) {
	out.progress("starting the control plane")
	cluster, err := rig.Start(ctx, rig.Options{
		Install:     rig.Manifests,
		Controllers: []string{"statefulset", "deployment", "replicaset", "ephemeral-volume", "garbagecollector", "namespace"},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop(), os.RemoveAll(cluster.Path(sandboxDir))) }()

	world, err := sim.Start(ctx, cluster.Kube)
	if err != nil {
		return err
	}
	defer world.Stop()
	complain := func(err error) { fmt.Fprintln(os.Stderr, "sandbox:", err) }
	s := &sandbox{cluster: cluster, cloud: world.Cloud, aws: story.StartAWS(world.Cloud, complain)}
	defer s.aws.Close()

	out.progress("starting the schedulers")
	schedulers, err := s.furnish(ctx)
	if err != nil {
		return err
	}
	model, err := autoscaler.New(ctx, cluster.Kube, world.Cloud)
	if err != nil {
		return err
	}
	model.ScaleDown = true
	out.line(welcome)

	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer running.Wait()
	defer cancel()
	running.Go(func() { model.Run(ctx, sandboxScan, complain) })
	for {
		if err := s.mirrorGroups(ctx); err != nil && ctx.Err() == nil {
			complain(err)
		}
		if err := alive(schedulers...); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(sandboxScan / 4):
		}
	}
}

// furnish starts both schedulers and the first node, and writes the sandbox's directory.
func (s *sandbox) furnish(ctx context.Context) (schedulers []*rig.Process, err error) {
	class := fx.Class(fx.DefaultClass)
	class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	if err := s.cluster.Create(ctx, fx.Driver(fx.EBS), class, fx.Node("first", "us-east-1a")); err != nil {
		return nil, err
	}

	links := map[string]string{"kubeconfig": s.cluster.Kubeconfig}
	for log, stock := range map[string]bool{"zonewise.log": false, "kube-scheduler.log": true} {
		scheduler, err := s.cluster.StartScheduler(ctx, story.Scheduler(stock, s.aws))
		if err != nil {
			return nil, err
		}
		schedulers, links[log] = append(schedulers, scheduler), scheduler.Log
		if err := rig.Eventually(ctx, func() error {
			if err := alive(scheduler); err != nil {
				return rig.Final(err)
			}
			_, err := scheduler.Get(ctx, "/readyz")
			return err
		}); err != nil {
			return nil, err
		}
	}

	dir := s.cluster.Path(sandboxDir)
	err = errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
	for name, target := range links {
		err = errors.Join(err, os.Symlink(target, filepath.Join(dir, name)))
	}
	return schedulers, err
}

func alive(schedulers ...*rig.Process) error {
	for _, scheduler := range schedulers {
		if status, exited := scheduler.Exited(); exited {
			return fmt.Errorf("a scheduler exited with status %d:\n%s", status, scheduler.Tail(15))
		}
	}
	return nil
}

// mirrorGroups gives the cloud the groups that each NodeGroup describes. Cluster Autoscaler stands in for Karpenter.
func (s *sandbox) mirrorGroups(ctx context.Context) error {
	var groups v1alpha1.NodeGroupList
	if err := s.cluster.Client.List(ctx, &groups); err != nil {
		return err
	}
	for i := range groups.Items {
		spec := &groups.Items[i].Spec
		pool := story.Pool{Group: likeNodeGroup(&groups.Items[i])}
		switch spec.ScaleUp.Method {
		case v1alpha1.MethodNone:
			continue
		case v1alpha1.MethodPinned, v1alpha1.MethodKarpenter:
			pool.PerZone = true
		case v1alpha1.MethodAWSLaunch:
			pool.Name = spec.ScaleUp.AutoScalingGroup
			s.aws.SetGroup(aws.Group{Name: pool.Name, Zones: pool.Zones, MaxSize: sim.DefaultMaxSize})
		case v1alpha1.MethodWalk:
		}
		for _, group := range pool.Groups() {
			s.cloud.SetGroup(group)
		}
	}
	return nil
}

func likeNodeGroup(from *v1alpha1.NodeGroup) sim.Group {
	group := sim.Group{Name: from.Name, Zones: from.Spec.Zones, Labels: v1alpha1.LabelSet(from.Spec.Labels), BootDelay: sandboxBoot}
	for _, taint := range from.Spec.Taints {
		group.Taints = append(group.Taints, v1.Taint{Key: taint.Key, Value: string(taint.Value), Effect: taint.Effect})
	}
	if cpu, stated := from.Spec.Allocatable[v1.ResourceCPU]; stated {
		group.CPU = cpu.String()
	}
	if memory, stated := from.Spec.Allocatable[v1.ResourceMemory]; stated {
		group.Memory = memory.String()
	}
	return group
}
