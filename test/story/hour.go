package story

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
)

// Hour is what an hour of scale-down did.
type Hour struct {
	// Removed are the zones of the nodes that it removed, sorted.
	Removed []string
}

// PassHour runs the autoscaler with scale-down on: the model for an hour of its own time, and the real one until it has no more to do.
// Under zonewise it is an error if that orders a node, or removes one that has a pod or is the last in a kept zone.
// The story's Removes are the exception: those must go, and their pods must run elsewhere.
func (s *Stage) PassHour(ctx context.Context) (hour Hour, err error) {
	cloud := s.World.Cloud
	bought, removed := len(cloud.Bought()), cloud.Removed()
	needed, errNeeded := s.neededNodes(ctx)
	before, errBefore := s.observe(ctx)
	var earlier sets.Set[string]
	if err := errors.Join(errNeeded, errBefore, s.Await(ctx, func() (err error) {
		earlier, err = s.closedRequests(ctx)
		return err
	})); err != nil {
		return hour, err
	}
	if err := s.autoscaler.ScaleDown(ctx, needed); err != nil {
		return hour, err
	}

	for _, machine := range cloud.Machines() {
		if slices.Contains(s.Story.Removes, machine.Node) {
			return hour, fmt.Errorf("the autoscaler kept %s, which could go", machine.Node)
		}
	}
	for _, machine := range cloud.Removed() {
		if slices.Contains(needed, machine.Node) {
			return hour, fmt.Errorf("the autoscaler removed %s, which is needed", machine.Node)
		}
		if !slices.Contains(removed, machine) {
			hour.Removed = append(hour.Removed, machine.Zone)
		}
	}
	slices.Sort(hour.Removed)
	if err := errors.Join(s.rebalance(), s.awaitRunning(ctx, before.Running)); err != nil {
		return hour, err
	}
	return hour, rig.Consistently(ctx, settle, func() error {
		if more := cloud.Bought()[bought:]; len(more) > 0 {
			return fmt.Errorf("more nodes were bought: %+v", more)
		}
		requests, err := s.closedRequests(ctx)
		if more := requests.Difference(earlier); len(more) > 0 {
			return fmt.Errorf("more nodes were ordered: %v", sets.List(more))
		}
		return err
	})
}

// closedRequests returns the IDs of the last hour's requests. It is an error if one is outstanding, or has left a placeholder.
func (s *Stage) closedRequests(ctx context.Context) (sets.Set[string], error) {
	var groups v1alpha1.NodeGroupList
	if err := s.Cluster.Client.List(ctx, &groups); err != nil {
		return nil, err
	}
	ids := sets.New[string]()
	for i := range groups.Items {
		for _, request := range groups.Items[i].Status.Requests {
			if request.Outstanding() {
				return nil, fmt.Errorf("a node is on order: %+v", request)
			}
			ids.Insert(request.ID)
		}
	}
	pods, err := s.Cluster.Placeholders(ctx)
	if len(pods) > 0 {
		return nil, fmt.Errorf("the placeholder %s is left", pods[0].Name)
	}
	return ids, err
}

// neededNodes are those that zonewise must keep. But for those on a story's Removes, no pod has another node that could take it.
func (s *Stage) neededNodes(ctx context.Context) (needed []string, err error) {
	if s.Side == Stock {
		return nil, nil
	}
	state, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	for i := range state.pods.Items {
		needed = append(needed, state.pods.Items[i].Spec.NodeName)
	}
	for _, pool := range s.Story.Pools {
		for _, zone := range pool.KeepZones {
			var members []string
			for _, machine := range s.World.Cloud.Machines() {
				if machine.Group == pool.groupIn(zone) && machine.Zone == zone {
					members = append(members, machine.Node)
				}
			}
			if len(members) == 1 {
				needed = append(needed, members[0])
			}
		}
	}
	return slices.DeleteFunc(needed, func(node string) bool { return slices.Contains(s.Story.Removes, node) }), nil
}
