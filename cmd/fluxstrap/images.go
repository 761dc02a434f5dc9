package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) images() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "images",
		Short:   "List the images to mirror for a closed network",
		Long:    "List the images that an install would pull. With a registry named, each line is the source and the destination.",
		Example: "  fluxstrap images --profile full --registry registry.example.com/fluxcd | xargs -n2 crane copy",
	}
	return c.single(cmd, []string{"Sizing", "Release", "Components"}, func(ctx context.Context, a *app.App) error { return a.Images(ctx) })
}
