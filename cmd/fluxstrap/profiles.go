package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) profiles() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profiles",
		Short: "Compare the profiles and sizes on this cluster",
		Long: "Show what each profile and size requests, whether it fits on this cluster, and whether it has the " +
			"controllers that the repository needs.",
		Example: `  fluxstrap profiles --repo acme/fleet --path clusters/edge`,
	}
	c.single(cmd, []string{"Release", "Components"}, func(ctx context.Context, a *app.App) error {
		return a.Profiles(ctx)
	})
	hide(cmd, "verbose", "registry", "image-pull-secret", "registry-creds", "watch-all-namespaces", "network-policy",
		"log-level", "cluster-domain")
	return showFirst(cmd, "repo", "path", "context", "config", "output")
}
