package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) doctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Name what is wrong with an install, and write nothing",
		Long: `Check the controllers, CRDs, credential, capacity and sync of a running Flux, and
compare the cluster with Git. With read-only rights or no token, it says what it could not see.`,
		Example: "  fluxstrap doctor --bundle report.tar.gz",
	}
	bundle := cmd.Flags().String("bundle", "", "save a redacted .tar.gz for a bug report")
	return c.configured(cmd, []string{"allow"}, func(ctx context.Context, a *app.App) error { return a.Doctor(ctx, *bundle) })
}
