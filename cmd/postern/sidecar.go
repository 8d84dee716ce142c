//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/container/compose"
	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/tier"
	"github.com/postern/postern/internal/tier/sidecar"
)

func newSidecarCommand() *cobra.Command {
	var flags containerFlags
	var volumes sidecar.Volumes
	cmd := &cobra.Command{
		Use:   "sidecar [flags]",
		Short: "Be the gateway of a compose service",
		Long: `Serve a container that is closed from its first instruction. It takes two
services: "postern sidecar namespace" owns a network namespace with no link,
which the task joins, and "postern sidecar" is its gateway on the ordinary
networks. Neither needs the engine's socket or privileged mode.

The exit status is 0; 125 if Postern failed; and 123 for --fail-on-deny.`,
		Example:               "  postern sidecar --allow api.example.com --allow db:5432 --publish 8080",
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := rejectEmpty(cmd, "link", "handout"); err != nil {
				return err
			}
			options, err := flags.load(cmd)
			if err != nil {
				return err
			}
			ctx, stop := tier.UntilSignalled()
			defer stop()
			return outcome(sidecar.Serve(ctx, options, volumes))
		},
	}
	flags.register(cmd)
	cmd.Flags().Lookup("publish").Usage = "offer a `PORT` of the task on the gateway's addresses (or GATEWAYPORT:TASKPORT)"
	registerLink(cmd, &volumes.Link)
	cmd.Flags().StringVar(&volumes.Handout, "handout", "/run/postern", "write the CA certificate and placeholders for the task to this `DIR`")
	cmd.AddCommand(newNamespaceCommand(), &cobra.Command{
		Use:         "health",
		Short:       "Exit with 0 if the gateway in this container is serving, and 1 if not",
		Args:        cobra.NoArgs,
		Annotations: failsWith(1),
		RunE:        func(*cobra.Command, []string) error { return compose.CheckHealth() },
	})
	return cmd
}

func newNamespaceCommand() *cobra.Command {
	var link string
	cmd := &cobra.Command{
		Use:         "namespace",
		Short:       "Own the network namespace that the task joins",
		Long:        "Own the network namespace that the task joins. The service needs\n\"network_mode: none\" and the capabilities NET_ADMIN and NET_RAW.",
		Args:        cobra.NoArgs,
		Annotations: failsWith(session.StatusFailed),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := rejectEmpty(cmd, "link"); err != nil {
				return err
			}
			ctx, stop := tier.UntilSignalled()
			defer stop()
			return keeper.KeepOwn(ctx, link)
		},
	}
	registerLink(cmd, &link)
	return cmd
}

func registerLink(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "link", "/run/postern-link", "the `DIR` of the volume that only the two services share")
}
