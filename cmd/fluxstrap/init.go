package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) initialise() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a config file, and optionally a starter repository",
		Long: "Write a commented config file (default fluxstrap.yaml) from the flags. If the cluster runs Flux, the " +
			"file describes that install, and installing from it changes nothing.\n\n" +
			"With --layout, also write a starter repository into the current folder. Run it once for each " +
			"cluster.",
		Example: `  fluxstrap init
  fluxstrap init edge.yaml --repo acme/fleet --path clusters/edge --profile minimal
  fluxstrap init staging.yaml --layout --path clusters/staging --sops-age-key-file staging.agekey`,
		Args: cobra.MaximumNArgs(1),
	}
	layout := cmd.Flags().Bool("layout", false,
		"also write a starter repository, with a base and an overlay for the cluster")
	options := []string{
		"Sizing", "version", "manifests", "Components", "Sync", "auth", "token-auth", "sops-age-key-file",
		"Key", "Creation", "Review", "Proof",
	}
	c.command(cmd, options, func(ctx context.Context, a *app.App) error {
		return a.Init(ctx, cmd.Flags().Arg(0), *layout)
	})
	hide(cmd, "cluster-name", "verbose", "registry-creds", "private-key-file", "private-key-passphrase")
	return showFirst(cmd, "repo", "path", "context", "profile", "layout", "sops-age-key-file", "output")
}
