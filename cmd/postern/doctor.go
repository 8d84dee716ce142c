//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/doctor"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
)

func newDoctorCommand() *cobra.Command {
	var demo, profile bool
	var flags policy.Flags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can run a box",
		Long: `Check each thing that Postern needs, then run a real box against a server of
its own. Nothing reaches the network, and no record is kept.

With --tier vm, or after "postern vm setup", it does the same in a real guest.

The exit status is 0 if all is well and 1 if not.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			if profile {
				return printProfile(out)
			}
			if hostpath.Exists(kube.LinkDir) {
				return cure.With(errors.New("doctor checks a machine for `postern run`, and this is a pod's gateway, which needs no box"),
					"Use `postern status` here, or read `kubectl logs POD -c %s`", kube.Gateway)
			}
			sources, err := sourcesHere()
			if err != nil {
				return err
			}
			sources.Flags = flags
			// The scratch folder is removed after Ctrl-C too.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			if demo {
				return doctor.Demo(ctx, sources, out)
			}
			healthy := true
			for finding := range doctor.Examine(ctx, sources) {
				healthy = healthy && finding.State == doctor.OK
				printFinding(out, finding)
			}
			if !healthy {
				return exitStatus(1)
			}
			_, err = fmt.Fprintln(out, "Postern works here.")
			return err
		},
	}
	f := cmd.Flags()
	f.BoolVar(&demo, "demo", false, "show allowed and refused traffic, with its notices and its log")
	f.BoolVar(&profile, "apparmor-profile", false, "print an AppArmor profile for this binary")
	registerTier(f, &flags)
	cmd.MarkFlagsMutuallyExclusive("demo", "apparmor-profile", "tier")
	return cmd
}

func printProfile(out io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	profile, err := doctor.AppArmorProfile(self)
	if err == nil {
		_, err = io.WriteString(out, profile)
	}
	return err
}

func printFinding(out io.Writer, f doctor.Finding) {
	const indent = "\n                          "
	text := safetext.EscapeLines(strings.TrimSpace(f.Detail + "\n" + f.Cure))
	fmt.Fprintf(out, "%-8s %-16s %s\n", f.State, f.Need, strings.ReplaceAll(text, "\n", indent))
}
