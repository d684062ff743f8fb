package placeholder

import (
	"context"

	"zonewise.dev/zonewise/internal/controllers/scaleup/method"
)

// Pinned is the method Pinned, for Cluster Autoscaler with one cloud group per zone. Its placeholder requires the zone.
type Pinned struct{ Placeholders *Client }

// Ask implements method.Method.
func (m Pinned) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	return method.Receipt{}, m.Placeholders.ensure(ctx, request, placement{Zone: request.Zone, MustNot: request.Refusers, Nor: request.Full})
}

// Walk is the method Walk, for Cluster Autoscaler with one cloud group across zones. That cannot pick a zone, so the
// placeholder requires only a new node of the group. Requests follow each other until the cloud's balancing,
// which fills the emptiest zone first, gets to the right one. Package groupstatus says when to give up.
type Walk struct{ Placeholders *Client }

// Ask implements method.Method.
func (m Walk) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	return method.Receipt{}, m.Placeholders.ensure(ctx, request, placement{MustNot: request.Refusers, Nor: request.Full})
}
