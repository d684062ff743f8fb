// Package history is the record of a soak: what the store held, what each
// scheduler replica was sent and asked for, and what the cloud launched.
// It decides nothing, and imports only the API types from this module.
package history

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Resource is a kind of object, as a URL spells it.
type Resource string

// The resources that a history holds.
const (
	Pods         Resource = "pods"
	Nodes        Resource = "nodes"
	Namespaces   Resource = "namespaces"
	Events       Resource = "events"
	Claims       Resource = "persistentvolumeclaims"
	Volumes      Resource = "persistentvolumes"
	Classes      Resource = "storageclasses"
	CSINodes     Resource = "csinodes"
	Attachments  Resource = "volumeattachments"
	StatefulSets Resource = "statefulsets"
	Deployments  Resource = "deployments"
	NodeGroups   Resource = "nodegroups"
	VolumeLimits Resource = "volumelimits"
)

// Revision is a resourceVersion. One etcd holds every resource, so revisions order all writes.
type Revision int64

// Replica names one life of one scheduler process. A restart makes another.
type Replica string

// History is what happened. Each list is in the order of recording.
type History struct {
	Writes     []Write
	Deliveries []Delivery
	Calls      []Call
	Launches   []Launch
	Spells     []Spell
	Notes      []Note
}

// Write is one change in the store.
type Write struct {
	At       time.Time
	Revision Revision
	Resource Resource
	// Object is the new version, or the last one if Deleted is set.
	Object  metav1.Object
	Deleted bool
}

// Delivery says that a replica has been sent all writes to a resource up to a revision.
type Delivery struct {
	At       time.Time
	Replica  Replica
	Resource Resource
	Revision Revision
}

// Call is a replica's request to change something.
type Call struct {
	// At is when it reached the proxy, and Done when its reply left.
	At, Done time.Time
	Replica  Replica
	Method   string
	Resource Resource
	// Subresource is "binding", "status" or "".
	Subresource     string
	Namespace, Name string
	// UID is the object's, if the request states it.
	UID types.UID
	// Node is the node that a binding, a nomination or a claim's selected-node names.
	Node string
	// Status is the API server's answer, or zero if that never came.
	Status int
	// Revision is that of the object in the answer, if there is one.
	Revision Revision
	// Lost is set if the replica never heard the answer.
	Lost bool
}

// Applied reports whether the API server is known to have made the change.
func (c *Call) Applied() bool { return c.Status == http.StatusOK || c.Status == http.StatusCreated }

// Acknowledged reports whether the replica was told so.
func (c *Call) Acknowledged() bool { return c.Applied() && !c.Lost }

// Launch is an instance that the AWSLaunch method bought.
type Launch struct {
	At                         time.Time
	AutoScalingGroup, Zone, ID string
}

// Spell is a time in which a replica did not run. One that has no end is its death.
type Spell struct {
	Replica  Replica
	From, To time.Time
}

// NoteKind says what a Note is about.
type NoteKind string

// The kinds of note.
const (
	Fault NoteKind = "fault"
	Step  NoteKind = "step"
	Phase NoteKind = "phase"
	// ScaleDown is the autoscaler's removal of the node in Text, once all else is at rest.
	ScaleDown NoteKind = "scale-down"
	// Obstacle is something that stands in the way of new nodes, and outlasts the faults.
	Obstacle NoteKind = "obstacle"
	// Termination is the end of the instance in Text, which AWSLaunch had launched.
	Termination NoteKind = "termination"
)

// Note is something that the soak did.
type Note struct {
	At   time.Time
	Kind NoteKind
	Text string
}

// Vitals are what the leader reports of itself.
type Vitals struct {
	// Flushed counts the pods that were bound only after the queue's periodic flush.
	Flushed int
	// Holds counts the claims that are held against a storage pool.
	Holds int
	// Goroutines counts those that run scheduler code, and IdleGoroutines the same before there was any work.
	Goroutines, IdleGoroutines int
}

// Offer is a cloud group that an autoscaler can grow now.
type Offer struct {
	Name   string
	Labels map[string]string
	// Zones are those in which the autoscaler may expect its next node.
	Zones    []string
	MilliCPU int64
}

// Log collects a History. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	history History
}

// Edit changes the history under the lock. Only Calls and Spells may be changed in place.
func (l *Log) Edit(edit func(*History)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit(&l.history)
}

// Note records a note, at this moment.
func (l *Log) Note(kind NoteKind, text string) {
	l.Edit(func(h *History) { h.Notes = append(h.Notes, Note{At: time.Now(), Kind: kind, Text: text}) })
}

// Current returns the objects of one type that exist, in no order. Reading them here spares the API server a list.
func Current[T metav1.Object](l *Log) []T {
	objects := map[types.UID]T{}
	l.Edit(func(h *History) {
		for _, w := range h.Writes {
			if object, ok := w.Object.(T); ok && w.Deleted {
				delete(objects, object.GetUID())
			} else if ok {
				objects[object.GetUID()] = object
			}
		}
	})
	return slices.Collect(maps.Values(objects))
}

// Snapshot returns the history so far.
func (l *Log) Snapshot() *History {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.history
	h.Calls, h.Spells = slices.Clone(h.Calls), slices.Clone(h.Spells)
	return &h
}
