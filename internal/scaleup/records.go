package scaleup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/scaleup/book"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// mostIdleWrites bounds, per round, the status writes that no request waits for.
const mostIdleWrites = 50

// errPutOff is a status write that was left for the next round.
var errPutOff = errors.New("put off")

// record is what the controller remembers of one group.
type record struct {
	memory book.Memory
	// wroteOver is a version of the group that a write has replaced, and that the view may still show.
	wroteOver string
	// failedWrites counts the errors in a row.
	failedWrites int
}

func (c *Controller) recordOf(g *groups.Group) *record {
	if c.records[g.UID] == nil {
		c.records[g.UID] = &record{}
	}
	return c.records[g.UID]
}

// isCurrent reports whether the view shows all our own writes. A plan on less
// would count requests twice. The write's own event starts the next round.
func (r *round) isCurrent() bool {
	catalog := r.model.Catalog
	if len(r.records) > len(catalog.Groups) {
		maps.DeleteFunc(r.records, func(uid types.UID, _ *record) bool {
			return !slices.ContainsFunc(catalog.Groups, func(g *groups.Group) bool { return g.UID == uid })
		})
	}
	return !slices.ContainsFunc(catalog.Groups, func(g *groups.Group) bool { return r.recordOf(g).wroteOver == g.ResourceVersion })
}

// writeBooks writes each status that has changed, and then lets its book take effect.
func (r *round) writeBooks(ctx context.Context, replies map[string]book.Reply) error {
	var errs []error
	idleWrites := 0
	for _, g := range r.model.Catalog.Groups {
		b, rec := r.books[g.Name], r.recordOf(g)
		var err error
		if !equality.Semantic.DeepEqual(&g.Status, b.Status) {
			if len(b.Events)+len(b.Tallies) == 0 {
				idleWrites++
			}
			if err = errPutOff; idleWrites <= mostIdleWrites || len(b.Events)+len(b.Tallies) > 0 {
				err = r.writeStatus(ctx, b, rec)
			}
		}
		if err == nil {
			r.commit(klog.FromContext(ctx), b, rec)
			continue
		}
		r.unwritten[g.Name] = err
		r.dueAt(r.model.Now.Add(retryAfter))
		if !errors.Is(err, errPutOff) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			rec.failedWrites++
			errs = append(errs, fmt.Errorf("writing the status of NodeGroup %s: %w", g.Name, err))
		}
	}
	r.Host.Groups.Unattended.Store(slices.ContainsFunc(r.model.Catalog.Groups, func(g *groups.Group) bool { return r.recordOf(g).failedWrites >= mostFailedWrites }))
	// A reply is kept until the status that it leads to has been written.
	for id := range replies {
		if !slices.ContainsFunc(r.model.Catalog.Groups, func(g *groups.Group) bool {
			return r.unwritten[g.Name] != nil && slices.ContainsFunc(g.Status.Requests, func(request v1alpha1.Request) bool { return request.ID == id })
		}) {
			r.asker.forget(id)
		}
	}
	return errors.Join(errs...)
}

// writeStatus holds the group's version. So a deposed leader, which has not seen its successor's requests, can add none.
func (r *round) writeStatus(ctx context.Context, b *book.Book, rec *record) error {
	group := *b.Group.NodeGroup
	group.Status = *b.Status
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&group)
	if err != nil {
		return err
	}
	// The CRD of an earlier release would drop the fields that bound spending, and say nothing.
	strict := metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict}
	written, err := r.Dynamic.Resource(v1alpha1.NodeGroups).UpdateStatus(ctx, &unstructured.Unstructured{Object: content}, strict)
	if apierrors.IsBadRequest(err) {
		return fmt.Errorf("%w; if the CRD is older than the scheduler, run kubectl apply -f manifests/crds", err)
	}
	if err == nil && written.GetResourceVersion() != group.ResourceVersion {
		rec.wroteOver = group.ResourceVersion
	}
	return err
}

func (r *round) commit(logger klog.Logger, b *book.Book, rec *record) {
	rec.memory, rec.failedWrites = b.Memory, 0
	method := string(b.Group.Method)
	for _, tally := range b.Tallies {
		logger.Info("Request for a node", "outcome", tally.Outcome, "nodeGroup", b.Group.Name, "zone", tally.Zone, "request", tally.ID, "method", method, "reason", tally.Why)
		if metrics.Requests.WithLabelValues(method, string(tally.Outcome)).Inc(); tally.Outcome == metrics.Delivered {
			metrics.TimeToNode.WithLabelValues(method).Observe(tally.Took.Seconds())
		}
	}
	for _, mark := range b.Marks {
		logger.Info("Zone marked Unavailable", "nodeGroup", b.Group.Name, "zone", mark.Zone, "reason", mark.Reason, "message", mark.Message,
			"namespace", mark.Namespace, "size", mark.Size, "choices", mark.Choices)
	}
	about := v1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.NodeGroupKind, Name: b.Group.Name, UID: b.Group.UID}
	for _, event := range b.Events {
		r.Writer.Announce(about, event)
	}
}
