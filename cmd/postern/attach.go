//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/container"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/tier"
	"github.com/postern/postern/internal/tier/attach"
)

func newAttachCommand() *cobra.Command {
	var flags containerFlags
	var choice containerChoice
	cmd := &cobra.Command{
		Use:   "attach [flags] CONTAINER",
		Short: "Put a running container's network under a policy",
		Long: `Take the links of a running Docker or Podman container, and serve it as a box
is served. CONTAINER is a name or an id; DOCKER_HOST chooses the engine. A
container of root's needs root, and a rootless one its own user.

Postern stays in the foreground and follows restarts. When it ends, however it
ends, the container stays closed: attach again, or open it with detach.

The exit status is 0; 125 if Postern failed; and 123 for --fail-on-deny.`,
		Example: `  postern attach --allow api.example.com --allow db:5432 web
  postern attach --preset github --pid 4711`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.load(cmd)
			if err != nil {
				return err
			}
			ctx, stop := tier.UntilSignalled()
			defer stop()
			container, err := choice.find(ctx, cmd, args)
			if err != nil {
				return err
			}
			return outcome(attach.Attach(ctx, options, container))
		},
	}
	flags.register(cmd)
	choice.register(cmd)
	return cmd
}

func newDetachCommand() *cobra.Command {
	var choice containerChoice
	cmd := &cobra.Command{
		Use:               "detach CONTAINER",
		Short:             "Give an attached container its own network back",
		Long:              "Restore the links, addresses and routes of a container, and end its attach if that still runs.",
		Annotations:       failsWith(session.StatusFailed),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			container, err := choice.find(cmd.Context(), cmd, args)
			if err != nil {
				return err
			}
			if err := attach.Detach(container); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Detached from %s, which has its own network again.\n", safetext.Escape(container.String()))
			return err
		},
	}
	choice.register(cmd)
	return cmd
}

// containerChoice is a CONTAINER argument or --pid.
type containerChoice struct {
	pid int32
}

func (c *containerChoice) register(cmd *cobra.Command) {
	cmd.Flags().Int32Var(&c.pid, "pid", 0, "name the container by the `PID` of its main process, for any other runtime")
}

func (c *containerChoice) find(ctx context.Context, cmd *cobra.Command, args []string) (*container.Container, error) {
	switch byPID := cmd.Flags().Changed("pid"); {
	case byPID && len(args) == 0 && c.pid > 0:
		return container.OfProcess(int(c.pid)), nil
	case !byPID && len(args) == 1 && args[0] != "":
		return container.Find(ctx, args[0])
	}
	return nil, cure.With(errors.New("name one container, or one process with --pid"),
		"See `%s --help`", cmd.CommandPath())
}

// containerFlags are the sessionFlags without those that only a box can honour.
type containerFlags struct {
	sessionFlags
}

var boxOnlyFlags = []string{"read", "write", "hide", "env"}

func (c *containerFlags) register(cmd *cobra.Command) {
	c.sessionFlags.register(cmd)
	for _, name := range boxOnlyFlags {
		cmd.Flags().Lookup(name).Hidden = true
	}
}

func (c *containerFlags) load(cmd *cobra.Command) (session.Options, error) {
	for _, name := range boxOnlyFlags {
		if cmd.Flags().Changed(name) {
			return session.Options{}, cure.With(fmt.Errorf("--%s cannot be enforced on a container", name),
				"Its files and variables are the engine's; set them there")
		}
	}
	return c.sessionFlags.load(cmd)
}
