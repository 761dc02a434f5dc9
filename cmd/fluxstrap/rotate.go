package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) rotate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the cluster's deploy key or token, with no gap in syncing",
		Long: `Put a new credential in, see the cluster fetch with it, and only then delete the old one.
A cluster that holds a token gets the one in GITHUB_TOKEN.`,
		Example: "  fluxstrap rotate --ssh-key-algorithm ed25519",
	}
	options := []string{"Key", "Commit", "Proof", "allow", "verify", "timeout"}
	return c.configured(cmd, options, func(ctx context.Context, a *app.App) error { return a.Rotate(ctx) })
}
