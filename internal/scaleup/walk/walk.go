// Package walk is the method Walk, for Cluster Autoscaler with one cloud group
// across zones. It cannot pick a zone, so it asks for new nodes until the cloud's
// balancing, which fills the emptiest zone first, gets there. It imports method and placeholder.
package walk

import (
	"context"

	"zonewise.dev/zonewise/internal/scaleup/method"
	"zonewise.dev/zonewise/internal/scaleup/placeholder"
)

// MaxDetour is the most nodes that a walk may certainly have to buy in other zones.
const MaxDetour = 10

// Method asks with a placeholder that requires a new node of the group, in any zone.
type Method struct{ Placeholders *placeholder.Client }

// Ask implements method.Method.
func (m Method) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	return method.Receipt{}, m.Placeholders.Ensure(ctx, request, placeholder.Wish{MustNot: request.Refusers, Nor: request.Full})
}

// Counts are a group's nodes in each of its zones.
type Counts map[string]int32

// Detour returns how many nodes balancing puts into other zones before one into the target: if it wins every tie, and if it loses them.
func (c Counts) Detour(target string) (least, most int32) {
	for zone, nodes := range c {
		if zone != target {
			least += max(0, c[target]-nodes)
			most += max(0, c[target]+1-nodes)
		}
	}
	return least, most
}

// Strays reports whether balancing would not have put the zone's newest node there.
// Nodes that are on their way may register in any order, so they count as landed where they are due.
func (c Counts) Strays(zone string, underway int32) bool {
	if _, balanced := c[zone]; !balanced {
		return true
	}
	var due int32
	for _, nodes := range c {
		due += max(0, c[zone]-1-nodes)
	}
	return due > underway
}
