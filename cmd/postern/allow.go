//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

const allowUsage = "postern allow RULE RUN"

// allowCommand is one call of `postern allow`.
type allowCommand struct {
	*cobra.Command
	change               control.Change
	list, forget, asJSON bool
	// run holds the RUN argument, if there is one.
	run       []string
	additions []policy.Addition
}

func newAllowCommand() *cobra.Command {
	var a allowCommand
	a.Command = &cobra.Command{
		Use:   "allow [flags] [RULE[,RULE...]] [RUN]",
		Short: "Allow a host or open a port in a live run, or for good",
		Long: `Add plain host rules or ports to a run that is going on. They take effect at
once, all or none, are recorded, and last until that run ends. A rule also
answers the questions that it covers.

With --save they last for the project's later runs too, and no run need be live.

` + liveRunHelp,
		Example: `  postern allow api.example.com,cdn.example.com
  postern allow --save api.example.com
  postern allow --publish 5173
  postern allow --forget api.example.com`,
		Args: cobra.MaximumNArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeRun(cmd, args[1:], prefix)
		},
		RunE: func(_ *cobra.Command, args []string) error { return a.carryOut(args) },
	}
	f := a.Flags()
	f.SortFlags = false
	f.StringArrayVar(&a.change.Publish, "publish", nil, "offer a `PORT` of the box on your localhost (or HOSTPORT:BOXPORT)")
	f.StringArrayVar(&a.change.HostPorts, "host-port", nil, "open a `PORT` of your localhost to the task, as host.postern.internal")
	f.StringVar(&a.change.Tool, "tool", "", "widen the tool of this `NAME` as well as the run")
	f.BoolVar(&a.change.Save, "save", false, "keep it for the project's later runs")
	f.BoolVar(&a.list, "list", false, "list what is saved for this project")
	f.BoolVar(&a.forget, "forget", false, "remove it from what is saved for this project")
	f.BoolVar(&a.asJSON, "json", false, "with --list: print one JSON object for each")
	for _, name := range []string{"publish", "host-port", "tool"} {
		_ = a.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions)
	}
	return a.Command
}

func (a *allowCommand) carryOut(args []string) error {
	if err := a.parse(args); err != nil {
		return err
	}
	switch {
	case a.list:
		return a.listSaved()
	case a.forget:
		return a.forgetSaved()
	case a.change.Save && len(a.run) == 0:
		return a.saveHere()
	}
	rec, err := chooseLiveRun(a.run, allowUsage)
	if err != nil && len(a.run) > 0 && strings.Contains(a.run[0], ".") {
		return cure.With(err, "To allow several hosts, put commas between them")
	}
	if errors.Is(err, errNoLiveRun) {
		return cure.With(err, "To allow it in this project's later runs, add --save")
	}
	if err != nil {
		return err
	}
	return a.applyTo(rec)
}

func (a *allowCommand) parse(args []string) (err error) {
	if err := rejectEmpty(a.Command, "tool"); err != nil {
		return err
	}
	hasPorts := len(a.change.Publish)+len(a.change.HostPorts) > 0
	switch {
	case hasPorts && len(args) == 1 && namesRun(args[0]):
		a.run = args
	case len(args) > 0:
		a.change.Allow = args[:1]
		a.run = args[1:]
	}
	a.additions, err = a.change.Additions()
	switch {
	case err != nil:
		return err
	case a.list && (len(a.additions) > 0 || a.change.Tool != "" || a.change.Save || a.forget):
		return errors.New("--list takes no rule, and no flag but --json")
	case a.asJSON && !a.list:
		return errors.New("--json goes only with --list")
	case a.forget && (a.change.Save || len(a.run) > 0):
		return errors.New("--forget acts on the current folder's project, so it takes neither --save nor a RUN")
	case !a.list && len(a.additions) == 0:
		return cure.With(errors.New("no rule or port is given"), "Name a host, as in `postern allow example.com`, or add --publish or --host-port")
	}
	return nil
}

// namesRun tells a RUN from a RULE, where either could be meant. A run's id, which starts with its year, would pass for a host's name.
func namesRun(arg string) bool {
	if _, err := policy.ParseRule(arg); err != nil {
		_, err := findRecord([]string{arg})
		return err == nil
	}
	return strings.HasPrefix(arg, "20") && strings.Trim(arg, "0123456789abcdef-") == ""
}

func (a *allowCommand) applyTo(rec record.Record) error {
	outcome, err := control.Apply(rec.ID, a.change)
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, grant := range describeGrants(a.additions) {
		fmt.Fprintf(&text, "Run %s now %s.\n", safetext.Escape(rec.ID), grant)
	}
	switch {
	case a.change.Save:
		fmt.Fprintf(&text, "Saved for the project %s.\n", safetext.ShellWord(outcome.SavedFor))
	case rec.Mode == record.ModePod:
		text.WriteString("That lasts as long as this pod. For later pods, add it to the workload's policy.\n")
	default:
		text.WriteString("To keep that for the project's later runs, add --save.\n")
	}
	if rec.Mode == record.ModeSidecar && slices.ContainsFunc(a.additions, func(added policy.Addition) bool { return !added.IsRule() }) {
		text.WriteString("For a sidecar, localhost is the gateway container's, which is yours only with `network_mode: host`.\n")
	}
	return a.report(text.String(), outcome.Warnings)
}

// report prints what was done, and then what still stands in its way.
func (a *allowCommand) report(text string, warnings []string) error {
	_, err := io.WriteString(a.OutOrStdout(), text)
	for _, warning := range warnings {
		cure.Print(a.ErrOrStderr(), errors.New(warning))
	}
	return err
}

// describeGrants completes "Run ID now ...": once for all the rules, and once for each port.
func describeGrants(additions []policy.Addition) []string {
	var rules, grants []string
	for _, a := range additions {
		switch {
		case a.IsRule():
			rules = append(rules, a.Allow.String())
		case a.HostPort != 0:
			grants = append(grants, fmt.Sprintf("reaches your localhost:%d as %s:%[1]d", a.HostPort, ruleset.HostName))
		default:
			grants = append(grants, fmt.Sprintf("offers its port %d on your localhost:%d", a.Publish.Box, a.Publish.Host))
		}
	}
	if len(rules) > 0 {
		grants = slices.Insert(grants, 0, "allows "+strings.Join(rules, ", "))
	}
	if tool := additions[0].Tool; tool != "" {
		for i := range grants {
			grants[i] += ", also for the tool " + safetext.Escape(tool)
		}
	}
	return grants
}
