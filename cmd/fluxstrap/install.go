package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// planOptions are the options that shape a plan.
func planOptions() []string {
	return []string{
		"Sizing", "Release", "Components", "Sync", "Credential", "Key", "Creation", "Commit", "Review", "Proof",
		"Checks", "Defaults", "Operator", "Run",
	}
}

func (c *cli) install() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install, restore, repair or upgrade Flux, and prove that it syncs",
		Long: "Check the cluster and the repository, push one commit, start Flux, and test that a commit reaches " +
			"the cluster.\n\n" +
			"It is safe to run again. An option that you leave out keeps its installed value, unless the config " +
			"is authoritative. A run that would delete your objects is refused.\n\n" +
			"It accepts the flags of `flux bootstrap`.",
		Example: `  fluxstrap install --repo acme/fleet --path clusters/staging
  fluxstrap install -f fluxstrap.yaml
  fluxstrap install -f fleet.yaml --pull-request --wait
  fluxstrap install --version v2.9.5 --dry-run
  fluxstrap install --rollback`,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "show the plan and the diff, and change nothing")
	exitCode := cmd.Flags().Bool("exit-code", false, "with --dry-run, exit with code 6 if there is anything to change")
	c.configured(cmd, append(planOptions(), "Backup"), func(ctx context.Context, a *app.App) error {
		switch {
		case *dryRun:
			return a.DryRun(ctx, *exitCode)
		case *exitCode:
			return config.Errorf("--exit-code needs --dry-run")
		}
		return a.Install(ctx)
	})
	return showFirst(cmd, "repo", "path", "branch", "provider", "context", "config", "profile", "version", "dry-run",
		"pull-request", "allow", "yes", "output")
}
