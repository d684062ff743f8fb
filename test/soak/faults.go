package soak

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/sim/aws"
	"zonewise.dev/zonewise/test/soak/history"
	"zonewise.dev/zonewise/test/soak/proxy"
)

// FaultKind is one way in which a soak spoils things.
type FaultKind string

// The faults.
const (
	KillLeader         FaultKind = "kill the leader"
	PauseLeader        FaultKind = "pause the leader"
	RestartAPIServer   FaultKind = "restart the API server"
	DropWatches        FaultKind = "drop watches"
	DelayWatches       FaultKind = "delay watches"
	Throttle           FaultKind = "answer 429"
	LoseReplies        FaultKind = "lose replies"
	NoCapacity         FaultKind = "exhaust a zone"
	NeverReady         FaultKind = "keep new nodes NotReady"
	LateDrivers        FaultKind = "delay drivers"
	StuckDetach        FaultKind = "hold up detaches"
	FailProvisioning   FaultKind = "fail provisioning"
	DeletePlaceholders FaultKind = "delete the placeholders"
	DeleteGroup        FaultKind = "delete a NodeGroup"
	SpoilAWS           FaultKind = "spoil calls to AWS"
	FillGroups         FaultKind = "put cloud groups at their maximum"
	Quota              FaultKind = "refuse placeholders by a quota"
	DenyWrites         FaultKind = "deny writes"
)

var (
	// deck is dealt whole, and then the extras.
	deck = []FaultKind{
		KillLeader, PauseLeader, DropWatches, DelayWatches, Throttle, LoseReplies, NoCapacity,
		NeverReady, LateDrivers, StuckDetach, FailProvisioning, DeletePlaceholders, DeleteGroup, SpoilAWS,
		FillGroups, Quota, DenyWrites,
	}
	extras = []FaultKind{
		KillLeader, DenyWrites, DropWatches, DropWatches, DelayWatches, DelayWatches, DelayWatches, DenyWrites,
		LoseReplies, LoseReplies, LoseReplies, NoCapacity, DeletePlaceholders,
	}
	watched = []history.Resource{
		history.Pods, history.Pods, history.Pods, history.Nodes, history.Nodes, history.NodeGroups, history.NodeGroups,
		history.Claims, history.Volumes, history.Attachments, history.CSINodes, history.VolumeLimits, history.StatefulSets,
	}
)

// drawFaults has every kind in any run that is long enough.
func (r *run) drawFaults() []FaultKind {
	var faults []FaultKind
	for len(faults) < r.Faults {
		faults = slices.Concat(faults, deck, extras)
	}
	restarts := min(r.APIServerRestarts, r.Faults)
	faults = faults[:r.Faults-restarts]
	r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for range restarts {
		// Not near the end: other programs' informers take a while to find the new one.
		faults = slices.Insert(faults, r.random.IntN(len(faults)*2/3+1), RestartAPIServer)
	}
	return faults
}

// inject starts a fault. All but the API server's restart go on while the work does.
func (r *run) inject(ctx context.Context, kind FaultKind) error {
	d := time.Duration(1000+r.random.IntN(3000)) * time.Millisecond
	resource, zone, g, count := pick(r.random, watched...), pick(r.random, zones...), pick(r.random, groups...), 1+r.random.IntN(6)
	note := func(format string, args ...any) { r.log.Note(history.Fault, string(kind)+fmt.Sprintf(format, args...)) }
	spoil := func(d time.Duration, apply func(*troubles)) {
		note(" for %s", d)
		r.world.spoil(d, apply)
	}
	switch kind {
	case KillLeader:
		name, err := r.replicas.kill(ctx)
		note(", %s", name)
		return err
	case PauseLeader:
		// The leader does not know that its lease has been cut. It must be past its own deadline when it resumes, as after any pause that loses a lease.
		d = renewDeadline + d/4
		name, err := r.replicas.pause(ctx, d)
		note(", %s, for %s", name, d)
		return err
	case RestartAPIServer:
		note("")
		return r.cluster.RestartAPIServer(ctx)
	case DropWatches:
		expire := count%2 == 0
		note(" of %s, expired: %t", resource, expire)
		r.proxy.DropWatches(resource, expire)
	case DelayWatches:
		note(" of %s for %s", resource, d)
		r.proxy.DelayWatches(resource, d)
	case Throttle:
		note(" for %s", d/2)
		r.proxy.Throttle(d / 2)
	case LoseReplies:
		note(" to %d writes", 2*count)
		r.proxy.LoseReplies(2 * count)
	case NoCapacity:
		note(", %s, for %s", zone, groupTimeout+d)
		r.world.spoil(groupTimeout+d, func(f *troubles) { f.NoCapacity = append(f.NoCapacity, zone) })
	case NeverReady:
		spoil(d, func(f *troubles) { f.NeverReady = true })
	case LateDrivers:
		spoil(d, func(f *troubles) { f.DriverDelay = d })
	case StuckDetach:
		spoil(2*d, func(f *troubles) { f.StuckDetach = true })
	case FailProvisioning:
		spoil(d, func(f *troubles) { f.FailProvisioning = true })
	case DeletePlaceholders:
		note("")
		return persist(ctx, func() error {
			return r.cluster.Client.DeleteAllOf(ctx, &v1.Pod{}, client.InNamespace(v1alpha1.PlaceholderNamespace))
		})
	case DeleteGroup:
		note(", %s, for %s", g.name, d)
		return r.deleteGroup(ctx, g.name, d)
	case SpoilAWS:
		fault := pick(r.random, aws.ReplyLost, aws.ReplyLost, aws.Throttled, aws.InProgress, aws.Unfinished)
		note(", %s %d times", fault, count)
		r.world.aws.Inject(aws.Launch, fault, count)
	case FillGroups:
		full := r.drawCloudGroups(zone)
		note(", %v, for %s", full, groupTimeout+d)
		r.world.spoil(groupTimeout+d, func(f *troubles) { f.full = append(f.full, full...) })
	case Quota:
		spoil(2*d, func(f *troubles) { f.quota = true })
	case DenyWrites:
		target := pick(r.random, proxy.Placeholders, proxy.GroupStatus, proxy.PodStatus, proxy.Nodes)
		note(" to %s for %s", target, d)
		r.proxy.Deny(target, d)
	}
	return nil
}
