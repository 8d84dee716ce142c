//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/xdg"
)

// policyFlags are shared by every command that reads a policy.
type policyFlags struct {
	files []string
	flags policy.Flags
	audit bool
	ask   bool
}

func (p *policyFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringArrayVar(&p.flags.Allow, "allow", nil, "allow a `RULE`: example.com, '*.example.org', git.example.com:22, 203.0.113.0/24")
	f.StringArrayVar(&p.flags.Deny, "deny", nil, "deny a `RULE`, whatever allows it")
	f.StringArrayVar(&p.flags.Presets, "preset", nil, "add a preset by `NAME` (see postern presets)")
	f.StringArrayVar(&p.flags.HostPorts, "host-port", nil, "open a `PORT` of your localhost to the task, as host.postern.internal")
	f.StringArrayVar(&p.flags.LocalhostPorts, "localhost-port", nil, "let a `PORT` of the box's localhost lead to the same port of yours")
	f.StringArrayVar(&p.flags.Publish, "publish", nil, "offer a `PORT` of the box on your localhost (or HOSTPORT:BOXPORT)")
	f.StringArrayVar(&p.flags.Read, "read", nil, "let the task read a `PATH`")
	f.StringArrayVar(&p.flags.Write, "write", nil, "let the task write to a `PATH`")
	f.StringArrayVar(&p.flags.Hide, "hide", nil, "hide a `PATH`, or what a pattern such as **/.env matches")
	f.StringArrayVar(&p.flags.Devices, "device", nil, "let the task open the device at `PATH`")
	f.BoolVar(&p.flags.GPU, "gpu", false, "let the task use your graphics cards")
	f.BoolVar(&p.flags.NoCredentials, "no-credentials", false, "give the run no credential, from any source")
	f.BoolVar(&p.flags.NoIsolatedInstalls, "no-isolated-installs", false, "leave out the preset "+policy.InstallsPreset+", so that installs have all that the task has")
	f.StringArrayVar(&p.flags.Env, "env", nil, "pass a variable by `NAME`, or set one with NAME=VALUE")
	f.StringArrayVar(&p.files, "policy", nil, "read this `FILE` instead of the project's "+policy.ProjectFile+", whose hide entries still apply")
	f.BoolVar(&p.audit, "audit", false, "let unlisted hosts through, and record what would have been refused")
	f.BoolVar(&p.ask, "ask", false, "hold a connection to an unlisted host while you decide (see postern watch)")
	_ = cmd.RegisterFlagCompletionFunc("preset", completePreset)
	for _, name := range []string{"allow", "deny", "host-port", "localhost-port", "publish", "env"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions)
	}
}

// takeAsk passes --ask on only if it was given, so that --ask=false overrules a policy and its absence does not.
func (p *policyFlags) takeAsk(cmd *cobra.Command) error {
	if p.ask && p.audit {
		return errors.New("--audit lets unlisted hosts through, so --ask would have nothing to ask; give one of them")
	}
	if cmd.Flags().Changed("ask") {
		p.flags.Ask = &p.ask
	}
	return nil
}

// sources returns the sources of policy for the current folder, with the flags.
func (p *policyFlags) sources() (policy.Sources, error) {
	if slices.Contains(p.files, "") {
		return policy.Sources{}, errors.New("--policy was given an empty value")
	}
	sources, err := sourcesHere()
	sources.Files = p.files
	sources.Flags = p.flags
	return sources, err
}

// load reads and merges every source of policy.
func (p *policyFlags) load() (session.Options, error) {
	sources, err := p.sources()
	options := p.options(sources)
	if err == nil {
		options.Policy, err = policy.Load(sources)
	}
	return options, err
}

func (p *policyFlags) options(sources policy.Sources) session.Options {
	return session.Options{Dirs: sources.Dirs, Workspace: sources.Workspace, Audit: p.audit, Stderr: os.Stderr}
}

