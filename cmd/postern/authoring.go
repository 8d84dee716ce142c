//go:build linux

package main

import "github.com/spf13/cobra"

func authoringCommands() []*cobra.Command {
	return []*cobra.Command{newInitCommand(), newSuggestCommand(), newPresetsCommand(), newDoctorCommand()}
}
