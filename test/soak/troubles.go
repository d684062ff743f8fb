package soak

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/sim"
	"zonewise.dev/zonewise/test/sim/aws"
	"zonewise.dev/zonewise/test/soak/history"
)

// troubles are all that is wrong with the world at one time.
type troubles struct {
	sim.Faults
	// full names the cloud groups that are at their maximum size, so that the autoscaler declines their pods.
	full []string
	// quota is set while a ResourceQuota refuses every placeholder.
	quota bool
}

// A spoilt is a fault of the world, and when it ends.
type spoilt struct {
	until time.Time
	apply func(*troubles)
}

// spoil adds a fault for a while, and ends those whose time is up.
func (w *world) spoil(d time.Duration, apply func(*troubles)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.spoilts = slices.DeleteFunc(append(w.spoilts, spoilt{now.Add(d), apply}), func(s spoilt) bool { return !s.until.After(now) })
	w.troubles = troubles{}
	for _, s := range w.spoilts {
		s.apply(&w.troubles)
	}
	for _, apply := range w.obstacles {
		apply(&w.troubles)
	}
	w.SetFaults(w.troubles.Faults)
	for _, zone := range zones {
		w.aws.SetCapacity(zone, !slices.Contains(w.troubles.NoCapacity, zone))
	}
	for _, g := range groups {
		for _, cloudGroup := range g.cloudGroups() {
			room := w.limit(cloudGroup)
			if g.method == v1alpha1.MethodAWSLaunch {
				// AWS knows only the instances that zonewise launched. Without protection from scale-in, it would launch one in 90 s.
				w.aws.SetGroup(aws.Group{Name: g.name, Zones: g.zones, MaxSize: len(w.aws.Instances()) + room, Protected: true})
			}
		}
	}
}

// limit sets a cloud group's maximum size by the troubles, and returns how many nodes it has room for. The caller holds the lock.
func (w *world) limit(g sim.Group) (room int) {
	// An autoscaler that expects a group's next node in an exhausted zone buys nodes in the others until the group is full.
	const roomInOutage = 6
	size, most := w.sizeOf(g.Name), sim.DefaultMaxSize
	switch {
	case slices.Contains(w.troubles.full, g.Name):
		most = size
	case len(g.Zones) > 1 && len(w.troubles.NoCapacity) > 0:
		most = min(w.maxSizes[g.Name], size+roomInOutage)
	}
	w.maxSizes[g.Name] = most
	if g.MaxSize = most; most == 0 {
		g.MaxSize = -1 // Zero would mean the default.
	}
	w.Cloud.SetGroup(g)
	return max(0, most-size)
}

func (w *world) sizeOf(cloudGroup string) int {
	return len(slices.DeleteFunc(w.Cloud.Machines(), func(m sim.Machine) bool { return m.Group != cloudGroup }))
}

// offers returns the cloud groups that an autoscaler can grow in spite of the troubles.
func (w *world) offers() (offers []history.Offer) {
	exhausted := w.Faults().NoCapacity
	for _, g := range append(w.Cloud.Groups(), karpenter.machinesByZone()...) {
		full := g.MaxSize != 0 && w.sizeOf(g.Name) >= g.MaxSize
		if cpu := resource.MustParse(g.CPU); !full && slices.ContainsFunc(g.Zones, func(zone string) bool { return !slices.Contains(exhausted, zone) }) {
			offers = append(offers, history.Offer{Name: g.Name, Labels: g.Labels, Zones: g.Zones, MilliCPU: cpu.MilliValue()})
		}
	}
	return offers
}

// syncQuota creates or deletes the ResourceQuota, as the troubles say.
func (w *world) syncQuota(ctx context.Context) error {
	w.mu.Lock()
	want, has := w.troubles.quota, w.hasQuota
	w.mu.Unlock()
	if want == has {
		return nil
	}
	// No controller fills in the status, which is what the API server enforces.
	none := v1.ResourceList{v1.ResourcePods: resource.MustParse("0")}
	quota := &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.PlaceholderNamespace, Name: "no-pods"}, Spec: v1.ResourceQuotaSpec{Hard: none}}
	err := persist(ctx, func() error {
		if !want {
			return w.cluster.Client.Delete(ctx, quota)
		}
		if err := client.IgnoreAlreadyExists(w.cluster.Client.Create(ctx, quota.DeepCopy())); err != nil {
			return err
		}
		enforced := quota.DeepCopy()
		enforced.Status = v1.ResourceQuotaStatus{Hard: none, Used: none}
		return w.cluster.Client.Status().Patch(ctx, enforced, client.MergeFrom(quota))
	})
	if err == nil {
		w.mu.Lock()
		w.hasQuota = want
		w.mu.Unlock()
	}
	return err
}
