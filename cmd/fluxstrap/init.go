package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func (c *cli) initialise() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init [FILE]",
		Short:   "Write a config, from flags or from a running install",
		Long:    "Write a commented config (default " + config.DefaultFile + "). On a cluster that runs Flux it describes that install, and installing from it changes nothing.",
		Example: "  fluxstrap init\n  fluxstrap init edge.yaml --repo acme/fleet --path clusters/edge --profile minimal",
		Args:    cobra.MaximumNArgs(1),
	}
	layout := cmd.Flags().Bool("layout", false, "also write a starter repository into this folder, ordered by dependsOn")
	options := []string{"Sizing", "version", "manifests", "Components", "Sync", "auth", "token-auth", "Key", "Creation", "Review", "Proof"}
	return c.command(cmd, options, func(ctx context.Context, a *app.App) error {
		return a.Init(ctx, cmp.Or(cmd.Flags().Arg(0), config.DefaultFile), *layout)
	})
}
