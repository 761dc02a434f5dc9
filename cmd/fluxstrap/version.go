package main

import (
	"cmp"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// releaseVersion is set by the linker in a release. Other builds go by the module's version.
var releaseVersion string

func ownVersion() string {
	build, _ := debug.ReadBuildInfo()
	return cmp.Or(releaseVersion, cmp.Or(build, &debug.BuildInfo{}).Main.Version)
}

func (c *cli) version() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version of fluxstrap, and the default version of Flux",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			cfg, err := config.Load("", cmd.Flags())
			err = cmp.Or(checkOutput(cmd, cfg), err)
			out := report.New(c.streams, cmd.Name(), cfg.Run)
			if err != nil {
				c.exitCode = out.Finish(cmd.Context(), err)
				return
			}
			out.Version(report.Version{Fluxstrap: ownVersion(), Flux: flux.DefaultVersion})
			if cfg.Output == config.JUnit {
				out.Conclude("fluxstrap %s", ownVersion())
				c.exitCode = out.Finish(cmd.Context(), nil)
			}
		},
	}
	config.AddFlags(cmd, "output")
	return cmd
}
