package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// groupedUsage lists flags under headings: install has over a hundred, and most people need five.
func groupedUsage(cmd *cobra.Command) error {
	sections := []struct{ title, groups string }{
		{"Target", "Target"},
		{"What to install", "Sizing Release"},
		{"This run", "Run Review Checks Proof"}, // and the flags with no group
		{"Git host", "Host App Creation"},
		{"The cluster's credential", "Credential Key"},
		{"Controllers and sync", "Components Sync"},
		{"Commits", "Commit"},
		{"Kubeconfig", "Kubeconfig"},
	}
	text := "Usage:\n  " + cmd.UseLine() + "\n"
	if cmd.HasExample() {
		text += "\nExamples:\n" + cmd.Example + "\n"
	}
	for _, section := range sections {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if group := append(f.Annotations[config.GroupAnnotation], "Run")[0]; strings.Contains(section.groups, group) {
				flags.AddFlag(f)
			}
		})
		if flags.HasFlags() {
			text += "\n" + section.title + ":\n" + flags.FlagUsagesWrapped(120)
		}
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), text)
	return err
}
