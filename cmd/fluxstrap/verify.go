package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) verify() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Push a probe, see it reach the cluster, and remove it",
		Long: `Push a ConfigMap, see Flux apply it, remove it, see it pruned, and time each hop.
Where a commit would harm the sync, the probe goes through a throwaway branch.
It works on any running Flux, with rights in Flux's namespace alone.`,
		Example: `  fluxstrap verify
  fluxstrap verify --probe passive   # pushes nothing, and needs no token
  fluxstrap verify --no-reconcile    # how long a real commit takes`,
	}
	return c.configured(cmd, []string{"Proof", "Commit", "timeout"}, func(ctx context.Context, a *app.App) error { return a.Verify(ctx) })
}
