// Package none is the method None, for automation of the user's own that reads
// the needed-zones annotation. It imports package method.
package none

import (
	"context"
	"fmt"

	"zonewise.dev/zonewise/internal/scaleup/method"
)

// Method asks for nothing.
type Method struct{}

// Ask refuses, since a group with this method has no requests.
func (Method) Ask(_ context.Context, request *method.Request) (method.Receipt, error) {
	return method.Receipt{}, fmt.Errorf("%w: NodeGroup %s has the method None", method.ErrCannotAsk, request.Group.Name)
}
