//go:build linux

package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/kube/inject"
	"github.com/postern/postern/internal/kube/taskenv"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/tier/pod"
)

// maxConfigMap is the most that Kubernetes stores in a ConfigMap.
const maxConfigMap = 1 << 20

func newKubePolicyCommand() *cobra.Command {
	var flags podPolicyFlags
	var name, namespace string
	cmd := &cobra.Command{
		Use:   "policy [flags]",
		Short: "Print a policy as ConfigMaps that many pods can share",
		Long: `Print two ConfigMaps. NAME holds the policy, and NAME-env holds the variables
that a task needs for it. Pods use them through "kube inject --policy-configmap
NAME". A labelled namespace uses the default name.`,
		Example:               "  postern kube policy --allow api.example.com | kubectl apply -f -",
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(checkObjectNames(cmd, "name", name), checkObjectNames(cmd, "namespace", namespace))
			if err != nil {
				return err
			}
			text, loaded, err := flags.load(cmd, maxConfigMap)
			if err != nil {
				return err
			}
			folded, err := inject.FoldFlags(string(text.Text), flags.flags)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), inject.ConfigMaps(name, namespace, folded, text.Registries, taskenv.Variables(loaded)))
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&name, "name", "postern-policy", "the `NAME` of the policy's ConfigMap")
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "put the ConfigMaps in this `NAMESPACE`")
	return cmd
}

// podPolicyFlags are the policy flags that can go into a manifest.
type podPolicyFlags struct {
	policyFlags
}

func (p *podPolicyFlags) register(cmd *cobra.Command, more ...string) {
	var all cobra.Command
	p.policyFlags.register(&all)
	cmd.Flags().SortFlags = false
	for _, name := range append([]string{"allow", "deny", "preset", "env", "policy", "ask"}, more...) {
		cmd.Flags().AddFlag(all.Flags().Lookup(name))
	}
	cmd.Flags().Lookup("env").Usage = "set a variable for the task, as `NAME=VALUE`"
	cmd.Flags().Lookup("policy").Usage = "take the policy from this `FILE`; no other file is read"
	cmd.Flags().Lookup("ask").Usage = "hold a connection to an unlisted host while you decide"
}

// load returns the text of --policy, and the policy that a gateway makes of that and the flags.
func (p *podPolicyFlags) load(cmd *cobra.Command, maxSize int64) (pod.PolicyText, policy.Policy, error) {
	if err := p.takeAsk(cmd); err != nil {
		return pod.PolicyText{}, policy.Policy{}, err
	}
	for _, variable := range p.flags.Env {
		if !strings.Contains(variable, "=") {
			return pod.PolicyText{}, policy.Policy{}, cure.With(fmt.Errorf("--env %q has no value, and a pod gets none of your variables", variable), "Write NAME=VALUE")
		}
	}
	file, err := p.readFile(maxSize)
	if err != nil {
		return pod.PolicyText{}, policy.Policy{}, err
	}
	file, notes, err := pod.PinRegistries(p.flags, file)
	if err != nil {
		return pod.PolicyText{}, policy.Policy{}, err
	}
	console := session.NewConsole(session.Options{Stderr: cmd.ErrOrStderr()})
	for _, note := range notes {
		console.Say("%s", note)
	}
	loaded, err := pod.LoadPolicy(p.flags, file)
	return file, loaded, err
}

func (p *podPolicyFlags) readFile(maxSize int64) (pod.PolicyText, error) {
	switch {
	case len(p.files) == 0:
		return pod.PolicyText{}, nil
	case len(p.files) > 1:
		return pod.PolicyText{}, cure.With(errors.New("a pod takes only one --policy"), "Merge the files")
	case p.files[0] == "":
		return pod.PolicyText{}, errors.New("--policy was given an empty value")
	}
	data, err := hostpath.ReadFile(p.files[0], maxSize)
	if err != nil {
		return pod.PolicyText{}, fmt.Errorf("cannot read the policy: %w", err)
	}
	text, err := policy.Text(data)
	return pod.PolicyText{Name: p.files[0], Text: text}, err
}

// checkObjectNames refuses a flag's values if no Kubernetes object can have such a name.
func checkObjectNames(cmd *cobra.Command, flag string, names ...string) error {
	valid := regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)
	for _, name := range names {
		if cmd.Flags().Changed(flag) && !valid.MatchString(name) {
			return cure.With(fmt.Errorf("--%s %q is not a name in Kubernetes", flag, name), "Use lower-case letters, digits and hyphens")
		}
	}
	return nil
}
