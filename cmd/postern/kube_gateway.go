//go:build linux

package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/tier"
	"github.com/postern/postern/internal/tier/pod"
)

func newKubeGatewayCommand() *cobra.Command {
	var flags policyFlags
	options := session.Options{Stderr: os.Stderr}
	cmd := &cobra.Command{
		Use:   "gateway [flags]",
		Short: "Be the gateway of a pod",
		Long: `Serve the pod in which this runs, as its first container. "postern kube inject"
adds that container, and the volumes with its policy and its secrets.

It prints each event on stdout, as a line of JSON. The exit status is 0, or 125
if Postern failed.`,
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		Annotations:           failsWith(session.StatusFailed),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(flags.files) > 0 {
				return cure.With(errors.New("a pod's gateway takes no --policy"),
					"Give the file to `postern kube inject`, which puts it into $%s", kube.PolicyVariable)
			}
			if options.AskTimeout <= 0 {
				return errors.New("--ask-timeout needs a time above zero, such as 60s or 5m")
			}
			if err := flags.takeAsk(cmd); err != nil {
				return err
			}
			options.Audit = flags.audit
			options.Limits = gateway.NewLimits()
			ctx, stop := tier.UntilSignalled()
			defer stop()
			return outcome(pod.Serve(ctx, options, flags.flags, os.Stdout))
		},
	}
	flags.register(cmd)
	f := cmd.Flags()
	for _, name := range []string{"policy", "host-port", "localhost-port", "publish", "read", "write", "hide", "device", "gpu", "no-isolated-installs"} {
		f.Lookup(name).Hidden = true // They stay, so that the error can say why a pod has no use for them.
	}
	f.DurationVar(&options.AskTimeout, "ask-timeout", time.Minute, "refuse a held connection after this `TIME` without an answer")
	f.BoolVarP(&options.Quiet, "quiet", "q", false, "print no notices")
	return cmd
}
