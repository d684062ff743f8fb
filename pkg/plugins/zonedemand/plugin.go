// Package zonedemand is the ZoneDemand plugin. In a profile that has it, waiting pods get the needed-zones annotation
// and events, and zonewise orders nodes for them.
//
// A controller does that work, outside the scheduling loop. In zonewise's own scheduler the controller learns of
// waiting pods from the failure handler, which unlike PostFilter also runs when there are no nodes and when Reserve
// fails. In any other scheduler it learns of them from this plugin's PostFilter.
package zonedemand

import (
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Name is the plugin's name in a profile.
const Name = v1alpha1.PluginZoneDemand

type plugin struct{ shared *shared.State }

var _ fwk.PostFilterPlugin = (*plugin)(nil)

// Factory returns the plugin's factory.
func Factory(state *shared.State) frameworkruntime.PluginFactory {
	return func(_ context.Context, object runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		args, err := shared.DecodeArgs[v1alpha1.ZoneDemandArgs](object)
		if err != nil {
			return nil, err
		}
		state.Profile(handle.ProfileName()).ZoneDemand = true
		return &plugin{state}, errors.Join(validate(args),
			merge("maxRequests", &state.Demand.MaxRequests, args.MaxRequests),
			merge("maxRequestsPerNamespace", &state.Demand.MaxRequestsPerNamespace, args.MaxRequestsPerNamespace),
			merge("priorityCutoff", &state.Demand.PriorityCutoff, args.PriorityCutoff),
			merge("placeholderImage", &state.Demand.PlaceholderImage, args.PlaceholderImage),
		)
	}
}

func validate(args v1alpha1.ZoneDemandArgs) error {
	var errs []error
	for field, value := range map[string]*int32{"maxRequests": args.MaxRequests, "maxRequestsPerNamespace": args.MaxRequestsPerNamespace} {
		if value != nil && (*value < 0 || *value > 1000) {
			errs = append(errs, fmt.Errorf("args.%s is %d: use 0 to 1000", field, *value))
		}
	}
	if image := args.PlaceholderImage; image != nil && len(strings.Fields(*image)) != 1 {
		errs = append(errs, fmt.Errorf("args.placeholderImage is %q: name one image, or leave the field out", *image))
	}
	return errors.Join(errs...)
}

func merge[T comparable](field string, merged **T, stated *T) error {
	switch {
	case stated == nil:
	case *merged == nil:
		*merged = stated
	case **merged != *stated:
		return fmt.Errorf("args.%s is %v here and %v in another profile: profiles share one controller, so make them equal", field, *stated, **merged)
	}
	return nil
}

func (*plugin) Name() string { return Name }

// PostFilter reports the rejected pod if the plugin runs in another project's scheduler. It returns Unschedulable, so
// that later PostFilter plugins, such as DefaultPreemption, still run.
func (pl *plugin) PostFilter(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	if err := pl.shared.CycleStarted(); err != nil {
		return nil, fwk.AsStatus(err)
	}
	if embedded := pl.shared.Embedded; embedded != nil {
		embedded.PodRejected(pod)
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}
