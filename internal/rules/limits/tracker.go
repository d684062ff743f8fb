package limits

import (
	"hash/maphash"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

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

	mu    sync.RWMutex
	nodes map[string]*kept
	// readers has the nodes that were counted from each source. A large cluster has very many sources, so the key is only
	// a hash. If two are equal, a node is counted again needlessly.
	readers map[uint64][]string
	seed    maphash.Seed
}

type kept struct {
	// generation is the last one at which the node was seen to have these pods with volumes, which are sorted.
	generation atomic.Int64
	pods       []types.UID
	usage      *Usage
	drivers    Drivers
	sources    []uint64
}

// NewTracker returns a Tracker that knows nothing yet.
func NewTracker(view *cluster.View) *Tracker {
	return &Tracker{
		view:    view,
		seed:    maphash.MakeSeed(),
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
		t.nodes, t.readers = map[string]*kept{}, map[uint64][]string{}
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
	sources := make([]uint64, 0, 4*len(withVolumes))
	k = &kept{pods: withVolumes, drivers: DriversOf(t.view.CSINodes.Get(node))}
	k.generation.Store(generation)
	k.usage = count(t.view, node, pods, nil, func(s source) { sources = append(sources, maphash.Comparable(t.seed, s)) })
	slices.Sort(sources)
	k.sources = slices.Compact(sources)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget(node)
	t.nodes[node] = k
	alone := []string{node} // Most sources have one reader, and share this. It has no room to append to.
	for _, s := range k.sources {
		if others := t.readers[s]; others != nil {
			t.readers[s] = append(others, node)
		} else {
			t.readers[s] = alone
		}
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
	for _, node := range slices.Clone(t.readers[maphash.Comparable(t.seed, s)]) {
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
		if readers := t.readers[s]; len(readers) > 1 {
			t.readers[s] = slices.DeleteFunc(readers, func(reader string) bool { return reader == node })
		} else {
			delete(t.readers, s)
		}
	}
}
