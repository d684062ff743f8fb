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

// endure ends the faults, and leaves the obstacles standing. Rule 6 has a deadline, so its verdict does not wait for Patience to run out.
func (r *run) endure(ctx context.Context) error {
	r.proxy.Heal()
	if err := errors.Join(r.restoreGroups(ctx, true), r.world.heal(ctx)); err != nil {
		return err
	}
	r.result.Hits = r.proxy.Hits()
	// zonewise has one Lag to start a pod's clock, and another to act when it has run out.
	deadline := groupTimeout + 2*r.Lag
	var found []check.Violation
	healthySince := time.Now()
	err := rig.Within(ctx, r.Patience, func() error {
		found = nil
		_, err := r.replicas.vitals(ctx)
		if err = errors.Join(err, r.controllersDone(), r.world.atRest()); err != nil {
			healthySince = time.Now()
			return err
		}
		c := r.checker()
		still, worse := min(time.Since(healthySince), c.StillFor(time.Now())), c.AgainstStock(r.world.offers())
		switch found = slices.Concat(worse, c.Reasons()); {
		case len(worse) > 0 && still > deadline:
			return rig.Final(errors.New(worse[0].Message))
		case len(found) > 0:
			return errors.New(found[0].Message)
		case still < stillness:
			found = restless(r.lastChange())
			return errors.New("the cluster still changes")
		}
		r.result.Blocked = c.Waiting()
		return nil
	})
	return r.verdict(ctx, found, err)
}

// calm removes the obstacles too.
func (r *run) calm(ctx context.Context) error {
	r.world.setObstacles(nil)
	err := r.settle(ctx, stillness, r.atRest)
	r.result.Waiting = r.checker().Waiting()
	return err
}

func (r *run) atRest(c *check.Checker, vitals history.Vitals) []check.Violation {
	return append(c.AtRest(vitals), c.AgainstStock(r.world.offers())...)
}

// scaleDown lets the autoscaler remove what it likes, one loop at a time, as if hours went by.
// Of those hours, Lag really passes before each removal: it is the time that zonewise has to set its marks.
func (r *run) scaleDown(ctx context.Context) error {
	for range r.ScaleDowns {
		if err := r.settle(ctx, r.Lag, r.atRest); err != nil || len(r.result.Violations) > 0 {
			return err
		}
		if removed, err := r.world.removeUnneeded(ctx); err != nil || !removed {
			return err
		}
	}
	return r.settle(ctx, stillness, r.atRest)
}

// empty deletes every pod, and with them every reason for zonewise to hold anything.
func (r *run) empty(ctx context.Context) error {
	for _, g := range groups {
		if err := r.editGroup(ctx, g.name, func(spec *v1alpha1.NodeGroupSpec) { spec.KeepZones = nil }); err != nil {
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
			found = restless(last)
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
	return r.verdict(ctx, found, err)
}

// verdict records what a wait last found. The wait's error matters only if that is nothing.
func (r *run) verdict(ctx context.Context, found []check.Violation, err error) error {
	if len(found) > 0 && ctx.Err() == nil {
		r.result.Violations = append(r.result.Violations, found...)
		return nil
	}
	return err
}

func restless(last history.Write) []check.Violation {
	return []check.Violation{{
		Rule: check.NoWaste, Subjects: []string{last.Object.GetName()},
		Message: fmt.Sprintf("the cluster does not come to rest: %s %s has changed again", last.Resource, last.Object.GetName()),
	}}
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
