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
		Long: "List the images that an install would pull. With --registry, each line has the source and the " +
			"destination.",
		Example: `  fluxstrap images --profile full --registry registry.example.com/fluxcd | xargs -n2 crane copy`,
	}
	c.single(cmd, []string{"Sizing", "Release", "Components"}, func(ctx context.Context, a *app.App) error {
		return a.Images(ctx)
	})
	hide(cmd, "verbose", "size", "platform", "image-pull-secret", "registry-creds", "watch-all-namespaces",
		"network-policy", "log-level", "cluster-domain", "toleration-keys")
	return showFirst(cmd, "config", "profile", "version", "registry", "output")
}
