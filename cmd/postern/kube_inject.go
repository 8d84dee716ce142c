//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/postern/postern/internal/kube/inject"
	"github.com/postern/postern/internal/kube/taskenv"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
)

// maxPolicyInPod leaves room in the 128 KiB that Linux allows a variable.
const maxPolicyInPod = 100_000

type injectFlags struct {
	podPolicyFlags
	options    inject.Options
	manifests  []string
	askTimeout time.Duration
}

func newKubeInjectCommand() *cobra.Command {
	var flags injectFlags
	cmd := &cobra.Command{
		Use:   "inject --image IMAGE [flags] [-f FILE]",
		Short: "Print a manifest with its pods confined",
		Long: `Print a manifest with Postern's gateway in each of its pods. All else stays as
it was written, and an earlier injection is replaced. If a pod could undo its
confinement, nothing is printed, and the error names the field.`,
		Example:               "  postern kube inject --image registry.example/postern:1 --allow api.example.com -f job.yaml | kubectl apply -f -",
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, _ []string) error { return flags.inject(cmd) },
	}
	f := cmd.Flags()
	f.StringArrayVarP(&flags.manifests, "filename", "f", nil, "read the manifest from this `FILE`, not from standard input")
	flags.register(cmd, "audit", "no-credentials")
	f.DurationVar(&flags.askTimeout, "ask-timeout", time.Minute, "refuse a held connection after this `TIME` without an answer")
	f.StringVar(&flags.options.ConfigMap, "policy-configmap", "", "take the policy from the ConfigMap of this `NAME` (see postern kube policy)")
	f.StringSliceVar(&flags.options.Secrets, "secret", nil, "give the gateway the credentials in the Secret of this `NAME`")
	f.StringVar(&flags.options.RecordVolume, "record-volume", "", "keep the record on the pod's volume of this `NAME`")
	f.StringVar(&flags.options.Image, "image", "", "Postern's `IMAGE` in your registry; required unless each pod has a gateway already")
	return cmd
}

func (f *injectFlags) inject(cmd *cobra.Command) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	text, loaded, err := f.load(cmd, maxPolicyInPod)
	if err != nil {
		return err
	}
	f.options.PolicyText = string(text.Text)
	f.options.Registries = text.Registries
	f.options.Variables = taskenv.Variables(loaded)
	f.options.Flags = gatewayFlags(cmd)
	name, data, err := f.readManifest()
	if err != nil {
		return err
	}
	result, err := inject.Manifest(name, data, f.options)
	if err != nil {
		return err
	}
	console := session.NewConsole(session.Options{Stderr: os.Stderr})
	for _, note := range result.Notes {
		console.Say("%s", note)
	}
	if len(f.options.Secrets) == 0 && len(loaded.Credentials) > 0 {
		console.Warn("the policy has credentials, but no --secret gives them to the gateway")
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), result.Text)
	return err
}

func (f *injectFlags) check(cmd *cobra.Command) error {
	// These would change the task's variables, which come from the second ConfigMap.
	for _, name := range []string{"preset", "env", "policy", "no-credentials"} {
		if f.options.ConfigMap != "" && cmd.Flags().Changed(name) {
			return cure.With(fmt.Errorf("--%s cannot be combined with --policy-configmap", name), "Change the ConfigMap with `postern kube policy`")
		}
	}
	if f.askTimeout <= 0 {
		return errors.New("--ask-timeout needs a time above zero, such as 60s or 5m")
	}
	if cmd.Flags().Changed("secret") && len(f.options.Secrets) == 0 {
		return errors.New("--secret was given an empty value")
	}
	return errors.Join(
		rejectEmpty(cmd, "image"),
		checkObjectNames(cmd, "policy-configmap", f.options.ConfigMap),
		checkObjectNames(cmd, "secret", f.options.Secrets...),
		checkObjectNames(cmd, "record-volume", f.options.RecordVolume))
}

// gatewayFlags returns the flags that the gateway reads itself, in a fixed order.
func gatewayFlags(cmd *cobra.Command) []string {
	var flags []string
	for _, name := range []string{"preset", "allow", "deny", "env", "audit", "ask", "ask-timeout", "no-credentials"} {
		flag := cmd.Flags().Lookup(name)
		list, isList := flag.Value.(pflag.SliceValue)
		switch {
		case !flag.Changed:
		case isList:
			for _, value := range list.GetSlice() {
				flags = append(flags, "--"+name+"="+value)
			}
		case flag.Value.String() == flag.NoOptDefVal:
			flags = append(flags, "--"+name)
		default:
			flags = append(flags, "--"+name+"="+flag.Value.String())
		}
	}
	return flags
}

func (f *injectFlags) readManifest() (name string, data []byte, err error) {
	switch {
	case len(f.manifests) > 1:
		return "", nil, cure.With(errors.New("-f can be given only once"), "Run the command for each file")
	case len(f.manifests) == 0 && term.IsTerminal(int(os.Stdin.Fd())):
		return "", nil, cure.With(errors.New("there is no manifest to read"), "Name one with -f, or pipe it in")
	case len(f.manifests) == 0, f.manifests[0] == "-":
		name = "stdin"
		data, err = io.ReadAll(os.Stdin)
	default:
		name = f.manifests[0]
		data, err = os.ReadFile(name)
	}
	if err != nil {
		return "", nil, fmt.Errorf("cannot read the manifest: %w", err)
	}
	return name, data, nil
}
