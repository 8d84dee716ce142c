//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/inspect"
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
	// Inspected says that the port takes only HTTP.
	Inspected bool `json:"inspected,omitempty"`
	// Saved says that the rule comes from `postern allow --save`.
	Saved bool   `json:"saved,omitempty"`
	Tool  string `json:"tool,omitempty"`
	// Asks says that a run would hold the connection and ask the user, instead of refusing it at once.
	Asks bool `json:"asks,omitempty"`
}

func newCheckCommand() *cobra.Command {
	var flags policyFlags
	var method, tool string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check [flags] HOST[:PORT]|URL",
		Short: "Say whether the policy allows a destination",
		Long: `Say whether the policy allows a destination, and by which rule. The port is 443
unless one is given. A URL is judged by its protocol, method and path too.
Nothing is looked up or sent, so a run can still refuse an allowed name for the
address that it resolves to, and a request for what its header or body holds.

The exit status is 0 if allowed, 1 if denied and 2 for bad input.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := rejectEmpty(cmd, "tool"); err != nil {
				return err
			}
			if err := flags.takeAsk(cmd); err != nil {
				return err
			}
			options, err := flags.load()
			if err != nil {
				return err
			}
			saved := options.Policy.Saved()
			asks := options.Policy.Asks()
			tool = strings.ToLower(tool)
			if tool != "" {
				options.Policy, err = options.Policy.ForTool(tool)
			}
			if err != nil {
				return err
			}
			rules, err := options.Policy.Ruleset(options.Audit)
			if err != nil {
				return err
			}
			q, err := parseQuestion(strings.TrimSpace(args[0]), strings.ToUpper(method))
			if err != nil {
				return fmt.Errorf("%.100q: %w", args[0], err)
			}
			if isLoopback(q.target.Host) && slices.Contains(options.Policy.Network.LocalhostPorts, q.target.Port) {
				q.target.Host, _ = ruleset.ParseHost(ruleset.HostName) // a valid name, under which a run records such a connection
			}
			forecast := inspect.NewForecast(options.Policy, rules, options.InspectionHost(), gateway.NewLimits().ModelBodies)
			answer := judge{rules, forecast}.answer(q)
			answer.Tool = tool
			result := checkResult{
				Verdict: answer.Verdict, Host: q.target.Host.String(), Port: q.target.Port, Reason: answer.Reason, Rule: answer.Rule, Tool: tool,
				Inspected: forecast.Inspects(q.target) && answer.Verdict != event.Deny,
				Saved:     saved.Has(answer),
				Asks:      asks && judge{rules, forecast}.wouldAsk(q, answer),
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), result)
			} else {
				err = printAnswer(cmd.OutOrStdout(), q.target, answer, result)
			}
			if err != nil {
				return err
			}
			if answer.Verdict == event.Deny {
				return exitStatus(1)
			}
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&method, "method", "GET", "judge a URL as a request with this `METHOD`")
	cmd.Flags().StringVar(&tool, "tool", "", "judge by the rules of the tool with this `NAME`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// isLoopback reports whether a host is one on which a box serves its localhost ports.
func isLoopback(host ruleset.Host) bool {
	return slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, host.String())
}

func printAnswer(out io.Writer, target ruleset.Target, e event.Event, result checkResult) error {
	text := fmt.Sprintf("%s %s: %s [%s]", e.Verdict, target, notice.Why(e), e.Reason)
	switch fix := notice.Fix(e); {
	case e.Verdict == event.Allow && e.Rule == "":
		text = fmt.Sprintf("allow %s: a host port", target)
	case e.Verdict == event.Allow:
		text = fmt.Sprintf("allow %s: by the rule %s", target, safetext.ShellWord(e.Rule))
	case fix != "":
		text += "\nto allow it: " + fix
	}
	if result.Saved {
		text += ", saved for this project with `postern allow --save`"
	}
	if result.Asks {
		text += "\na run would hold the connection and ask you"
	}
	if result.Inspected {
		text += "\nthat port is inspected: it takes only HTTP, and each request is judged"
	}
	_, err := fmt.Fprintln(out, text)
	return err
}
