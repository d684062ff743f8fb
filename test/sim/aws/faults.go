package aws

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
)

// Fault is a way in which a call goes wrong. For a zone with no capacity, see SetCapacity.
type Fault string

// The faults.
const (
	// Throttled rejects the call for its rate.
	Throttled Fault = "Throttled"
	// Denied rejects the call for want of an IAM permission.
	Denied Fault = "Denied"
	// InProgress says that a call with the same token is still running.
	InProgress Fault = "InProgress"
	// ReplyLost does the work, and then drops the connection.
	ReplyLost Fault = "ReplyLost"
	// Unfinished launches, and replies with the token alone, as AWS may when EC2 is slow.
	Unfinished Fault = "Unfinished"
	// PageLost drops the connection for every page of a listing but the first.
	PageLost Fault = "PageLost"
	// Partial launches, and also reports that another instance type had no capacity.
	Partial Fault = "Partial"
	// SizeBeforeToken checks MaxSize before it looks the token up, so that a full group rejects
	// the repeat of a call that succeeded. AWS does not say in which order it checks.
	SizeBeforeToken Fault = "SizeBeforeToken"
)

// Always is the count for Inject that makes a fault last until Heal.
const Always = -1

type injection struct {
	action Action
	fault  Fault
	left   int
}

// Inject makes the next count calls of an action meet a fault. Faults of one action come in the order of injection.
func (s *Server) Inject(action Action, fault Fault, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &injection{action: action, fault: fault, left: count})
}

// Heal removes the injected faults.
func (s *Server) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

func (s *Server) nextFault(action Action) Fault {
	i := slices.IndexFunc(s.faults, func(f *injection) bool { return f.action == action && f.left != 0 })
	if i < 0 {
		return ""
	}
	if s.faults[i].left != Always {
		s.faults[i].left--
	}
	return s.faults[i].fault
}

// rejection returns the reply of a fault that stops a call before it has any effect.
func (f Fault) rejection(action Action) (errorReply, bool) {
	rejection, ok := map[Fault]errorReply{
		Throttled:  {status: http.StatusBadRequest, Code: "Throttling", Message: "Rate exceeded"},
		InProgress: {status: http.StatusInternalServerError, Code: "IdempotentCallInProgress", Message: "A call with this token is in progress"},
		Denied:     {status: http.StatusForbidden, Code: "AccessDenied", Message: fmt.Sprintf("User is not authorized to perform: autoscaling:%s", action)},
	}[f]
	return rejection, ok
}

// Stage is a point in a LaunchInstances call.
type Stage string

// The stages.
const (
	// BeforeLaunch is when the call has arrived, and has had no effect yet.
	BeforeLaunch Stage = "BeforeLaunch"
	// AfterLaunch is when the instance exists, and the caller does not know yet.
	AfterLaunch Stage = "AfterLaunch"
)

// Gate stops one call at a Stage, so that a test can kill the caller there.
type Gate struct {
	// Reached is closed when a call has arrived.
	Reached chan struct{}
	// Open lets the call go on, whether or not its caller still lives. It may be called twice.
	Open func()

	opened chan struct{}
}

// Hold stops the next LaunchInstances call that comes to the stage.
func (s *Server) Hold(stage Stage) *Gate {
	gate := &Gate{Reached: make(chan struct{}), opened: make(chan struct{})}
	gate.Open = sync.OnceFunc(func() { close(gate.opened) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gates[stage] = gate
	return gate
}

func (s *Server) pass(stage Stage) {
	s.mu.Lock()
	gate := s.gates[stage]
	delete(s.gates, stage)
	s.mu.Unlock()
	if gate != nil {
		close(gate.Reached)
		<-gate.opened
	}
}
