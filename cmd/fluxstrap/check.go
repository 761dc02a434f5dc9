package main

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/report"
)

func (c *cli) check() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [DIR]",
		Short: "Check a repository's files, with no cluster, token or network",
		Long: "Check the files on disk, uncommitted ones too, for every cluster that the repository describes: " +
			"whether Flux can apply them, what they delete compared with --base, and whether an empty cluster " +
			"can start from them.\n\nThe exit code is 0, or 3 if a check fails.",
		Example: `  fluxstrap check
  fluxstrap check --base origin/main
  fluxstrap check ~/fleet --path clusters/staging --strict`,
		Args: cobra.MaximumNArgs(1),
	}
	var options app.CheckOptions
	flags := cmd.Flags()
	flags.StringVar(&options.Base, "base", "", "also show what is added, changed and deleted since this commit")
	flags.BoolVar(&options.Strict, "strict", false, "treat warnings as failures")
	named := flags.StringP("config", "f", "", "config file (default "+config.DefaultFile+" in DIR, if it exists)")
	config.AddFlags(cmd, "path", "branch", "namespace", "cluster-name", "version", "allow", "output", "verbose")

	cmd.Run = func(cmd *cobra.Command, args []string) {
		// kustomize makes much garbage and keeps little, so collecting less often saves a fifth of the time.
		defer debug.SetGCPercent(debug.SetGCPercent(250))
		options.Dir = cmp.Or(append(args, ".")...)
		file := cmp.Or(*named, os.Getenv("FLUXSTRAP_CONFIG"))
		if beside := filepath.Join(options.Dir, config.DefaultFile); file == "" {
			if _, err := os.Stat(beside); err == nil {
				file = beside
			}
		}
		cfg, err := config.Load(file, flags)
		err = cmp.Or(checkOutput(cmd, cfg), err)
		out := report.New(c.streams, cmd.Name(), cfg.Run)
		if err == nil {
			err = (&app.App{Config: cfg, Out: out}).Check(cmd.Context(), options)
		}
		c.exitCode = out.Finish(cmd.Context(), err)
	}
	return showFirst(cmd, "base", "path", "strict", "allow", "output")
}
