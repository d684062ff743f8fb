package limits

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/resources"
)

// Kind is a kind of limit. Its values are those of a metric's label.
type Kind string

// The kinds of limit.
const (
	Slots     Kind = "slots"
	Bytes     Kind = "bytes"
	Resources Kind = "resources"
	Driver    Kind = "driver"
	Pool      Kind = "pool"
)

// LimitUsage is one limit on one node: how much it allows, how much is in use, and how much a pod would add.
type LimitUsage struct {
	Kind Kind
	// Driver is set for Slots, Bytes and Driver; Resource for Resources; Class for Pool.
	Driver   string
	Resource v1.ResourceName
	Class    string
	// Limit is the name of the VolumeLimit that sets Most, or "" if none does.
	Limit string
	// Used is what is in use, Needs is what the pod would add, and Most is what the limit allows.
	Used, Needs, Most int64

	// forbidden is set when the pod has a disk that cannot attach at all.
	forbidden bool
	// plain is set if the volumes exceed the CSINode's count even at one slot each, which is how stock
	// NodeVolumeLimits counts.
	plain bool
}

func (g *LimitUsage) exceeded() bool {
	return g.forbidden || g.Needs > 0 && g.Used+g.Needs > g.Most
}

// IsFinal reports whether the node would reject the pod even if it had no other pods, so that preemption cannot help.
func (g *LimitUsage) IsFinal() bool {
	return g.Kind == Driver || g.Kind == Pool || g.forbidden || g.Kind != Resources && g.Needs > g.Most
}

// IsStock reports whether stock Kubernetes, and so an autoscaler that counts slots, would refuse the node too.
func (g *LimitUsage) IsStock() bool { return g.plain }

// Left returns how much of the limit is still free.
func (g *LimitUsage) Left() int64 { return max(0, g.Most-g.Used) }

// CloserThan reports whether the pod came closer to fitting this limit than the other one.
func (g *LimitUsage) CloserThan(other *LimitUsage) bool {
	if g.IsFinal() != other.IsFinal() {
		return other.IsFinal()
	}
	return float64(g.Left())*float64(other.Needs) > float64(other.Left())*float64(g.Needs)
}

// Reason returns the reason for a Filter status. It has no numbers, because the scheduler's message counts the nodes
// that have the same reason.
func (g *LimitUsage) Reason() string {
	switch {
	case g.forbidden:
		return "node(s) cannot attach this type of disk"
	case g.Kind == Slots:
		return "node(s) exceed max volume count"
	case g.Kind == Bytes:
		return "node(s) exceed max attached bytes"
	case g.Kind == Resources:
		return fmt.Sprintf("node(s) had too little %s once volumes are counted", g.Resource)
	case g.Kind == Driver:
		return fmt.Sprintf("node(s) have not registered CSI driver %s", g.Driver)
	default:
		return "node(s) did not have enough free storage once other claims are counted"
	}
}

// Sentence describes the exceeded limit with its numbers, in words that can follow "The pod". holder is what to call
// the node, such as "the best node".
func (g *LimitUsage) Sentence(holder string) string {
	source := g.source()
	switch {
	case g.forbidden:
		return fmt.Sprintf("has a disk that cannot attach to %s (%s)", holder, source)
	case g.Kind == Slots && g.Needs == 1:
		return fmt.Sprintf("needs 1 slot, %s has %d (%d in use of %d, by %s)", holder, g.Left(), g.Used, g.Most, source)
	case g.Kind == Slots:
		return fmt.Sprintf("needs %d slots, %s has %d (%d in use of %d, by %s)", g.Needs, holder, g.Left(), g.Used, g.Most, source)
	case g.Kind == Bytes:
		return fmt.Sprintf("needs %s of attached disk, %s has %s (%s in use of %s, by %s)", bytes(g.Needs), holder, bytes(g.Left()), bytes(g.Used), bytes(g.Most), source)
	case g.Kind == Resources:
		return fmt.Sprintf("needs %s of %s with its volumes, %s has %s (volumes there take %s)",
			resources.Quantity(g.Resource, g.Needs), g.Resource, holder, resources.Quantity(g.Resource, g.Left()), resources.Quantity(g.Resource, g.Used))
	case g.Kind == Driver:
		return fmt.Sprintf("needs CSI driver %s, which has not registered on %s: see the driver's pod there", g.Driver, holder)
	default:
		return fmt.Sprintf("needs %s of StorageClass %s, the pool of %s has %s (%s published, %s held for other claims)",
			bytes(g.Needs), g.Class, holder, bytes(g.Left()), bytes(g.Most), bytes(g.Used))
	}
}

// Reading describes how much of a slot, byte or resource limit is in use, without reference to a pod.
func (g *LimitUsage) Reading() string {
	source := g.source()
	switch g.Kind {
	case Slots:
		return fmt.Sprintf("%d of %d slots in use, by %s", g.Used, g.Most, source)
	case Bytes:
		return fmt.Sprintf("%s of %s attached, by %s", bytes(g.Used), bytes(g.Most), source)
	default:
		return fmt.Sprintf("volumes that take %s of %s, of the %s that its pods leave",
			resources.Quantity(g.Resource, g.Used), g.Resource, resources.Quantity(g.Resource, g.Most))
	}
}

func (g *LimitUsage) source() string {
	if g.Limit != "" {
		return "VolumeLimit " + g.Limit
	}
	return "driver " + g.Driver
}

func bytes(value int64) string { return resources.Quantity(v1.ResourceStorage, value).String() }
