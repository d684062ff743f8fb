package rig_test

import (
	"os"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { os.Exit(rig.Main(m, &cluster, rig.Options{})) }

func TestSchedulerOutlastsRestarts(t *testing.T) {
	c := cluster.Case(t)
	c.Create(fx.Class("gp3"), fx.Node("a1", "a"), fx.Disk("data", "b"), fx.Pod("db", "data").ScheduledBy("other"))
	scheduler := c.Run(rig.Scheduler{Stock: true, Serve: true, Config: `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{schedulerName: other}]`})
	c.Held("db")
	c.Told("db", "FailedScheduling", "0/1 nodes")
	if metrics, err := scheduler.Get(t.Context(), "/metrics"); !strings.Contains(metrics, "scheduler_pending_pods") {
		t.Errorf("/metrics lacks the scheduler's own: %v", err)
	}

	c.Must(cluster.RestartAPIServer(t.Context()))
	c.Must(scheduler.Restart())
	c.Create(fx.Node("b1", "b"))
	c.Bound("db", "b1")
	c.Placed(map[string]int{"b": 1}, "db")
}

func TestResetRemovesWhatATestMade(t *testing.T) {
	c := cluster.Case(t)
	// The second round would meet whatever the first had left.
	for range 2 {
		set := fx.StatefulSet(fx.Pod("db").InNamespace("team").WithSpread(fx.HardSpread("db")), 1)
		c.Create(fx.Namespace("team", nil), fx.Node("a1", "a"), fx.Driver(fx.EBS), fx.PriorityClass("high", 9), set,
			fx.Group("pool", "a").WithResource(v1.ResourceCPU, "2"), fx.Limit("bytes").WithMaxBytes("1Ti"))
		c.Create(set.ReplicaDisk(0, "a"), fx.Attachment("data-db-0", "a1"),
			set.Replica(0).OnNode("a1").With(func(p *v1.Pod) { p.Finalizers = []string{"example.com/hold"} }))
		if phase := rig.Get[v1.PersistentVolumeClaim](c, "team/data-db-0").Status.Phase; phase != v1.ClaimBound {
			t.Errorf("the disk's claim is %s, want Bound", phase)
		}
		c.Must(cluster.Reset(t.Context()))
	}
}

func TestExitStatusAndOutput(t *testing.T) {
	c := cluster.Case(t)
	scheduler := c.Run(rig.Scheduler{Stock: true, Args: []string{"--no-such-flag"}})
	status, err := scheduler.Wait(t.Context())
	c.Must(err)
	if status != 1 || !strings.Contains(scheduler.Output(), "no-such-flag") {
		t.Errorf("got status %d and %q, want 1 and the flag's name", status, scheduler.Tail(3))
	}
}
