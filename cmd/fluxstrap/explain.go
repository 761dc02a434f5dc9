package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/docs"
	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func (c *cli) explain() *cobra.Command {
	checks := docs.Checks()
	var ids []string
	for _, check := range checks {
		ids = append(ids, check.ID)
	}
	return &cobra.Command{
		Use:   "explain [CHECK-ID]",
		Short: "Say what a check means, and how to fix it",
		Long: "Say what a check means, and how to fix it. A finding shows the ID of its check in square brackets. " +
			"Without an ID, list all checks.",
		Example:   "  fluxstrap explain capacity.fit",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: ids,
		RunE: func(cmd *cobra.Command, args []string) error {
			out := report.New(c.streams, cmd.Name(), config.Run{})
			if len(args) == 0 {
				out.Checks(checks)
				return nil
			}
			id := strings.ToLower(strings.Trim(args[0], "[], ")) // as it is copied from a finding
			i := slices.Index(ids, id)
			if i < 0 {
				problem := fmt.Sprintf("there is no check %q%s", id, config.DidYouMean(id, ids))
				return config.Errorf("%s (`fluxstrap explain` lists all checks)", problem)
			}
			out.Check(checks[i])
			return nil
		},
	}
}
