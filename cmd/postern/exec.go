//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/tier/attend"
	"github.com/postern/postern/internal/tier/run"
)

func newExecCommand() *cobra.Command {
	var ref string
	cmd := &cobra.Command{
		Use:   "exec [--run RUN] [--] [COMMAND [ARG...]]",
		Short: "Start a command or a shell in a live box",
		Long: `Start a command in the box of a run that is going on, or a shell if you give no
command. It has the task's files, network, environment and record, and a terminal
of its own. It ends with the run at the latest.

The exit status is the command's, or 128 plus the signal that ended it; 125 if
Postern failed; and 126 or 127 if the command could not be run or found.

` + liveRunHelp,
		Example:               "  postern exec\n  postern exec -- curl -s localhost:3000",
		DisableFlagsInUseLine: true,
		Annotations:           failsWith(session.StatusFailed),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := rejectEmpty(cmd, "run"); err != nil {
				return err
			}
			var named []string
			if ref != "" {
				named = []string{ref}
			}
			rec, err := chooseLiveRun(named, "postern exec --run RUN")
			if err != nil {
				return err
			}
			folder, _ := currentFolder() // without one, the command starts in the workspace
			ended, err := run.Exec(rec, args, folder)
			if ended.Interrupted {
				attend.PassOnInterrupt()
			}
			return outcome(ended.Status, err)
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&ref, "run", "", "the `RUN` whose box to enter")
	_ = cmd.RegisterFlagCompletionFunc("run", completeRun) // it fails only for an unknown flag
	return cmd
}