// sourcesHere returns the sources of policy for the current folder, without flags.
func sourcesHere() (policy.Sources, error) {
	dirs, err := xdg.Find()
	if err != nil {
		return policy.Sources{}, err
	}
	sources := policy.Sources{Dirs: dirs, System: policy.SystemFile, Preset: preset.Load, FollowProviders: preset.FollowProviders}
	sources.Workspace, err = currentFolder()
	return sources, err
}

// currentFolder asks the kernel, whose answer has no symlinks.
func currentFolder() (string, error) {
	dir, err := syscall.Getwd()
	if err != nil {
		return "", fmt.Errorf("cannot tell the current folder: %w", err)
	}
	return dir, nil
}

// rejectEmpty keeps an unset shell variable from silently selecting the default.
func rejectEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s was given an empty value", name)
		}
	}
	return nil
}

// sessionFlags are shared by every command that enforces a policy and keeps a record.
type sessionFlags struct {
	policyFlags
	record            string
	quiet, failOnDeny bool
	askTimeout        time.Duration
}

func (s *sessionFlags) register(cmd *cobra.Command) {
	s.policyFlags.register(cmd)
	f := cmd.Flags()
	f.DurationVar(&s.askTimeout, "ask-timeout", time.Minute, "refuse a held connection after this `TIME` without an answer")
	f.StringArrayVar(&s.flags.Limits.Timeout, "timeout", nil, "end the run after this `TIME`, such as 30m, and exit with 124")
	f.StringVar(&s.record, "record", "", "keep the record in this new or empty `DIR`")
	f.BoolVar(&s.failOnDeny, "fail-on-deny", false, "exit with 123 if anything was refused")
	f.BoolVarP(&s.quiet, "quiet", "q", false, "print no notices")
	cmd.Annotations = failsWith(session.StatusFailed)
}

// load reads the policy for a start, and warns of what has changed since the last one.
func (s *sessionFlags) load(cmd *cobra.Command) (session.Options, error) {
	if err := rejectEmpty(cmd, "record"); err != nil {
		return session.Options{}, err
	}
	if s.askTimeout <= 0 {
		return session.Options{}, errors.New("--ask-timeout needs a time above zero, such as 60s or 5m")
	}
	if err := s.takeAsk(cmd); err != nil {
		return session.Options{}, err
	}
	sources, err := s.sources()
	if err != nil {
		return session.Options{}, err
	}
	sources.CheckPort = publish.Check
	options := s.options(sources)
	options.RecordDir = s.record
	options.Quiet = s.quiet
	options.AskTimeout = s.askTimeout
	options.FailOnDeny = s.failOnDeny
	options.Limits = gateway.NewLimits()
	var warnings []string
	options.Policy, warnings, err = policy.LoadForRun(sources)
	for _, warning := range warnings {
		session.NewConsole(options).Warn("%s", warning)
	}
	if err != nil {
		return options, err
	}
	if cause := s.whyNotAskByDefault(); cause != "" && options.Policy.Asks() && !s.ask {
		options.Policy.Ask = new(false)
		session.NewConsole(options).Say("this run does not ask, despite the policy's `ask: true`, because %s", cause)
	}
	if cmd.Flags().Changed("ask-timeout") && !options.Policy.Asks() {
		session.NewConsole(options).Warn("--ask-timeout has no effect without --ask")
	}
	return options, nil
}

// whyNotAskByDefault returns "" unless a run is to ask only if --ask is given. A policy is
// shared with scripts and CI, where each question would only hold the task up until its time ran out.
func (s *sessionFlags) whyNotAskByDefault() string {
	hasDesktop := os.Getenv("WAYLAND_DISPLAY") != "" || os.Getenv("DISPLAY") != ""
	switch {
	case s.audit:
		return "--audit lets unlisted hosts through"
	case s.failOnDeny:
		return "--fail-on-deny tests the policy as it stands; --ask overrules that"
	case !hasDesktop && !term.IsTerminal(syscall.Stderr):
		return "it has no terminal and no desktop; --ask overrules that"
	}
	return ""
}
