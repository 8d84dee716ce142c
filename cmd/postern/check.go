//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// checkResult is the output of check --json.
type checkResult struct {
	Verdict event.Verdict `json:"verdict"`
	Host    string        `json:"host"`
	Port    uint16        `json:"port"`
	Reason  event.Reason  `json:"reason,omitempty"`
	Rule    string        `json:"rule,omitempty"`
}

func newCheckCommand() *cobra.Command {
	var flags policyFlags
	var method string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check [flags] HOST[:PORT]|URL",
		Short: "Say whether the policy allows a destination",
		Long: `Say whether the policy allows a destination, and by which rule. The port is 443
unless one is given. Nothing is looked up, so an allowed name can still be
refused in a run for the address that it resolves to, or by a model rule.

The exit status is 0 if allowed, 1 if denied and 2 for bad input.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.load(cmd)
			if err != nil {
				return err
			}
			rules, err := options.Policy.Ruleset(options.Audit)
			if err != nil {
				return err
			}
			target, decision, err := decide(rules, strings.TrimSpace(args[0]), strings.ToUpper(method))
			if err != nil {
				return fmt.Errorf("%.100q: %w", args[0], err)
			}
			if err := printDecision(cmd, target, decision, asJSON); err != nil {
				return err
			}
			if !decision.Allowed() {
				return exitStatus(1)
			}
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&method, "method", "GET", "judge a URL as a request with this `METHOD`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func decide(rules *ruleset.Set, destination, method string) (ruleset.Target, ruleset.Decision, error) {
	if !strings.Contains(destination, "://") && !strings.Contains(destination, "/") {
		target, err := ruleset.ParseTarget(destination, 443)
		return target, checkLiteral(rules, target, rules.Connect(target)), err
	}
	if !strings.Contains(destination, "://") {
		destination = "https://" + destination
	}
	u, err := url.Parse(destination)
	if err != nil {
		return ruleset.Target{}, ruleset.Decision{}, errors.Unwrap(err)
	}
	defaultPorts := map[string]uint16{"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22}
	target, err := ruleset.ParseTarget(u.Host, defaultPorts[u.Scheme])
	if err == nil && target.Port == 0 {
		err = fmt.Errorf("add a port, because %.20q has no known one", u.Scheme)
	}
	request := ruleset.Request{Method: method, Path: "/" + strings.TrimPrefix(u.EscapedPath(), "/"), Upgrade: strings.HasPrefix(u.Scheme, "ws")}
	return target, checkLiteral(rules, target, rules.Request(target, request)), err
}

// checkLiteral applies the address check where that needs no lookup.
func checkLiteral(rules *ruleset.Set, target ruleset.Target, decision ruleset.Decision) ruleset.Decision {
	if addr := target.Host.Addr(); addr.IsValid() && decision.Allowed() {
		if dial := rules.Dial(target, addr, func(netip.Addr) bool { return false }); !dial.Allowed() {
			return dial
		}
	}
	return decision
}

func printDecision(cmd *cobra.Command, target ruleset.Target, d ruleset.Decision, asJSON bool) error {
	out := cmd.OutOrStdout()
	if asJSON {
		return printJSON(out, checkResult{d.Verdict, target.Host.String(), target.Port, d.Reason, d.Rule.String()})
	}
	e := d.Event(event.TCP, target)
	text := fmt.Sprintf("%s %s: %s [%s]", d.Verdict, target, notice.Why(e), d.Reason)
	switch fix := notice.Fix(e); {
	case d.Verdict == event.Allow && e.Rule == "":
		text = fmt.Sprintf("allow %s: a host port", target)
	case d.Verdict == event.Allow:
		text = fmt.Sprintf("allow %s: by the rule %s", target, safetext.ShellWord(e.Rule))
	case fix != "":
		text += "\nto allow it: " + fix
	}
	_, err := fmt.Fprintln(out, text)
	return err
}
