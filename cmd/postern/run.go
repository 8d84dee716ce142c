//go:build linux

package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/tier/attend"
	"github.com/postern/postern/internal/tier/run"
)

func newRunCommand() *cobra.Command {
	var flags sessionFlags
	var task run.Task
	var trace bool
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run a command in a box",
		Long: `Run a command so that its whole process tree reaches only the allowed hosts.
It can change the current folder with its git repository, the project's own
caches and kept folders, and what you grant with --write. Policy flags may be
repeated and add to the policy files. Flags end at the first word of the command.

The exit status is the command's, or 128 plus the signal that ended it; 125 if
Postern failed; 126 or 127 if the command could not be run or found; 124 for
--timeout; and 123 for --fail-on-deny.`,
		Example: `  postern run --allow api.example.com -- make test
  postern run --preset github,npm --publish 3000 -- npm run dev`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cure.With(errors.New("there is no command to run"),
					"Try: postern run --allow example.com -- curl https://example.com/")
			}
			if err := rejectEmpty(cmd, "disposable", "resume"); err != nil {
				return err
			}
			settleApplies(cmd)
			if err := findResumed(cmd, &task); err != nil {
				return err
			}
			options, err := flags.load(cmd)
			if err != nil {
				return err
			}
			if err := options.Policy.CheckTierFlags(flags.flags); err != nil {
				return err
			}
			task.Command = args
			task.NamesTier = cmd.Flags().Changed("tier")
			if cmd.Flags().Changed("trace") {
				task.Trace = &trace
			}
			status, err := run.Run(options, task)
			if errors.Is(err, run.ErrInterrupted) {
				attend.PassOnInterrupt()
				err = nil
			}
			return outcome(status, err)
		},
	}
	flags.register(cmd)
	f := cmd.Flags()
	f.SetInterspersed(false)
	f.BoolVar(&flags.flags.SSHAgent, "ssh-agent", false, "let the task use your ssh agent")
	f.BoolVar(&task.ProxyEnv, "proxy-env", false, "set http_proxy and https_proxy to Postern's explicit proxy")
	f.StringVar(&task.Disposable, "disposable", "", "keep the task's changes apart from the workspace, for review, and use no caches or kept folders (`HOW`: auto, overlay or copy)")
	f.Lookup("disposable").NoOptDefVal = "auto"
	f.StringVar(&task.Resume, "resume", "", "go on with a disposable `RUN`, from its files and its agent's state")
	_ = cmd.RegisterFlagCompletionFunc("resume", completeRun)
	f.BoolVar(&trace, "trace", false, "record the programs that run, with their arguments (on by default with --disposable); --trace=false records no attempts on files either")
	registerCaps(f, &flags.flags.Limits)
	registerTier(f, &flags.flags)
	return cmd
}

func registerCaps(f *pflag.FlagSet, limits *policy.LimitFlags) {
	f.StringArrayVar(&limits.Memory, "memory", nil, "cap the task's memory at a `SIZE`, such as 4G")
	f.StringArrayVar(&limits.Processes, "processes", nil, "cap the task's processes and threads at a `NUMBER`")
	f.StringArrayVar(&limits.CPUs, "cpus", nil, "cap the task at a `NUMBER` of processors, such as 2 or 0.5")
	f.StringArrayVar(&limits.Scratch, "scratch", nil, "cap what the task keeps in its throwaway folders at a `SIZE`")
}

func registerTier(f *pflag.FlagSet, flags *policy.Flags) {
	f.StringArrayVar(&flags.Tier, "tier", nil, "run in a `TIER`: box, or vm for a guest kernel of the task's own")
	f.StringArrayVar(&flags.VMKernel, "vm-kernel", nil, "boot the kernel package that is unpacked in `DIR`")
	f.BoolVar(&flags.VMRoot, "vm-root", false, "make the task root in its guest, on a throwaway system")
	f.BoolVar(&flags.VMEmulate, "vm-emulate", false, "emulate the guest in software, which is slow and no security boundary")
}
