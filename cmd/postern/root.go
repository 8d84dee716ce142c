//go:build linux

package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/sys/cure"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "postern",
		Short: "Run a task so that it reaches only the hosts you name",
		Long: `Postern runs a task in a box whose only way out is Postern's own proxy and
resolver. They enforce a host allowlist and record every refusal.

  postern run --allow api.example.com -- make test`,
		Version:       describeBuild(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return cure.With(err, "See `%s --help`", cmd.CommandPath())
	})
	cobra.EnableCommandSorting = false
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Confine:", slices.Concat([]*cobra.Command{newRunCommand()}, containerCommands())},
		{"Policy:", slices.Concat([]*cobra.Command{newCheckCommand(), newTrustCommand(), newAllowCommand()}, authoringCommands())},
		{"Records:", slices.Concat([]*cobra.Command{newLogCommand(), newRunsCommand(), newStatusCommand()}, monitoringCommands())},
		{"Review:", reviewCommands()},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(newVersionCommand(), newManCommand())
	return root
}
