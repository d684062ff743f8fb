// Package pending is the hand-off from the scheduler to the controller: what the scheduler found when it last tried each pod.
// Only the scheduler writes to it, and nothing that the controller decides comes back through it. It imports cluster.
package pending

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
)

// Attempt is what the scheduler has found of a pod, in this process.
type Attempt struct {
	// Count is the number of failed attempts.
	Count int
	// Condition is the one that stock would have written after the last. It is nil if stock has written it.
	Condition *v1.PodCondition
	// Erred is set if the last ended in an error, such as a failed binding, and not in a refusal.
	Erred bool
	// Nominated is the node that preemption has nominated the pod for, which its status may not show yet.
	Nominated string
}

// Store has the last attempt of each pod that waits. It is safe for concurrent use.
type Store struct {
	view *cluster.View

	mu       sync.Mutex
	attempts map[types.UID]Attempt
}

// NewStore returns an empty Store.
func NewStore(view *cluster.View) *Store {
	return &Store{view: view, attempts: map[types.UID]Attempt{}}
}

// Record takes a failed attempt, and sets its Count.
func (s *Store) Record(pod *v1.Pod, attempt Attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The pod may have gone while it was tried, and then no change would come to remove its entry.
	if s.view.IsUnbound(pod) {
		attempt.Count = s.attempts[pod.UID].Count + 1
		s.attempts[pod.UID] = attempt
	}
}

// Of returns the pod's last attempt, whose Count is 0 if there was none.
func (s *Store) Of(pod *v1.Pod) Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempts[pod.UID]
}

// Changed takes a change to a pod. Before is nil for a new one, and after for one that has gone.
func (s *Store) Changed(before, after *v1.Pod) {
	if before == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch attempt, known := s.attempts[before.UID]; {
	case !known:
	case after == nil || after.UID != before.UID || after.Spec.NodeName != "":
		delete(s.attempts, before.UID)
	case before.Status.NominatedNodeName != "" && after.Status.NominatedNodeName == "":
		// A preemptor of higher priority takes a nomination away through the API.
		attempt.Nominated = ""
		s.attempts[before.UID] = attempt
	}
}
