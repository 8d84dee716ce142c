//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/safetext"
)

func newRunsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "runs",
		Short:             "List the recorded runs",
		Long:              "List the runs in the state folder, oldest first. Those made with --record are not among them.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dirs, err := listRecordDirs()
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			if !asJSON {
				fmt.Fprintln(table, "RUN\tSTARTED\tPROJECT\tSTATE\tALLOWED\tDENIED\tCOMMAND")
			}
			for _, dir := range dirs {
				rec, err := record.Open(dir)
				if err != nil {
					if !errors.Is(err, fs.ErrNotExist) { // else it is just starting
						warn(cmd, err)
					}
					continue
				}
				rec = withTotals(rec)
				if !asJSON {
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%s\n", safetext.Escape(rec.ID), rec.Started.Local().Format(time.DateTime),
						projectName(rec), describeState(rec), rec.Totals.Allowed, rec.Totals.Denied, safetext.Clip(safetext.Command(rec.Command), 80))
				} else if err := printJSON(cmd.OutOrStdout(), rec); err != nil {
					return err
				}
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each run")
	return cmd
}

// withTotals sums the readable events of a run that has not written its totals.
func withTotals(rec record.Record) record.Record {
	if rec.State != record.Finished {
		for e, err := range record.Events(rec.Dir) {
			if err == nil {
				rec.Totals.Add(e)
			}
		}
	}
	return rec
}

// projectName is the name of the project's folder. An earlier Postern noted only the workspace.
func projectName(rec record.Record) string {
	return safetext.Clip(safetext.Escape(filepath.Base(cmp.Or(rec.Project, rec.Workspace, "-"))), 30)
}
