package cluster

import (
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// journalIndex is an index that holds nothing. A store calls its function under
// the write lock, so a change is in every Journal before anyone can read it. An
// event handler would be too late: the queue may wake a pod first, which would
// then be refused on stale numbers, and never be woken again.
const journalIndex = "zonewise/journal"

// journalLength bounds a Journal that nobody drains, as on a standby replica.
const journalLength = 4096

// Change is one version of an object that was added, replaced or deleted. A replacement gives both versions.
type Change struct {
	Kind   Kind
	Object metav1.Object
}

// Journal tells a cache what to forget.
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
