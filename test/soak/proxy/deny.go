package proxy

import (
	"time"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/soak/history"
)

// Target is a kind of write that the proxy can deny, as a missing RBAC rule or an admission webhook would.
type Target string

// The targets.
const (
	Placeholders Target = "placeholders"
	GroupStatus  Target = "the status of NodeGroups"
	PodStatus    Target = "the status of pods"
	Nodes        Target = "nodes"
)

// Deny answers 403 to the target's writes for a while.
func (p *Proxy) Deny(target Target, d time.Duration) {
	p.locked(func() { p.deniedUntil[target] = time.Now().Add(d) })
}

// target returns "" for a write that is never denied, such as a binding.
func (e *exchange) target() Target {
	switch status := e.info.Subresource == "status"; {
	case e.resource == history.Pods && e.info.Namespace == v1alpha1.PlaceholderNamespace:
		return Placeholders
	case e.resource == history.Pods && status:
		return PodStatus
	case e.resource == history.NodeGroups && status:
		return GroupStatus
	case e.resource == history.Nodes:
		return Nodes
	}
	return ""
}

func (e *exchange) denied() (denied bool) {
	e.locked(func() {
		if denied = time.Now().Before(e.deniedUntil[e.target()]); denied {
			e.hits.Denied++
		}
	})
	return denied
}
