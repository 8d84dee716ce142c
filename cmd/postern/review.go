//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/safetext"
)

// onRecord completes a command whose one optional argument is RUN.
func onRecord(cmd *cobra.Command, run func(record.Record) error) *cobra.Command {
	cmd.Long += "\n\n" + runHelp
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = completeRun
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		rec, err := findRecord(args)
		if err != nil {
			return err
		}
		return run(rec)
	}
	return cmd
}

// openChanges opens a disposable run's changes, and says on stderr what the patch lacks.
func openChanges(cmd *cobra.Command, rec record.Record, withIgnored bool) (*workspace.Changes, error) {
	changes, err := workspace.Open(rec)
	if err != nil {
		return nil, err
	}
	if withIgnored {
		if err := changes.IncludeIgnored(); err != nil {
			changes.Close()
			return nil, err
		}
	}
	for _, warning := range changes.Warnings() {
		cmd.PrintErrln("postern: warning:", safetext.Escape(warning))
	}
	return changes, nil
}
