package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) images() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "images",
		Short: "List the images to mirror for an air-gapped network",
		Long: "List the images that an install would pull, including those of the prerequisites. With --registry, " +
			"each line of Flux's has the source and the destination.",
		Example: `  fluxstrap images --profile full --registry registry.example.com/fluxcd | xargs -n2 crane copy`,
	}
	options := []string{"Sizing", "Release", "Components", "Operator", "sops-age-key-file", "sops-pgp-key-file"}
	c.single(cmd, options, func(ctx context.Context, a *app.App) error {
		return a.Images(ctx)
	})
	hide(cmd, "verbose", "size", "platform", "image-pull-secret", "registry-creds", "watch-all-namespaces",
		"network-policy", "log-level", "cluster-domain", "toleration-keys")
	return showFirst(cmd, "config", "profile", "version", "registry", "output")
}
