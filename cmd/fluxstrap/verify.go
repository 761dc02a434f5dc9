package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) verify() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Test that a commit reaches the cluster",
		Long: "Push a commit with a test ConfigMap (the probe), wait until Flux applies it, remove it, and wait " +
			"until Flux prunes it. If a commit to your branch could cause harm, use a temporary branch instead.\n\n" +
			"It works with any running Flux, and needs permissions only in Flux's namespace.",
		Example: `  fluxstrap verify
  fluxstrap verify --probe passive                # push nothing; needs no token
  fluxstrap verify --no-reconcile                 # measure how long a real commit takes
  fluxstrap verify --notifications                # also test alerts, the webhook and commit statuses
  fluxstrap verify --probe passive -o prometheus  # print metrics`,
	}
	c.configured(cmd, []string{"Proof", "Notifying", "Commit", "timeout"}, func(ctx context.Context, a *app.App) error {
		return a.Verify(ctx)
	})
	return showFirst(cmd, "context", "config", "probe", "no-reconcile", "notifications", "all", "timeout", "output")
}
