package cluster

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// journalIndex is an index that holds nothing, and serves only to observe changes. A store calls its index functions
// under its write lock, so a change is in every Journal before anyone can read the new object.
//
// An event handler would be too late. The scheduling queue could retry a pod first, a plugin would reject the pod from
// a stale cache, and no further event would come to retry it.
const journalIndex = "zonewise/journal"

// journalLength is the most changes that a Journal keeps. Without a bound, one that nobody drains, as on a standby
// replica, would grow forever.
const journalLength = 4096

// Change is one version of an object that was added, updated or deleted. An update gives two Changes: the old version
// and the new.
type Change struct {
	Kind   Kind
	Object metav1.Object
}

// Assumption is the Kind of a Change that the API does not show: the scheduler has assumed the pod on a node, or has
// forgotten that.
const Assumption Kind = "Assumption"

// AssumptionChanged must be called after each change to what Assumed returns for a pod, unless the pod was bound.
func (v *View) AssumptionChanged(pod *v1.Pod) { v.journals.record(Assumption, pod) }

// Journal records which objects have changed, so that a cache that is computed from the View can drop its stale
// entries.
type Journal struct {
	kinds []Kind

	// mu is taken under a store's write lock, so no store may be read while it is held.
	mu      sync.Mutex
	changes []Change
	lost    bool
}

// NewJournal starts to record changes to objects of the given kinds.
func (v *View) NewJournal(kinds ...Kind) *Journal {
	j := &Journal{kinds: kinds, lost: true}
	v.journals.mu.Lock()
	defer v.journals.mu.Unlock()
	v.journals.all = append(v.journals.all, j)
	return j
}

// Drain returns the changes since the last call. If complete is false, as it
// is on the first call, anything may have changed.
func (j *Journal) Drain() (changes []Change, complete bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	changes, complete = j.changes, !j.lost
	j.changes, j.lost = nil, false
	return changes, complete
}

// IsEmpty reports whether nothing has changed since the last Drain.
func (j *Journal) IsEmpty() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return !j.lost && len(j.changes) == 0
}

func (j *Journal) record(change Change) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.lost || len(j.changes) == journalLength {
		j.changes, j.lost = nil, true
		return
	}
	j.changes = append(j.changes, change)
}

type journals struct {
	mu  sync.RWMutex
	all []*Journal
}

func (js *journals) hook(kind Kind) cache.IndexFunc {
	return func(object any) ([]string, error) {
		js.record(kind, object.(metav1.Object))
		return nil, nil
	}
}

func (js *journals) record(kind Kind, object metav1.Object) {
	js.mu.RLock()
	defer js.mu.RUnlock()
	for _, j := range js.all {
		if slices.Contains(j.kinds, kind) {
			j.record(Change{kind, object})
		}
	}
}
