package sim_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { os.Exit(rig.Main(m, &cluster, rig.Options{})) }

func start(t *testing.T, groups ...sim.Group) (*rig.Case, *sim.World) {
	c := cluster.Case(t)
	world, err := sim.Start(t.Context(), cluster.Kube, groups...)
	c.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the simulation's last error:", world.Err())
		}
		world.Stop()
	})
	return c, world
}

func phase(c *rig.Case, pod string, want v1.PodPhase) rig.Condition {
	return rig.PodIs(c, pod, "phase", want, func(p *v1.Pod) v1.PodPhase { return p.Status.Phase })
}

func TestCloudPicksZones(t *testing.T) {
	abc := []string{"a", "b", "c"}
	tests := map[string]struct {
		group      sim.Group
		seeded     []string
		noCapacity []string
		want       []string
		wantErr    error
	}{
		"emptiest first":   {group: sim.Group{Zones: abc}, seeded: []string{"a", "a", "b"}, want: []string{"c", "b", "c", "a"}},
		"tie-break":        {group: sim.Group{Zones: abc, TieBreak: "c"}, want: []string{"c", "a", "b", "c"}},
		"falls over":       {group: sim.Group{Zones: abc}, noCapacity: []string{"a"}, want: []string{"b", "c", "b", "c"}},
		"nowhere to fall":  {group: sim.Group{Zones: abc[:1]}, noCapacity: []string{"a"}, wantErr: sim.ErrNoCapacity},
		"stops at its cap": {group: sim.Group{Zones: abc, MaxSize: 2}, seeded: []string{"b"}, want: []string{"a"}, wantErr: sim.ErrMaxSize},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			tt.group.Name = "pool"
			c, world := start(t, tt.group)
			world.SetFaults(sim.Faults{NoCapacity: tt.noCapacity})
			for _, zone := range tt.seeded {
				_, err := world.Cloud.Seed("pool", zone)
				c.Must(err)
			}
			var err error
			for range 4 {
				_, err = world.Cloud.Grow("pool")
			}
			var got []string
			for _, m := range world.Cloud.Bought() {
				got = append(got, m.Zone)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" || !errors.Is(err, tt.wantErr) {
				t.Errorf("got error %v, want %v; zones (-want +got):\n%s", err, tt.wantErr, diff)
			}
		})
	}
}

func TestLifeOfAMachine(t *testing.T) {
	c, world := start(t, sim.Group{Name: "pool", Zones: []string{"a", "b"}, BootDelay: 100 * time.Millisecond})
	c.Must(cluster.RestartAPIServer(t.Context()))
	c.Run(rig.Scheduler{Stock: true})
	c.Create(fx.Class("gp3"), fx.Claim("data"), fx.Pod("db", "data").ScheduledBy(v1.DefaultSchedulerName))
	m, err := world.Cloud.LaunchAs("i-42", "pool", "b")
	c.Must(err)
	c.Eventually(phase(c, "db", v1.PodRunning))

	if id := rig.Get[v1.Node](c, m.Node).Spec.ProviderID; !strings.HasSuffix(id, "/i-42") {
		t.Errorf("providerID %q does not end in the instance's ID", id)
	}
	disk := rig.Get[v1.PersistentVolume](c, rig.Get[v1.PersistentVolumeClaim](c, "data").Spec.VolumeName)
	if diff := cmp.Diff(fx.In(fx.ZoneKey, "b"), disk.Spec.NodeAffinity.Required.NodeSelectorTerms[0]); diff != "" {
		t.Errorf("the disk's zone (-want +got):\n%s", diff)
	}

	world.Cloud.Terminate(m.Node)
	c.Eventually(rig.Equal("what is left", "", func() (string, error) {
		return cluster.Kubectl(t.Context(), "get", "nodes,csinodes,pods,volumeattachments", "--output=name")
	}))
}

func TestPodPastALimitHangs(t *testing.T) {
	tests := map[string]struct {
		group       sim.Group
		slots, want string
	}{
		"slots":      {group: sim.Group{Slots: 1}, slots: "1", want: "1 slots"},
		"wide disks": {group: sim.Group{Slots: 3}, slots: "2", want: "3 slots"},
		"bytes":      {group: sim.Group{MaxBytes: "15Gi"}, slots: "1", want: "cap of 15Gi"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			c, world := start(t)
			c.Create(fx.Class("gp3").WithParameters(map[string]string{sim.ParameterSlots: tt.slots}), tt.group.Node("a1", "a"),
				fx.Disk("one", "a"), fx.Disk("two", "a"), fx.Pod("first", "one").OnNode("a1"))
			c.Eventually(phase(c, "first", v1.PodRunning))
			c.Create(fx.Pod("second", "two").OnNode("a1"))
			c.Told("second", sim.EventFailedAttach, tt.want)

			world.SetFaults(sim.Faults{StuckDetach: true})
			c.Delete(fx.Pod("first"))
			c.Stays(phase(c, "second", v1.PodPending))
			world.SetFaults(sim.Faults{})
			c.Eventually(phase(c, "second", v1.PodRunning))
		})
	}
}

func TestFaults(t *testing.T) {
	c, world := start(t, sim.Group{Name: "pool", Zones: []string{"a"}})
	launch := func(faults sim.Faults) string {
		world.SetFaults(faults)
		m, err := world.Cloud.Grow("pool")
		c.Must(err)
		return m.Node
	}
	broken, late := launch(sim.Faults{NeverReady: true}), launch(sim.Faults{DriverDelay: time.Hour})
	readiness := func() (string, error) {
		return cluster.Kubectl(t.Context(), "get", "nodes", broken, late, "--output=jsonpath={.items[*].status.conditions[0].status}")
	}
	c.Stays(rig.Equal("readiness", "False True", readiness))
	if drivers := rig.Get[storagev1.CSINode](c, late).Spec.Drivers; len(drivers) != 0 {
		t.Errorf("the late driver has registered: %v", drivers)
	}

	world.SetFaults(sim.Faults{FailProvisioning: true})
	c.Create(fx.Class("gp3"), fx.Claim("data").WithSelectedNode(late))
	c.Told("data", "ProvisioningFailed")
	c.Eventually(rig.Equal("the claim's annotations", nil, func() (map[string]string, error) {
		return rig.Get[v1.PersistentVolumeClaim](c, "data").Annotations, nil
	}))
}
