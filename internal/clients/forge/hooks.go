package forge

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// Hook is a webhook of the repository. The host never shows its secret again.
type Hook struct {
	ID     int64
	URL    string
	Secret secret.Value
	// Failure is what the host says about deliveries that fail. Gitea says nothing.
	Failure string
}

// DeleteEarlierCopies removes the older webhooks with the same URL as a new one.
// On a host that accepts duplicates, a repeated request leaves such a copy.
func DeleteEarlierCopies(ctx context.Context, api Webhooks, added Hook) error {
	hooks, err := api.Hooks(ctx)
	for _, other := range hooks {
		if other.URL == added.URL && other.ID < added.ID {
			if err := api.DeleteHook(ctx, other); err != nil {
				return err
			}
		}
	}
	return err
}
