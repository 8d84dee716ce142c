//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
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
			rec, err := findLiveRecord(args[1:])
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

// findLiveRecord never guesses between runs: widening the wrong one cannot be undone.
func findLiveRecord(args []string) (record.Record, error) {
	if len(args) > 0 {
		rec, err := findRecord(args)
		if err == nil && rec.State != record.Running {
			err = fmt.Errorf("run %s is %s; only a live run can take a rule", rec.ID, rec.State)
		}
		return rec, err
	}
	dirs, err := listRecordDirs()
	if err != nil {
		return record.Record{}, err
	}
	workspace, _ := currentFolder() // without one, no run is "here"
	var live, here []record.Record
	var lines []string
	for _, dir := range dirs {
		if !record.IsLive(dir) {
			continue
		}
		if rec, err := record.Open(dir); err == nil && rec.State == record.Running {
			live = append(live, rec)
			lines = append(lines, rec.ID+"  "+safetext.Command(rec.Command))
			if rec.Workspace == workspace {
				here = append(here, rec)
			}
		}
	}
	switch {
	case len(live) == 0:
		return record.Record{}, cure.With(errors.New("no run is live"),
			"For a run with --record, name its folder: postern allow RULE DIR")
	case len(live) == 1:
		return live[0], nil
	case len(here) == 1:
		return here[0], nil
	}
	return record.Record{}, cure.With(fmt.Errorf("%d runs are live", len(live)),
		"Name one, as in `postern allow RULE RUN`:\n%s", strings.Join(lines, "\n"))
}
