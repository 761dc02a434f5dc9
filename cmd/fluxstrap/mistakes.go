package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// pointers returns the commands that people expect from other tools. Each names the command that does that job here.
// The arguments are not repeated in the error, because they may contain a secret.
func pointers() (commands []*cobra.Command) {
	for name, advice := range map[string]string{
		"bootstrap": "use `fluxstrap install`, which accepts the flags of `flux bootstrap`. " +
			"For a Git host other than GitHub, add --provider",
		"upgrade": "use `fluxstrap install --version VERSION`. Add --dry-run to see the plan first",
		"status":  "use `fluxstrap doctor` to see the state of Flux, or `fluxstrap verify` to test that it syncs",
	} {
		commands = append(commands, &cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error {
				return config.Errorf("there is no %s command; %s", name, advice)
			},
		})
	}
	return commands
}

func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}
	return fmt.Errorf("unknown command %q%s", args[0], config.DidYouMean(args[0], names))
}

func unknownFlag(cmd *cobra.Command, err error) error {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	switch {
	case !isUnknown:
		return err
	case !cmd.HasParent() && cmd.Flags().NArg() > 0: // the flag may be right for the command that was meant
		return unknownCommand(cmd, cmd.Flags().Args())
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	names = slices.DeleteFunc(names, func(name string) bool { return cmd.Flag(name[2:]).Hidden })
	return fmt.Errorf("%w%s", err, config.DidYouMean(unknown.GetSpecifiedName(), names))
}
