package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) doctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [NAME]",
		Short: "Find out what is wrong with Flux, and change nothing",
		Long: "Check the controllers, CRDs, Git credential, capacity and sync of a running Flux, and compare the " +
			"cluster with Git. Follow each failure down to the pod and the file that cause it. With a NAME, look only " +
			"at that Kustomization or HelmRelease.\n\n" +
			"It works with read-only permissions and without a token, and then says what it could not check.",
		Example: `  fluxstrap doctor
  fluxstrap doctor shop/podinfo
  fluxstrap doctor --bundle report.tar.gz`,
		Args: cobra.MaximumNArgs(1),
	}
	bundle := cmd.Flags().String("bundle", "", "save a .tar.gz file for a bug report, with secrets masked")
	c.configured(cmd, []string{"allow", "all"}, func(ctx context.Context, a *app.App) error {
		return a.Doctor(ctx, cmd.Flags().Arg(0), *bundle)
	})
	cmd.Flags().Lookup("all").Usage = "exit with 4 if any Kustomization or HelmRelease is failing"
	return showFirst(cmd, "context", "config", "all", "bundle", "output")
}
