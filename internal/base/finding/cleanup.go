package finding

import (
	"context"
	"time"
)

// CleanupContext returns a context for putting things back, which an interrupt must not cut short:
// a Refusal promises that nothing is left changed.
func CleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
}
