package main

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
	"github.com/fluxstrap/fluxstrap/internal/clients/worktree"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func (c *cli) check() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [DIR]",
		Short: "Check a repository's files, with no cluster or token",
		Long: "Check the files on disk, uncommitted ones too, for every cluster that the repository describes: " +
			"whether Flux can apply them and their charts, what they change compared with --base, and whether an empty " +
			"cluster can start from them. Only --fetch uses the network.\n\nThe exit code is 0, or 3 if a check fails.",
		Example: `  fluxstrap check
  fluxstrap check --fetch --base origin/main --diff
  fluxstrap check --base origin/main --protect protect.patch
  fluxstrap check --version 2.10.0
  fluxstrap check ~/fleet --path clusters/staging --strict`,
		Args: cobra.MaximumNArgs(1),
	}
	var options app.CheckOptions
	flags := cmd.Flags()
	flags.StringVar(&options.Base, "base", "", "also show what is added, changed and deleted since this commit")
	flags.BoolVar(&options.Diff, "diff", false, "with --base, show how each object changes, with Secrets masked")
	flags.StringVar(&options.Protect, "protect", "",
		"with --base, write a patch to this file that keeps the data which the change would delete")
	flags.BoolVar(&options.Fetch, "fetch", false, "download the Helm charts that are not in the cache")
	flags.StringVar(&options.ChartCache, "chart-cache", "",
		"folder for charts (default: fluxstrap/charts in your cache folder)")
	flags.BoolVar(&options.Strict, "strict", false, "treat warnings as failures")
	named := flags.StringP("config", "f", "", "config file (default: every config in the repository)")
	config.AddFlags(cmd, "path", "branch", "namespace", "cluster-name", "version", "allow", "output", "verbose")

	cmd.Run = func(cmd *cobra.Command, args []string) {
		// kustomize makes much garbage and keeps little, so collecting less often saves a fifth of the time.
		defer debug.SetGCPercent(debug.SetGCPercent(250))
		dir := cmp.Or(append(args, ".")...)
		tree, openErr := worktree.Open(dir)
		file, found, ambiguous := config.Find(*named, dir)
		var others []string
		if openErr != nil {
			openErr = config.Errorf("%w", openErr)
		} else if file == "" || found {
			others = configsIn(tree)
		}
		if home, err := os.UserCacheDir(); err == nil && options.ChartCache == "" {
			options.ChartCache = filepath.Join(home, "fluxstrap", "charts")
		}
		cfg, err := config.LoadAll(file, others, flags)
		err = cmp.Or(checkOutput(cmd, cfg), openErr, ambiguous, err)
		out := c.printer(cmd, cfg)
		if err == nil {
			err = (&app.App{Config: cfg, Out: out}).Check(cmd.Context(), tree, options)
		}
		c.exitCode = out.Finish(cmd.Context(), err)
	}
	return showFirst(cmd, "base", "diff", "protect", "fetch", "path", "strict", "allow", "output")
}

// configsIn returns the config files of a repository, as paths from the current folder.
func configsIn(tree *worktree.Tree) []string {
	top := tree.Root
	if current, err := os.Getwd(); err == nil {
		current, _ = filepath.EvalSymlinks(current) // as Root is; after an error, Rel fails too
		if relative, err := filepath.Rel(current, top); err == nil {
			top = relative
		}
	}
	files := make([]string, len(tree.Paths()))
	for i, file := range tree.Paths() {
		files[i] = filepath.Join(top, file)
	}
	return config.Recognise(files, top, filepath.Join(top, tree.Opened))
}
