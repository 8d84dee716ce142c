//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/box/vm/kernel"
	"github.com/postern/postern/internal/doctor"
	"github.com/postern/postern/internal/sys/cure"
)

func newVMCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "vm",
		Short: "Set up the tier that gives a task a kernel of its own",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "setup [PACKAGE.deb...]",
		Short: "Store a kernel for guests, and say what else to install",
		Long: `Download the distribution's kernel for virtual machines with apt, and unpack it
in Postern's state folder. This needs no root, and installs nothing. Run it
again to get the kernel's updates. If you name packages, they are unpacked and
nothing is downloaded.

The exit status is 0 if nothing else is needed, and 1 if something is.`,
		RunE: setUpVM,
	})
	return cmd
}

func setUpVM(cmd *cobra.Command, packages []string) error {
	sources, err := sourcesHere()
	if err != nil {
		return err
	}
	// What is half unpacked is removed after Ctrl-C too.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err = kernel.Setup(ctx, sources.Dirs, packages, cmd.ErrOrStderr())
	switch {
	case errors.Is(err, kernel.ErrNoApt): // the machine's own kernel may do, and the findings say whether it does
		cure.Print(cmd.ErrOrStderr(), err)
	case err != nil && ctx.Err() != nil:
		return errors.New("the set-up was interrupted, and has changed nothing")
	case err != nil:
		return err
	}
	complete := true
	for finding := range doctor.GuestNeeds(sources) {
		complete = complete && finding.State == doctor.OK
		printFinding(cmd.OutOrStdout(), finding)
	}
	if !complete {
		return exitStatus(1)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "To see whether a guest boots, run `postern doctor --tier vm`.")
	return err
}
