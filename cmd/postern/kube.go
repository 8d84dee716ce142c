//go:build linux

package main

import "github.com/spf13/cobra"

func newKubeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kube",
		Short: "Confine the pods of a Kubernetes cluster",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newKubeAgentCommand(), newKubeInjectCommand(), newKubePolicyCommand())
	cmd.AddCommand(newKubeGatewayCommand(), newKubeHealthCommand(), newKubeUnusedCommand())
	return cmd
}
