package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/fluxstrap/fluxstrap/internal/app"
	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// cli is one invocation: its streams, and the exit code that its command came to.
type cli struct {
	streams  report.Streams
	exitCode int
}

func run(ctx context.Context, args []string, streams report.Streams) int {
	c := &cli{streams: streams}
	root := c.root()
	root.SetArgs(args)
	// A command reports its own errors, so what cobra returns is bad usage.
	if cmd, err := root.ExecuteContextC(ctx); err != nil {
		cfg := &config.Config{Run: config.Run{Output: askedOutput(args)}}
		_ = checkOutput(cmd, cfg) // the other error comes first
		out := report.New(streams, cmd.Name(), cfg.Run)
		if _, complete := errors.AsType[*config.Error](err); complete {
			return out.Finish(ctx, err)
		}
		return out.Finish(ctx, config.Errorf("%w (see %s --help)", err, cmd.CommandPath()))
	}
	return c.exitCode
}

// askedOutput finds the form of the result in a command line that cobra gave up on,
// perhaps before it came to that flag.
func askedOutput(args []string) config.Output {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.BoolP("help", "h", false, "") // or pflag would print its own
	output := flags.StringP("output", "o", os.Getenv("FLUXSTRAP_OUTPUT"), "")
	_ = flags.Parse(args) // cobra has found the error
	return config.Output(strings.ToLower(*output))
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:     "fluxstrap",
		Short:   "Install Flux CD on a Kubernetes cluster, and prove that it works",
		Long:    "Install Flux CD on a Kubernetes cluster, and prove that it works.",
		Example: "  export GITHUB_TOKEN=...\n  fluxstrap install --repo acme/fleet --path clusters/staging",
		Version: cmp.Or(ownVersion(), "(unknown version)"),

		Args:          unknownCommand,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(c.streams.Out)
	root.SetErr(c.streams.Err)
	root.SetVersionTemplate(report.Version{Fluxstrap: "{{.Version}}", Flux: flux.DefaultVersion}.String() + "\n")
	root.SetHelpFunc(c.help)
	addHelpFlags(root)
	root.SetFlagErrorFunc(unknownFlag)
	if c.streams.Plugin {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "flux strap"}
		root.CompletionOptions.DisableDefaultCmd = true // the flux CLI's own completion asks its plugins
	}
	addGroup(root, "Set up and change", c.install(), c.initialise(), c.rotate(), c.uninstall())
	addGroup(root, "Test and troubleshoot", c.preflight(), c.check(), c.verify(), c.doctor(), c.explain())
	addGroup(root, "Look up", c.profiles(), c.images(), c.version())
	root.AddCommand(c.man())
	root.AddCommand(pointers()...)
	return root
}

// action is what a command does.
type action func(context.Context, *app.App) error

// command gives cmd the named options and the kubeconfig flags, and has it run use.
func (c *cli) command(cmd *cobra.Command, options []string, use action) {
	config.AddFlags(cmd, append(options, "Target", "Host", "App", "output", "verbose")...)
	access := addClusterFlags(cmd.Flags())
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}

	cmd.Run = func(cmd *cobra.Command, _ []string) {
		var file string
		var found bool
		var ambiguous error
		if named := cmd.Flags().Lookup("config"); named != nil {
			file, found, ambiguous = config.Find(named.Value.String(), ".")
		}
		cfg, err := config.Load(file, cmd.Flags())
		cfg.Found = found
		err = cmp.Or(checkOutput(cmd, cfg), ambiguous, err)
		out := c.printer(cmd, cfg)
		if err == nil {
			err = use(cmd.Context(), &app.App{Config: cfg, Access: access.In(cfg.Context), Out: out, Backend: app.Live{}})
		}
		c.exitCode = out.Finish(cmd.Context(), err)
	}
}

// printer returns the Printer of a run, which has shown the config's warnings.
func (c *cli) printer(cmd *cobra.Command, cfg *config.Config) *report.Printer {
	out := report.New(c.streams, cmd.Name(), cfg.Run)
	for _, warning := range cfg.Warnings {
		out.Progress(finding.Event{Kind: finding.Noted, Text: warning})
	}
	return out
}

// checkOutput rejects metrics for a command that has none. The error is then shown as text.
func checkOutput(cmd *cobra.Command, cfg *config.Config) error {
	if cfg.Output != config.Prometheus || cmd.Name() == "verify" {
		return nil
	}
	cfg.Output = config.Text
	return config.Errorf("%s: prometheus is available only for fluxstrap verify", cfg.Origin("output"))
}

// configured is command, for one that also reads a config file.
func (c *cli) configured(cmd *cobra.Command, options []string, use action) {
	cmd.Flags().StringP("config", "f", "", "config file (default "+config.DefaultFile+" or .yml, if it exists)")
	c.command(cmd, options, use)
}

// single is configured, for a command that works on one cluster of a fleet at a time.
func (c *cli) single(cmd *cobra.Command, options []string, use action) {
	c.configured(cmd, options, func(ctx context.Context, a *app.App) error {
		only, err := a.Only()
		if err != nil {
			return err
		}
		return use(ctx, only)
	})
}

// addClusterFlags adds the kubeconfig flags that the flux CLI has. Context and namespace are options of Config.
func addClusterFlags(to *pflag.FlagSet) *cluster.Access {
	access := &cluster.Access{Flags: genericclioptions.NewConfigFlags(false)}
	access.Flags.Context, access.Flags.Namespace, access.Flags.Timeout = nil, nil, nil

	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	access.Flags.AddFlags(flags)
	// Each manifest under the path needs a dry run. To protect the server, kube.ForEach sends only a few at once.
	flags.Float32Var(&access.QPS, "kube-api-qps", 1000, "requests per second to the API server")
	flags.IntVar(&access.Burst, "kube-api-burst", 300, "requests to the API server in one burst")
	flags.BoolVar(&access.NamespaceFromContext, "ns-follows-kube-context", os.Getenv("FLUX_NS_FOLLOWS_KUBE_CONTEXT") != "",
		"use the context's namespace as Flux's namespace")
	flags.Lookup("kubeconfig").Usage = "kubeconfig file (default: KUBECONFIG, else ~/.kube/config)"
	flags.Lookup("cache-dir").Hidden = true // accepted because the flux CLI has it; fluxstrap keeps no such cache
	flags.VisitAll(func(f *pflag.Flag) { f.Annotations = map[string][]string{config.GroupAnnotation: {kubeconfigGroup}} })
	to.AddFlagSet(flags)
	return access
}
