package protect

import (
	"sync/atomic"
	"time"
)

// The Guard takes a step every stepEvery. While more than burst pods are bound in that time, it makes way for scheduling, but for no more than longestPause.
const (
	stepEvery    = time.Second
	burst        = 10
	longestPause = 5 * time.Second
)

// pace says when the Guard may use the CPU.
type pace struct {
	// bindings counts since allows last looked. It alone is shared between goroutines.
	bindings atomic.Int64
	// next is when allows will look again, and stepped when the last step ended.
	next, stepped time.Time
}

// allows reports whether a step may start. It looks afresh each time, so a pause ends with the burst.
func (p *pace) allows(now time.Time) bool {
	if now.Before(p.next) {
		return false
	}
	p.next = now.Add(stepEvery)
	return p.bindings.Swap(0) <= burst || now.Sub(p.stepped) >= longestPause
}

// rest records the end of a step.
func (p *pace) rest(now time.Time) { p.stepped, p.next = now, now.Add(stepEvery) }
