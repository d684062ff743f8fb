// Package shortlist takes the nodes that a plugin names in PreFilter to the scheduler's search.
//
// A PreFilterResult does that too, but the framework copies it after every later plugin, and a zone may have thousands
// of nodes. So zonewise's own scheduler collects the names through the context. In any other scheduler nobody does, and
// the plugins return them as usual.
package shortlist

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
)

// Lists are the nodes that the plugins have named for one pod. They must not be changed.
type Lists struct {
	// Allowed has, by plugin, the only nodes that it allows.
	Allowed map[string]sets.Set[string]
	// Likely are the nodes to try first, or nil.
	Likely sets.Set[string]

	isDeferring atomic.Bool
}

type contextKey struct{}

// Collect returns a context for the PreFilter plugins, and the Lists that they will fill.
func Collect(ctx context.Context) (context.Context, *Lists) {
	lists := &Lists{Allowed: map[string]sets.Set[string]{}}
	return context.WithValue(ctx, contextKey{}, lists), lists
}

// Only limits the search to the nodes, and returns the result for the plugin's PreFilter to return. The set
// must not be nil.
func Only(ctx context.Context, plugin string, nodes sets.Set[string]) *fwk.PreFilterResult {
	lists, collected := ctx.Value(contextKey{}).(*Lists)
	if !collected {
		return &fwk.PreFilterResult{NodeNames: nodes}
	}
	lists.Allowed[plugin] = nodes
	return nil
}

// Suggest names nodes outside which the pod is not expected to fit. If none of them passes, the other nodes are still
// filtered, so the pod is rejected for the same reasons as without the suggestion. As many nodes are scored too. Of several
// suggestions the shortest counts.
func Suggest(ctx context.Context, nodes sets.Set[string]) {
	if lists, collected := ctx.Value(contextKey{}).(*Lists); collected && len(nodes) > 0 && (lists.Likely == nil || len(nodes) < len(lists.Likely)) {
		lists.Likely = nodes
	}
}

// Defer lets the plugin's Filter leave out a check that is costly and rarely fails, while the returned function reports
// true. The node that is chosen is then filtered with the check. If it fails, the search is repeated with the check.
func Defer(ctx context.Context) (isDeferred func() bool) {
	lists, collected := ctx.Value(contextKey{}).(*Lists)
	if !collected {
		return func() bool { return false }
	}
	lists.isDeferring.Store(true)
	return lists.isDeferring.Load
}

// EndDeferral has the plugins make all their checks from now on, and reports whether one had called Defer. The Lists may
// be nil.
func (l *Lists) EndDeferral() bool { return l != nil && l.isDeferring.Swap(false) }
