package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// planOptions are the options that shape a plan.
func planOptions() []string {
	return []string{"Sizing", "Release", "Components", "Sync", "Credential", "Key", "Creation", "Commit", "Review", "Proof", "Checks", "Defaults", "Run"}
}

func (c *cli) install() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install, restore, repair or upgrade Flux, and prove that it syncs",
		Long: `Check the cluster and the repository, push one commit, start Flux, and watch a
commit arrive. It is safe to run at any time: an option that is left out keeps what
is installed, and a run that would lose something is refused.

It takes every flag of flux bootstrap github.`,
		Example: `  fluxstrap install --repo acme/fleet --path clusters/edge --profile minimal
  fluxstrap install -f fluxstrap.yaml
  fluxstrap install -f fleet.yaml --pull-request --wait
  fluxstrap install --version v2.9.5 --dry-run`,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "show the plan and the diff, and write nothing")
	exitCode := cmd.Flags().Bool("exit-code", false, "with --dry-run, exit 6 if there is anything to change")
	return c.configured(cmd, planOptions(), func(ctx context.Context, a *app.App) error {
		switch {
		case *dryRun:
			return a.DryRun(ctx, *exitCode)
		case *exitCode:
			return config.Errorf("--exit-code goes with --dry-run")
		}
		return a.Install(ctx)
	})
}
