// Package walk is the method Walk, for Cluster Autoscaler with one cloud group
// across zones. It cannot pick a zone, so it asks for new nodes until the cloud's
// balancing, which fills the emptiest zone first, gets there. Package book says when to give up.
// It imports method and placeholder.
package walk

import (
	"context"

	"zonewise.dev/zonewise/internal/scaleup/method"
	"zonewise.dev/zonewise/internal/scaleup/placeholder"
)

// Method asks with a placeholder that requires a new node of the group, in any zone.
type Method struct{ Placeholders *placeholder.Client }

// Ask implements method.Method.
func (m Method) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	return method.Receipt{}, m.Placeholders.Ensure(ctx, request, placeholder.Wish{MustNot: request.Refusers, Nor: request.Full})
}
