package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

const (
	helpWidth       = 100
	commonGroup     = "Common"
	kubeconfigGroup = "Kubeconfig"
	helpAllFlag     = "help-all"
	// flagsOnOneScreen is how many flags a command may have before --help shows only its common ones.
	flagsOnOneScreen = 15
)

const generalHelp = `A flag overrides an environment variable, which overrides the config file. ` +
	`For example, --ssh-hostname is FLUXSTRAP_SSH_HOSTNAME, and sshHostname in the file.

Exit codes:
  0    success
  1    unexpected error
  2    wrong usage or config
  3    a check failed, and nothing was changed
  4    Flux is not syncing, or is not healthy
  5    waiting for a person to merge a pull request or to register a key
  6    --exit-code found changes
  130  interrupted`

// addGroup adds commands under a heading of the help, in this order.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for i, cmd := range commands {
		cmd.GroupID, cmd.Annotations = title, map[string]string{"order": fmt.Sprint(i)}
	}
	root.AddCommand(commands...)
}

// addHelpFlags gives every command --help, and --help-all, which implies it.
func addHelpFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.BoolP("help", "h", false, "show the help")
	flags.BoolFunc(helpAllFlag, "show the help with every flag", func(value string) error {
		return flags.Set("help", value)
	})
}

// showFirst chooses the flags that --help shows. Install has over a hundred flags, and most people need five.
func showFirst(cmd *cobra.Command, names ...string) *cobra.Command {
	for i, name := range names {
		cmd.Flag(name).Annotations = map[string][]string{config.GroupAnnotation: {commonGroup, fmt.Sprintf("%02d", i)}}
	}
	return cmd
}

// hide takes flags that a command does not use out of its help. They are still accepted, so that scripts keep working.
func hide(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cmd.Flag(name).Hidden = true
	}
}

func (c *cli) help(cmd *cobra.Command, _ []string) {
	description := cmd.Long
	if description == "" {
		description = cmd.Short + "."
	}
	usage := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " COMMAND [flags]"
	}
	sections := []string{description, "Usage:\n  " + usage}
	if cmd.HasExample() {
		sections = append(sections, "Examples:\n"+cmd.Example)
	}
	sections = slices.Concat(sections, commandSections(cmd), flagHelp(cmd))
	if !cmd.HasParent() {
		sections = append(sections, generalHelp, "Run `"+cmd.CommandPath()+" COMMAND --help` for the flags of a command.")
	}
	text := report.Wrap(c.streams.Commands(strings.Join(sections, "\n\n")), c.streams.Width(helpWidth))
	_, _ = fmt.Fprintln(cmd.OutOrStdout(), text) // there is nowhere to report a closed stream
}

func commandSections(parent *cobra.Command) (sections []string) {
	commands := slices.Clone(parent.Commands())
	slices.SortStableFunc(commands, func(a, b *cobra.Command) int {
		return strings.Compare(a.Annotations["order"], b.Annotations["order"])
	})
	for _, group := range append(slices.Clone(parent.Groups()), &cobra.Group{Title: "More commands"}) {
		var lines string
		for _, cmd := range commands {
			if cmd.GroupID == group.ID && cmd.IsAvailableCommand() {
				lines += fmt.Sprintf("\n  %-12s\t%s", cmd.Name(), cmd.Short)
			}
		}
		if lines != "" {
			sections = append(sections, group.Title+":"+lines)
		}
	}
	return sections
}

// flagTitles are the headings of the flags, with the groups of config.Config that go under each.
func flagTitles() [][]string {
	return [][]string{
		{"Common flags", commonGroup},
		{"Cluster and repository", "Target"},
		{"What to install", "Sizing", "Release", "Defaults", "Operator"},
		{"Controllers and sync", "Components", "Sync"},
		{"Git host", "Host", "App", "Creation"},
		{"Git credential of the cluster", "Credential", "Key", "Rotation"},
		{"Commits and pull requests", "Commit", "Review"},
		{"Checks and probes", "Checks", "Proof", "Notifying"},
		{"Cluster access, as in kubectl", kubeconfigGroup},
		{"Other flags"},
	}
}

// flagHelp returns the sections for all flags, or for the common ones if all would not fit on a screen.
func flagHelp(cmd *cobra.Command) []string {
	var flags []*pflag.Flag
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			flags = append(flags, f)
		}
	})
	sections := flagSections(flags)
	if len(flags) <= flagsOnOneScreen || cmd.Flags().Changed(helpAllFlag) {
		return sections
	}
	return []string{sections[0], fmt.Sprintf("Run `%s --%s` to see all flags.", cmd.CommandPath(), helpAllFlag)}
}

// flagSections sorts flags under their headings, with the common flags first.
func flagSections(all []*pflag.Flag) (sections []string) {
	titles := flagTitles()
	grouped := make([][]*pflag.Flag, len(titles))
	for _, f := range all {
		group := append(f.Annotations[config.GroupAnnotation], "")[0]
		i := slices.IndexFunc(titles, func(title []string) bool { return slices.Contains(title[1:], group) })
		if i < 0 {
			i = len(titles) - 1
		}
		grouped[i] = append(grouped[i], f)
	}
	slices.SortFunc(grouped[0], func(a, b *pflag.Flag) int {
		return slices.Compare(a.Annotations[config.GroupAnnotation], b.Annotations[config.GroupAnnotation])
	})
	for i, flags := range grouped {
		title := titles[i][0]
		switch {
		case flags == nil:
			continue
		case sections == nil && i == len(titles)-1:
			title = "Flags"
		}
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		set.SortFlags = false
		for _, f := range flags {
			marked := *f
			marked.Usage = "\t" + f.Usage // report.Wrap continues a line at its tab
			set.AddFlag(&marked)
		}
		sections = append(sections, title+":\n"+strings.TrimSuffix(set.FlagUsages(), "\n"))
	}
	return sections
}
