package limits

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// Tracker caches each node's Usage and Drivers. It reads a node again only after a pod with volumes has come or gone,
// or its CSINode or one of its claims, PVs or VolumeAttachments has changed.
//
// Only one loop may use a Tracker. That loop calls Refresh at the start of a cycle, and may then call Read from many
// goroutines. Refresh must not run at the same time as Read: it could consume a change that the Read has missed, and
// the stale result would then stay in the cache.
type Tracker struct {
	view    *cluster.View
	journal *cluster.Journal
	rules   *Rules

	mu      sync.RWMutex
	nodes   map[string]*kept
	readers map[source][]string
}

type kept struct {
	// generation is the last one at which the node was seen to have these pods with volumes, which are sorted.
	generation atomic.Int64
	pods       []types.UID
	usage      *Usage
	drivers    Drivers
	sources    []source
}

// NewTracker returns a Tracker that knows nothing yet.
func NewTracker(view *cluster.View) *Tracker {
	return &Tracker{
		view:    view,
		journal: view.NewJournal(cluster.Claim, cluster.Volume, cluster.Attachment, cluster.Class, cluster.AttributesClass, cluster.VolumeLimit, cluster.CSINode),
	}
}

// Refresh forgets what has changed, and returns the current rules.
func (t *Tracker) Refresh() *Rules {
	changes, complete := t.journal.Drain()
	t.mu.Lock()
	defer t.mu.Unlock()
	rulesChanged := !complete
	for _, change := range changes {
		switch object := change.Object; change.Kind {
		case cluster.Claim:
			t.forgetReaders(source{cluster.Claim, cluster.Key(object.GetNamespace(), object.GetName())})
		case cluster.Volume:
			t.forgetReaders(source{cluster.Volume, object.GetName()})
		case cluster.Attachment:
			t.forget(object.(*storagev1.VolumeAttachment).Spec.NodeName)
		case cluster.CSINode:
			// A CSINode is deleted with its node, so this also removes the entries of deleted nodes.
			t.forget(object.GetName())
		case cluster.Class:
			// An unbound claim's driver is its class's provisioner, so any node's usage may have changed.
			complete, rulesChanged = false, true
		default:
			rulesChanged = true
		}
	}
	if !complete {
		t.nodes, t.readers = map[string]*kept{}, map[source][]string{}
	}
	if rulesChanged {
		t.rules = NewRules(t.view)
	}
	return t.rules
}

// Read returns the usage and drivers of a node that has these pods. The generation must change whenever the pods
// do, as a NodeInfo's does, since they are read only then.
func (t *Tracker) Read(node string, generation int64, pods iter.Seq[*v1.Pod]) (*Usage, Drivers) {
	t.mu.RLock()
	k := t.nodes[node]
	t.mu.RUnlock()
	if k != nil && k.generation.Load() == generation {
		return k.usage, k.drivers
	}
	// Most changes are of a status, or of a pod with no volume. A pod's own volumes cannot change.
	withVolumes := uidsWithVolumes(pods)
	if k != nil && slices.Equal(k.pods, withVolumes) {
		k.generation.Store(generation)
		return k.usage, k.drivers
	}

	// A pod and its disk's attachment lead to the same sources, so each is met twice.
	sources := make(sets.Set[source], 2*len(withVolumes))
	k = &kept{pods: withVolumes, drivers: DriversOf(t.view.CSINodes.Get(node))}
	k.generation.Store(generation)
	k.usage = count(t.view, node, pods, nil, func(s source) { sources.Insert(s) })
	k.sources = sources.UnsortedList()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget(node)
	t.nodes[node] = k
	for _, s := range k.sources {
		t.readers[s] = append(t.readers[s], node)
	}
	return k.usage, k.drivers
}

func uidsWithVolumes(pods iter.Seq[*v1.Pod]) []types.UID {
	var uids []types.UID
	for pod := range pods {
		if volumes.Any(pod) {
			uids = append(uids, pod.UID)
		}
	}
	slices.Sort(uids)
	return uids
}

func (t *Tracker) forgetReaders(s source) {
	for _, node := range slices.Clone(t.readers[s]) {
		t.forget(node)
	}
}

func (t *Tracker) forget(node string) {
	k := t.nodes[node]
	if k == nil {
		return
	}
	delete(t.nodes, node)
	for _, s := range k.sources {
		if rest := slices.DeleteFunc(t.readers[s], func(reader string) bool { return reader == node }); len(rest) > 0 {
			t.readers[s] = rest
		} else {
			delete(t.readers, s)
		}
	}
}
