//go:build linux

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/safetext"
)

func newAllowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "allow RULE [RUN]",
		Short: "Add a host rule to a live run",
		Long: `Add a plain host rule to a run that is going on. It takes effect at once, is
recorded, and lasts until that run ends. RUN may be left out if only one run
is live, or only one in the current folder.`,
		Example: "  postern allow api.example.com",
		Args:    cobra.RangeArgs(1, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeRun(cmd, args[1:], prefix)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			rule, err := policy.ParseRule(args[0])
			if err != nil {
				return fmt.Errorf("%.100q: %w", args[0], err)
			}
			rec, err := chooseLiveRun(args[1:], "postern allow RULE RUN")
			if err != nil {
				return err
			}
			if err := control.Allow(rec.ID, rule.Pattern.String()); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Run %s now allows %s. To keep the rule, add it to the policy.\n", safetext.Escape(rec.ID), rule.Pattern)
			return err
		},
	}
	return cmd
}
