//go:build linux

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/postern/postern/cmd/postern/manpage"
	"github.com/postern/postern/internal/version"
)

func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man",
		Short:   "Print the manual page, in roff",
		Example: "  postern man | man -l -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), manpage.Render(cmd.Root(), version.String()))
			return err
		},
	}
}
