package placeholder

import (
	"context"

	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
)

// Pinned implements the method Pinned, for Cluster Autoscaler with one cloud group per zone. Its placeholder requires
// the zone.
type Pinned struct{ Placeholders *Client }

// Ask implements method.Method.
func (m Pinned) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	return method.Receipt{}, m.Placeholders.ensure(ctx, request, placement{Zone: request.Zone, MustNot: request.Refusers, Nor: request.Full})
}

// Walk implements the method Walk, for Cluster Autoscaler with one cloud group across zones. The autoscaler cannot pick
// a zone there, so the placeholder requires only a new node of the group. The cloud fills the emptiest zone first, and
// requests follow each other until a node lands in the right zone. Package groupstatus decides when to give up.
type Walk struct{ Placeholders *Client }

// Ask implements method.Method.
func (m Walk) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	return method.Receipt{}, m.Placeholders.ensure(ctx, request, placement{MustNot: request.Refusers, Nor: request.Full})
}
