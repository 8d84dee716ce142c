//go:build linux

package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/tier/pod"
)

func newKubeHealthCommand() *cobra.Command {
	// patience is within the timeout of the injected probe.
	const patience = 3 * time.Second
	return &cobra.Command{
		Use:         "health",
		Short:       "Exit with 0 if the gateway in this container is serving, and 1 if not",
		Args:        cobra.NoArgs,
		Annotations: failsWith(1),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), patience)
			defer cancel()
			return pod.CheckHealth(ctx, kube.StateDir)
		},
	}
}
