//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/kube/agent"
)

func newKubeUnusedCommand() *cobra.Command {
	return &cobra.Command{
		Use:         "unused",
		Short:       "Exit with 0 if the cluster has no confined pod; the Helm chart runs this before an uninstall",
		Args:        cobra.NoArgs,
		Annotations: failsWith(1),
		RunE:        func(cmd *cobra.Command, _ []string) error { return agent.CheckUnused(cmd.Context()) },
	}
}
