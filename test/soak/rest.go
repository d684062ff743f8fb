package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/soak/check"
	"zonewise.dev/zonewise/test/soak/history"
)

// stillness is how long no pod or node must have changed for the cluster to be at rest.
const stillness = 1500 * time.Millisecond

// calm ends the faults.
func (r *run) calm(ctx context.Context) error {
	r.proxy.Heal()
	if err := errors.Join(r.restoreGroups(ctx, true), r.world.heal(ctx)); err != nil {
		return err
	}
	r.result.Hits = r.proxy.Hits()
	err := r.settle(ctx, stillness, (*check.Checker).AtRest)
	r.result.Waiting = r.checker().Waiting()
	return err
}

// scaleDown lets the autoscaler remove what it likes, one node at a time, as if hours went by.
// Of those hours, Lag really passes before each removal: it is the time that zonewise has to set its marks.
func (r *run) scaleDown(ctx context.Context) error {
	for range r.ScaleDowns {
		if err := r.settle(ctx, r.Lag, (*check.Checker).AtRest); err != nil || len(r.result.Violations) > 0 {
			return err
		}
		if removed, err := r.world.removeUnneeded(ctx); err != nil || !removed {
			return err
		}
	}
	return r.settle(ctx, stillness, (*check.Checker).AtRest)
}

// empty deletes every pod, and with them every reason for zonewise to hold anything.
func (r *run) empty(ctx context.Context) error {
	for _, p := range pools {
		if err := r.editGroup(ctx, p.name, func(spec *v1alpha1.NodeGroupSpec) { spec.KeepZones = nil }); err != nil {
			return err
		}
	}
	deleteAll := func() error {
		var errs []error
		for _, namespace := range namespaces {
			for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &v1.Pod{}} {
				errs = append(errs, r.cluster.Client.DeleteAllOf(ctx, kind, client.InNamespace(namespace), client.GracePeriodSeconds(0)))
			}
		}
		return errors.Join(errs...)
	}
	if err := rig.Eventually(ctx, deleteAll); err != nil {
		return err
	}
	return r.settle(ctx, stillness, func(c *check.Checker, vitals history.Vitals) []check.Violation {
		found := c.Emptied(vitals)
		if len(found) > 0 {
			// No garbage collector runs, and a controller may have replaced a pod before it heard of its own end.
			_ = deleteAll() // The next look tries again.
		}
		return found
	})
}

// settle waits until the cluster has been still for the time, and passes the check. If Patience runs out, what the check last found is the verdict.
func (r *run) settle(ctx context.Context, still time.Duration, judge func(*check.Checker, history.Vitals) []check.Violation) error {
	var found []check.Violation
	began := time.Now()
	err := rig.Within(ctx, r.Patience, func() error {
		found = nil
		if last := r.lastChange(); time.Since(last.At) < still || time.Since(began) < still {
			found = []check.Violation{{
				Rule: check.NoWaste, Subjects: []string{last.Object.GetName()},
				Message: fmt.Sprintf("the cluster does not come to rest: %s %s has changed again", last.Resource, last.Object.GetName()),
			}}
			return errors.New("the cluster still changes")
		}
		vitals, err := r.replicas.vitals(ctx)
		if err = errors.Join(err, r.controllersDone(), r.world.atRest()); err != nil {
			return err
		}
		if found = judge(r.checker(), vitals); len(found) > 0 {
			return errors.New(found[0].Message)
		}
		return nil
	})
	if len(found) > 0 && ctx.Err() == nil {
		r.result.Violations = append(r.result.Violations, found...)
		return nil
	}
	return err
}

func (r *run) lastChange() (last history.Write) {
	r.log.Edit(func(h *history.History) {
		for _, last = range slices.Backward(h.Writes) {
			if last.Resource == history.Pods || last.Resource == history.Nodes {
				return
			}
		}
	})
	return last
}

// controllersDone fails while a workload's controller has yet to see its spec, as it may long after an API server's restart.
func (r *run) controllersDone() error {
	if slices.ContainsFunc(history.Current[*appsv1.StatefulSet](r.log), func(s *appsv1.StatefulSet) bool { return s.Status.ObservedGeneration < s.Generation }) ||
		slices.ContainsFunc(history.Current[*appsv1.Deployment](r.log), func(d *appsv1.Deployment) bool { return d.Status.ObservedGeneration < d.Generation }) {
		return errors.New("kube-controller-manager is behind")
	}
	return nil
}
