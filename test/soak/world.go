package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
	"zonewise.dev/zonewise/test/sim/autoscaler"
	"zonewise.dev/zonewise/test/sim/aws"
	"zonewise.dev/zonewise/test/soak/history"
)

// In each scanPeriod of real time, scanElapse passes for the autoscaler.
const (
	scanPeriod = 500 * time.Millisecond
	scanElapse = 40 * time.Second
)

// A world is the cloud and its autoscalers. What fails in the background, as while the API server is down, is tried again in the next period.
type world struct {
	*sim.World
	cluster *rig.Cluster
	log     *history.Log
	aws     *aws.Server

	scanning sync.Mutex
	model    *autoscaler.Model

	mu      sync.Mutex
	spoilts []spoilt
	// obstacles are the troubles that outlast the faults.
	obstacles []func(*troubles)
	// troubles are the sum of both.
	troubles troubles
	// maxSizes are those of the cloud groups, by name.
	maxSizes map[string]int
	// hasQuota is set while the ResourceQuota exists.
	hasQuota bool
}

func (r *run) startWorld(ctx context.Context) (err error) {
	w := &world{cluster: r.cluster, log: r.log, maxSizes: map[string]int{}}
	r.world = w
	if err = r.cluster.Create(ctx, furniture()...); err != nil {
		return err
	}
	if w.World, err = sim.Start(ctx, r.cluster.Kube); err != nil {
		return err
	}
	w.aws = aws.Start(w.launched)
	r.atEnd(ctx, w.Stop)
	r.atEnd(ctx, w.aws.Close)
	for _, g := range groups {
		if err = w.addGroup(ctx, &g); err != nil {
			return err
		}
	}
	w.spoil(0, nil) // With no troubles, this sets up the Auto Scaling group.
	if w.model, err = autoscaler.New(ctx, r.cluster.Kube, w.Cloud); err != nil {
		return err
	}
	w.model.ScaleDown = true
	r.every(ctx, func() {
		w.scanning.Lock()
		defer w.scanning.Unlock()
		_, _ = w.model.Scan(ctx, scanElapse)
	})
	r.every(ctx, func() {
		w.spoil(0, nil)
		w.reportTerminations()
	})
	r.every(ctx, func() { _ = w.syncQuota(ctx) })
	provisioner, published := newProvisioner(w), map[string]int64{}
	r.every(ctx, func() { _, _ = provisioner.scan(ctx), w.publishCapacity(ctx, published) })
	return nil
}

func (w *world) addGroup(ctx context.Context, g *group) error {
	cloudGroups := g.cloudGroups()
	for _, cloudGroup := range cloudGroups {
		w.Cloud.SetGroup(cloudGroup)
	}
	for i, zone := range g.seeds {
		var err error
		if len(cloudGroups) > 0 {
			_, err = w.Cloud.Seed(g.name+"-"+zone, zone)
		} else {
			err = w.cluster.Create(ctx, g.machines().Node(fmt.Sprintf("%s-seed-%d", g.name, i), zone))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *world) launched(instance aws.Instance) {
	w.log.Edit(func(h *history.History) {
		h.Launches = append(h.Launches, history.Launch{At: time.Now(), AutoScalingGroup: instance.Group, Zone: instance.Zone, ID: instance.ID})
	})
	// The zone may just have run out, or the group have filled up.
	if _, err := w.Cloud.LaunchAs(instance.ID, instance.Group, instance.Zone); err != nil {
		w.terminate(instance)
	}
}

func (w *world) terminate(instance aws.Instance) {
	w.aws.Terminate(instance.ID)
	w.log.Note(history.Termination, instance.ID)
}

// reportTerminations tells AWS of the machines that the autoscaler, or a health check, has removed.
func (w *world) reportTerminations() {
	removed := w.Cloud.Removed()
	for _, instance := range w.aws.Instances() {
		if slices.ContainsFunc(removed, func(m sim.Machine) bool { return m.ID == instance.ID }) {
			w.terminate(instance)
		}
	}
}

// heal ends the faults and the scale-down, but not the obstacles. It terminates the machines that will never boot, as a cloud's health check would.
func (w *world) heal(ctx context.Context) error {
	w.mu.Lock()
	w.spoilts = nil
	w.mu.Unlock()
	w.spoil(0, nil)
	w.aws.Heal()
	w.scanning.Lock()
	w.model.ScaleDown = false
	w.scanning.Unlock()
	launched := w.Cloud.Machines()
	err := rig.Eventually(ctx, w.atRest)
	for _, machine := range w.Cloud.Machines() {
		if !machine.Booted && slices.Contains(launched, machine) {
			w.Cloud.Terminate(machine.Node)
		}
	}
	return err
}

func (w *world) atRest() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hasQuota != w.troubles.quota {
		return errors.New("the quota is still coming or going")
	}
	if w.Cloud.Busy() {
		return errors.Join(errors.New("a node is still coming or going"), w.Err())
	}
	return nil
}

// removeUnneeded lets the autoscaler's patience run out, for one loop that removes nodes.
func (w *world) removeUnneeded(ctx context.Context) (removed bool, err error) {
	w.scanning.Lock()
	defer w.scanning.Unlock()
	w.model.ScaleDown = true
	defer func() { w.model.ScaleDown = false }()
	began, before := time.Now(), w.Cloud.Removed()
	// The first scan finds a node unneeded, and the second that it has stayed so.
	for range 2 {
		if _, err := w.model.Scan(ctx, time.Hour); err != nil {
			return false, err
		}
		for _, machine := range w.Cloud.Removed() {
			if !slices.ContainsFunc(before, func(m sim.Machine) bool { return m.ID == machine.ID }) {
				w.log.Edit(func(h *history.History) {
					h.Notes = append(h.Notes, history.Note{At: began, Kind: history.ScaleDown, Text: machine.Node})
				})
				removed = true
			}
		}
		if removed {
			break
		}
	}
	return removed, nil
}

// publishCapacity plays the pooled driver, which states what is left after it has made disks.
// It does so in a later second than the disk's, as a new leader can tell the order only by timestamps.
func (w *world) publishCapacity(ctx context.Context, published map[string]int64) error {
	used := map[string]int64{}
	for _, volume := range history.Current[*v1.PersistentVolume](w.log) {
		if volume.Spec.StorageClassName == pooledClass && time.Since(volume.CreationTimestamp.Time) >= time.Second {
			used[volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]] += volume.Spec.Capacity.Storage().Value()
		}
	}
	for zone := range used {
		if used[zone] == published[zone] {
			continue
		}
		if err := w.cluster.Client.Patch(ctx, capacity(zone, used[zone]), client.Merge); err != nil {
			return err
		}
		published[zone] = used[zone]
	}
	return nil
}
