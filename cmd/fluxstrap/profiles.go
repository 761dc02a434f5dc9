package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) profiles() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "profiles",
		Short:   "Compare the profiles and sizes on this cluster and repository",
		Example: "  fluxstrap profiles --repo acme/fleet --path clusters/edge",
	}
	return c.single(cmd, []string{"Release", "Components"}, func(ctx context.Context, a *app.App) error { return a.Profiles(ctx) })
}
