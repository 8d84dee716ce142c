//go:build linux

package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/safetext"
)

func newStatusCommand() *cobra.Command {
	var asJSON, verbose bool
	cmd := &cobra.Command{
		Use:               "status [RUN]",
		Short:             "Show what was enforced on a run",
		Long:              "Show each layer of a run, as it was observed before the task started, with the\nrules that were added since.\n\n" + runHelp,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			rec, err := findRecord(args)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), withTotals(rec))
			}
			return printStatus(cmd.OutOrStdout(), withTotals(rec), verbose)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "list every mount, and all that came in or was left out")
	return cmd
}

func printStatus(out io.Writer, rec record.Record, verbose bool) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(label, text string) {
		if text != "" {
			fmt.Fprintf(table, "%s\t%s\n", safetext.Escape(label), safetext.Escape(text))
		}
	}
	row("run", fmt.Sprintf("%s (%s)", rec.ID, describeState(rec)))
	row("command", safetext.Command(rec.Command))
	row("workspace", rec.Workspace)
	row("started", rec.Started.Local().Format(time.DateTime))
	row("record", rec.Dir)
	row("policy", rec.PolicyHash)
	for _, addition := range rec.Additions() {
		row("added", fmt.Sprintf("%s, at %s", addition.Text, addition.Time.Local().Format(time.DateTime)))
	}
	for _, step := range rec.Steps() {
		row(step.Label, step.Text)
	}
	row("attempts", fmt.Sprintf("%d allowed, %d denied, %d audited, %d failed upstream", rec.Totals.Allowed, rec.Totals.Denied, rec.Totals.Audited, rec.Totals.Errors))
	for _, path := range rec.Replaced {
		row("warning", path+" was replaced while the task ran")
	}
	for _, path := range rec.Unhidden {
		row("warning", path+" matches hide, but appeared while the task ran, and was not hidden")
	}
	for _, warning := range rec.OutsideTools {
		row("warning", warning)
	}
	row("error", rec.Error)
	fmt.Fprintln(table)
	for _, layer := range rec.Layers() {
		row(layer.Name, fmt.Sprintf("%-8s  %s", describeLayerState(layer), layer.Detail))
		for _, item := range layer.Items {
			if verbose {
				row("", "          "+item)
			}
		}
	}
	return table.Flush()
}

func describeLayerState(layer record.Layer) string {
	switch {
	case !layer.Enforced:
		return "OPEN"
	case layer.IsRemark():
		return ""
	}
	return "enforced"
}
