// Package pending passes the result of each pod's last failed scheduling attempt from the scheduler to the controllers.
// Data flows one way: only the scheduler records attempts, and no decision of a controller comes back through this
// package.
package pending

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
)

// Attempt is the result of this process's last failed attempt to schedule a pod.
type Attempt struct {
	// Count is the number of failed attempts.
	Count int
	// Condition is the PodScheduled condition that the stock failure handler would have written. It is nil if that
	// handler ran and wrote it itself.
	Condition *v1.PodCondition
	// Erred is set if the attempt ended in an error, such as a failed binding, and not because no node fits.
	Erred bool
	// WaitsItsTurn is set if a node would have taken the pod, which let a sibling go first. The pod is tried again soon.
	WaitsItsTurn bool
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

// Record stores a failed attempt, and sets its Count.
func (s *Store) Record(pod *v1.Pod, attempt Attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The pod may have been deleted during the attempt, and then no later pod event would remove its entry.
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

// Changed handles a pod event. The argument before is nil for a new pod, and after is nil for a deleted one.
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
