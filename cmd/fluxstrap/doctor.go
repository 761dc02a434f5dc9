package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) doctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out what is wrong with Flux, and change nothing",
		Long: "Check the controllers, CRDs, Git credential, capacity and sync of a running Flux, and compare the " +
			"cluster with Git.\n\n" +
			"It works with read-only permissions and without a token, and then says what it could not check.",
		Example: `  fluxstrap doctor
  fluxstrap doctor --bundle report.tar.gz`,
	}
	bundle := cmd.Flags().String("bundle", "", "save a .tar.gz file for a bug report, with secrets masked")
	c.configured(cmd, []string{"allow", "all"}, func(ctx context.Context, a *app.App) error {
		return a.Doctor(ctx, *bundle)
	})
	cmd.Flags().Lookup("all").Usage = "exit with 4 if any Kustomization or HelmRelease is failing"
	return showFirst(cmd, "context", "config", "all", "bundle", "output")
}
