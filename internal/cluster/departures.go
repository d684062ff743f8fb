package cluster

import (
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// DeparturesLast is how long a View remembers a pod that has left its node.
const DeparturesLast = 5 * time.Minute

// A Departure is a pod with claims that was deleted from a node, or finished there. It is forgotten once a pod that
// Succeeds it is bound with the same claims. The API keeps no such record, so a process that has just started must work departures out.
type Departure struct {
	// Pod is the last version that the View had.
	Pod *v1.Pod
	At  time.Time
}

// Departures finds the recent departures. Thousands of replicas may restart together, so no query visits them all.
type Departures struct {
	// IsEmpty is set if there were none when the value was made. The queries also see later changes.
	IsEmpty bool
	store   Store[Departure]
}

// From returns the departures from the node.
func (d Departures) From(node string) []Departure { return d.store.by(byNode, node) }

// Mounting returns the departures of pods that named the claim.
func (d Departures) Mounting(namespace, claim string) []Departure {
	return d.store.by(byClaim, Key(namespace, claim))
}

// Of returns the departures of pods whose controller has this UID.
func (d Departures) Of(namespace string, controller types.UID) []Departure {
	return d.store.by(byReplica, Key(namespace, string(controller)))
}

// LeavingMatching returns the namespace's departures whose pod the selector matches. A terminating pod with claims counts as
// one that happens now.
func (v *View) LeavingMatching(namespace string, selector labels.Selector) []Departure {
	left := slices.DeleteFunc(candidates(v.Departures().store, namespace, selector), func(d Departure) bool { return !selector.Matches(labels.Set(d.Pod.Labels)) })
	return v.withTerminating(left, matching(v.Pods, terminatingIn(namespace), selector))
}

// LeavingRepelling is like LeavingMatching, but finds the pods as UnboundWithClaimsRepelling does.
func (v *View) LeavingRepelling(l PodLabel) []Departure {
	left := v.Departures().store.by(byAntiAffinity, pair(l.namespace, l.key, l.value))
	return v.withTerminating(left, v.Pods.by(byAntiAffinity, pair(terminatingIn(l.namespace), l.key, l.value)))
}

func (v *View) withTerminating(left []Departure, terminating []*v1.Pod) []Departure {
	for _, pod := range terminating {
		left = append(left, Departure{pod, v.Now()})
	}
	return left
}

func newDepartureStore() Store[Departure] {
	ofPod := func(entries func(*v1.Pod) []string) cache.IndexFunc {
		return index(func(d Departure) []string { return entries(d.Pod) })
	}
	return Store[Departure]{cache.NewIndexer(func(d any) (string, error) { return claimsOf(d.(Departure).Pod), nil }, cache.Indexers{
		byNode:         ofPod(func(pod *v1.Pod) []string { return []string{pod.Spec.NodeName} }),
		byClaim:        ofPod(ClaimKeysOf),
		byReplica:      ofPod(func(pod *v1.Pod) []string { return []string{Key(pod.Namespace, string(ControllerOf(pod)))} }),
		byLabel:        ofPod(func(pod *v1.Pod) []string { return labelEntries(pod.Namespace, pod.Labels) }),
		byAntiAffinity: ofPod(func(pod *v1.Pod) []string { return anchorEntries(pod.Namespace, AntiAffinityOf(pod)) }),
	})}
}

// departureIndex is an index that holds nothing. Like journalIndex, it sees a deletion before the scheduling queue can
// wake a pod for the room that was freed.
const departureIndex = "zonewise/departure"

type departureLog struct {
	// mu is held while the pods' store is read, and touchedMu is taken under that store's write lock.
	mu sync.Mutex
	// store has size departures, by their claims.
	store Store[Departure]
	size  int
	// byAge lists them, the oldest first. It keeps those that were replaced or forgotten until they would be too old.
	byAge []recorded

	touchedMu sync.Mutex
	// touched are the bound pods with claims that have been added, changed or deleted. An index function cannot tell which.
	touched map[types.UID]*v1.Pod
}

type recorded struct {
	claims string
	at     time.Time
}

func (l *departureLog) touch(pod *v1.Pod) []string {
	if pod.Spec.NodeName != "" && HasClaims(pod) {
		l.touchedMu.Lock()
		defer l.touchedMu.Unlock()
		if l.touched == nil {
			l.touched = map[types.UID]*v1.Pod{}
		}
		l.touched[pod.UID] = pod
	}
	return nil
}

// Departures returns the pods with claims that have left a node within DeparturesLast, and are not back.
func (v *View) Departures() Departures {
	l := &v.departures
	l.mu.Lock()
	defer l.mu.Unlock()
	l.touchedMu.Lock()
	touched := l.touched
	l.touched = nil
	l.touchedMu.Unlock()

	now := v.Now()
	for _, pod := range touched {
		if v.HasPod(pod) {
			continue
		}
		if earlier := l.store.Get(claimsOf(pod)).Pod; earlier == nil || Succeeds(pod, earlier) {
			l.record(Departure{pod, now})
		}
	}
	for _, pod := range touched {
		if l.size == 0 {
			break
		}
		if d := l.store.Get(claimsOf(pod)); v.isBack(d.Pod) {
			l.forget(d)
		}
	}
	l.sweep(now)
	return Departures{l.size == 0, l.store}
}

// AddDepartures records departures that were worked out and not seen. One that was seen is kept.
func (v *View) AddDepartures(all []Departure) {
	l := &v.departures
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range all {
		if l.store.Get(claimsOf(d.Pod)).Pod == nil {
			l.record(d)
		}
	}
}

func claimsOf(pod *v1.Pod) string {
	return strings.Join(slices.Sorted(slices.Values(ClaimKeysOf(pod))), " ")
}

// isBack reports whether all the claims of a pod that has left, which may be nil, are in use by bound pods that succeed it.
func (v *View) isBack(left *v1.Pod) bool {
	return left != nil && !slices.ContainsFunc(ClaimKeysOf(left), func(claim string) bool {
		return !slices.ContainsFunc(v.Pods.by(byClaim, claim), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && Succeeds(pod, left) })
	})
}

// Succeeds reports whether a pod that mounts the claims of an earlier one takes its place. A backup of a replica's disk
// does not. Any pod may follow a Job's, since operators use Jobs to prepare a replica's disks.
func Succeeds(next, earlier *v1.Pod) bool {
	is, was := metav1.GetControllerOfNoCopy(next), metav1.GetControllerOfNoCopy(earlier)
	return was == nil || was.Kind == "Job" || is != nil && is.Kind == was.Kind
}

// record adds the departure, in place of any other with the same claims.
func (l *departureLog) record(d Departure) {
	claims := claimsOf(d.Pod)
	if l.store.Get(claims).Pod == nil {
		l.size++
	}
	utilruntime.Must(l.store.indexer.Add(d)) // Neither its key nor an index can fail.
	later := sort.Search(len(l.byAge), func(i int) bool { return l.byAge[i].at.After(d.At) })
	l.byAge = slices.Insert(l.byAge, later, recorded{claims, d.At})
}

func (l *departureLog) forget(d Departure) {
	l.size--
	utilruntime.Must(l.store.indexer.Delete(d))
}

// sweep forgets the departures that are too old.
func (l *departureLog) sweep(now time.Time) {
	for ; len(l.byAge) > 0 && now.Sub(l.byAge[0].at) >= DeparturesLast; l.byAge = l.byAge[1:] {
		if d := l.store.Get(l.byAge[0].claims); d.Pod != nil && now.Sub(d.At) >= DeparturesLast {
			l.forget(d)
		}
	}
}
