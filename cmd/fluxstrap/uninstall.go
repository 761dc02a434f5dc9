package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func (c *cli) uninstall() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Flux and its deploy key, and keep every workload",
		Long: "Remove Flux's controllers, CRDs and deploy key. The workloads that Flux applied keep running. Flux's " +
			"namespace and its files in Git stay, unless you ask to remove them.",
		Example: `  fluxstrap uninstall --dry-run
  fluxstrap uninstall --remove-files --yes`,
	}
	var options plan.Removal
	cmd.Flags().BoolVar(&options.Files, "remove-files", false, "also remove Flux's folder from Git")
	cmd.Flags().BoolVar(&options.Namespace, "remove-namespace", false,
		"also delete Flux's namespace, with everything in it")
	dryRun := cmd.Flags().Bool("dry-run", false, "show what would be removed, and change nothing")
	c.single(cmd, []string{"Commit", "secret-name", "allow", "force", "yes", "timeout"},
		func(ctx context.Context, a *app.App) error {
			return a.Uninstall(ctx, options, *dryRun)
		})
	return showFirst(cmd, "context", "config", "dry-run", "remove-files", "remove-namespace", "yes", "output")
}
