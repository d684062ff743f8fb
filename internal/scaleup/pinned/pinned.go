// Package pinned is the method Pinned, for Cluster Autoscaler with one cloud
// group per zone. It imports method and placeholder.
package pinned

import (
	"context"

	"zonewise.dev/zonewise/internal/scaleup/method"
	"zonewise.dev/zonewise/internal/scaleup/placeholder"
)

// Method asks with a placeholder that requires the zone.
type Method struct{ Placeholders *placeholder.Client }

// Ask implements method.Method.
func (m Method) Ask(ctx context.Context, request *method.Request) (method.Receipt, error) {
	return method.Receipt{}, m.Placeholders.Ensure(ctx, request, placeholder.Wish{Zone: request.Zone, MustNot: request.Refusers, Nor: request.Full})
}
