//go:build linux

package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/session/watch"
	"github.com/postern/postern/internal/sys/xdg"
)

func newWatchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch [RUN...]",
		Short: "Follow the live runs on a full screen, and answer their questions",
		Long: `Show every live run with its questions, refusals, traffic and tokens. Choose a row
with the arrow keys. Then press a to allow it for that run, s to allow it and save
it for the project, or d to deny a question. Press q to leave.

With RUN, only those runs are shown. A run with --record needs its folder as RUN.`,
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return completeRun(cmd, nil, prefix)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			dirs, err := xdg.Find()
			if err != nil {
				return err
			}
			var source watch.Source
			if len(args) == 0 {
				source.Runs = dirs.Runs()
			}
			for _, arg := range args {
				rec, err := findRecord([]string{arg})
				if err != nil {
					return err
				}
				source.Dirs = append(source.Dirs, rec.Dir)
			}
			return watch.Run(cmd.Context(), source, os.Stdin, os.Stdout)
		},
	}
}
