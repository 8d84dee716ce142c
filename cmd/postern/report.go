//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/report"
)

func newReportCommand() *cobra.Command {
	var asHTML bool
	cmd := &cobra.Command{
		Use:   "report [RUN]",
		Short: "Sum a run up for a reviewer",
		Long: `Print what a run was refused, where its data went, which models it used and
which files it changed, as Markdown for a pull request.`,
		Example: "  postern report > report.md\n  postern report --html > report.html",
	}
	cmd.Flags().BoolVar(&asHTML, "html", false, "print one self-contained web page")
	return onRecord(cmd, func(rec record.Record) error {
		document := report.Build(rec)
		if asHTML {
			return document.WriteHTML(cmd.OutOrStdout())
		}
		return document.WriteMarkdown(cmd.OutOrStdout())
	})
}
