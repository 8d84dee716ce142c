//go:build linux

package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/version"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Postern's version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "postern", describeBuild())
			return err
		},
	}
}

func describeBuild() string {
	return fmt.Sprintf("%s %s/%s %s", version.String(), runtime.GOOS, runtime.GOARCH, runtime.Version())
}
