package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) rotate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the cluster's key or token, with no gap in syncing",
		Long: `Put a new credential in, see the cluster fetch with it, and only then delete the old one.
A cluster that holds a token gets the one in FLUXSTRAP_CLUSTER_TOKEN, or else yours.
One that holds a GitHub App's key gets the one that you give.`,
		Example: "  fluxstrap rotate --ssh-key-algorithm ed25519",
	}
	options := []string{"Key", "auth", "cluster-token", "cluster-token-file", "cluster-username", "Commit", "wait", "Proof", "allow", "verify", "timeout"}
	return c.single(cmd, options, func(ctx context.Context, a *app.App) error { return a.Rotate(ctx) })
}
