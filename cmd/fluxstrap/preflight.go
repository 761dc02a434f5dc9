package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) preflight() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "preflight",
		Short:   "Run the checks of install, and write nothing",
		Long:    "Run the checks of install, and write nothing. With no repository named, check the cluster alone.",
		Example: "  fluxstrap preflight --profile full",
	}
	return c.configured(cmd, planOptions(), func(ctx context.Context, a *app.App) error { return a.Preflight(ctx) })
}
