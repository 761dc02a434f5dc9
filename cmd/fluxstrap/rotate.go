package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
)

func (c *cli) rotate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the cluster's deploy key, token or age key, without interrupting the sync",
		Long: "Add a new Git credential, wait until Flux has fetched with it, and only then delete the old one.\n\n" +
			"A cluster with a deploy key gets a new key. A cluster with a token gets the one in " +
			"FLUXSTRAP_CLUSTER_TOKEN, or else yours. A cluster with a GitHub App gets the private key that you " +
			"pass. A cluster that syncs from an OCI registry gets the login in FLUXSTRAP_OCI_CREDS.\n\n" +
			"With --sops, replace the age key instead: add a new key to the cluster, encrypt its files again in one " +
			"commit, wait until Flux has decrypted them, and only then remove the old key.",
		Example: `  fluxstrap rotate --dry-run
  fluxstrap rotate --ssh-key-algorithm ed25519 --yes
  fluxstrap rotate --sops --sops-age-key-file ~/keys/staging-2.agekey`,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "show the plan, and change nothing")
	options := []string{
		"Key", "Rotation", "sops-age-key-file", "pull-request",
		"auth", "cluster-token", "cluster-token-file", "cluster-username", "oci-creds",
		"Commit", "wait", "Proof", "allow", "verify", "timeout", "yes",
	}
	c.single(cmd, options, func(ctx context.Context, a *app.App) error {
		return a.Rotate(ctx, *dryRun)
	})
	return showFirst(cmd, "context", "config", "ssh-key-algorithm", "sops", "sops-age-key-file", "dry-run",
		"yes", "output")
}
