//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/sys/cure"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "postern",
		Short: "Run a task so that it reaches only the hosts you name",
		Long: `Postern runs a task in a box whose only way out is Postern's own proxy and
resolver. They enforce a host allowlist, and record each connection or lookup
that they refuse.

  postern run --allow api.example.com -- make test`,
		Version:       describeBuild(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return cure.With(err, "See `%s --help`", cmd.CommandPath())
	})
	cobra.EnableCommandSorting = false
	addGroup(root, "Confine:", newRunCommand(), newExecCommand(), newStopCommand(), newAttachCommand(), newDetachCommand(), newSidecarCommand(),
		newKubeCommand())
	addGroup(root, "Policy:", newCheckCommand(), newTrustCommand(), newAllowCommand(), newPendingCommand(), newDenyCommand(),
		newInitCommand(), newSuggestCommand(), newPresetsCommand(), newDoctorCommand(), newVMCommand())
	addGroup(root, "Records:", newWatchCommand(), newLogCommand(), newRunsCommand(), newStatusCommand(), newMonitorCommand(), newPruneCommand())
	addGroup(root, "Review:", newDiffCommand(), newApplyCommand(), newDiscardCommand(), newReportCommand(), newVerifyCommand())
	root.AddCommand(newVersionCommand(), newManCommand())
	return root
}

// addGroup adds commands under one heading of the help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
