package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) preflight() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preflight",
		Short: "Run the checks of install, and change nothing",
		Long:  "Run the checks of install, and change nothing. Without a repository, check only the cluster.",
		Example: `  fluxstrap preflight --profile full
  fluxstrap preflight -f fluxstrap.yaml`,
	}
	c.configured(cmd, planOptions(), func(ctx context.Context, a *app.App) error {
		return a.Preflight(ctx)
	})
	hide(cmd, "wait", "all", "no-reconcile")
	return showFirst(cmd, "repo", "path", "branch", "context", "config", "profile", "version", "output")
}
