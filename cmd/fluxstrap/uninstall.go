package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func (c *cli) uninstall() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "uninstall",
		Short:   "Remove Flux and its deploy key, and leave every workload",
		Example: "  fluxstrap uninstall --dry-run\n  fluxstrap uninstall --remove-files --yes",
	}
	var options plan.Removal
	cmd.Flags().BoolVar(&options.Files, "remove-files", false, "also remove Flux's folder from Git")
	cmd.Flags().BoolVar(&options.Namespace, "remove-namespace", false, "also delete Flux's namespace, with all that it holds")
	dryRun := cmd.Flags().Bool("dry-run", false, "show what would go, and write nothing")
	return c.single(cmd, []string{"Commit", "secret-name", "allow", "force", "yes", "timeout"}, func(ctx context.Context, a *app.App) error {
		return a.Uninstall(ctx, options, *dryRun)
	})
}
