// Package doctor checks that a host can run a box, and says how to cure it if not.
package doctor

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/cure"
)

// State is how a check ended.
type State string

// The states.
const (
	OK       State = "ok"
	Failed   State = "FAILED"
	NotTried State = "untried"
)

// Finding is the result of one check. Its text is not escaped.
type Finding struct {
	Need   string
	State  State
	Detail string
	Cure   string
}

// check returns what it saw, or what is wrong.
type check struct {
	need  string
	after []string // the needs without which it cannot be tried
	run   func() (string, error)
	cure  func() string // nil where the error holds the cure
}

// Examine checks each need in turn. sources are those of the current folder. It
// also boots a guest if their tier is the VM, or if a kernel has been set up.
func Examine(ctx context.Context, sources policy.Sources) iter.Seq[Finding] {
	var loaded policy.Policy // by its check, for those after it
	checks := append(hostChecks(ctx, thisHost(), sources), check{
		need:  "box",
		after: []string{"kernel", "bwrap", "seccomp", "user namespaces", "nftables"},
		run:   func() (string, error) { return checkTrial(ctx, sources, tier{}) },
	}, check{
		need: "records",
		run:  func() (string, error) { return checkWritable(sources.Dirs.Runs()) },
		cure: say("Set XDG_STATE_HOME to a folder that you can write to"),
	}, check{
		need: "caches",
		run:  func() (string, error) { return checkWritable(sources.Dirs.Cache) },
		cure: say("Set XDG_CACHE_HOME to a folder that you can write to"),
	}, check{
		need: "policy",
		run: func() (seen string, err error) {
			loaded, err = policy.Load(sources)
			return notice.Count(uint64(len(loaded.Network.Allow)), "allow rule") + " in this folder", err
		},
	}, check{
		need:  "company proxy",
		after: []string{"policy"},
		run:   func() (string, error) { return checkProxy(loaded) },
	}, check{
		need:  "certificates",
		after: []string{"policy"},
		run:   func() (string, error) { return describeRoots(sources, loaded), nil },
	})
	return func(yield func(Finding) bool) {
		met := make(map[string]bool)
		if runChecks(checks, met, yield) && wantsGuest(sources, loaded) {
			runChecks(guestChecks(ctx, sources, loaded), met, yield)
		}
	}
}

// Demo shows a box at work, after the checks that it depends on.
func Demo(ctx context.Context, sources policy.Sources, out io.Writer) error {
	for f := range findings(hostChecks(ctx, thisHost(), sources)) {
		if f.State != OK {
			return cure.With(fmt.Errorf("%s: %s", f.Need, f.Detail), "%s", f.Cure)
		}
	}
	return runTrial(ctx, sources, tier{}, out)
}

func hostChecks(ctx context.Context, h host, sources policy.Sources) []check {
	stage := func(name, seen string) func() (string, error) {
		return func() (string, error) { return seen, startStage(ctx, name, "/", nil, io.Discard) }
	}
	return []check{
		{need: "kernel", run: checkKernel, cure: h.kernelCure},
		{need: "bwrap", run: func() (string, error) { return checkBwrap(ctx, sources) }, cure: h.bwrapCure},
		{need: "seccomp", run: checkSeccomp, cure: say("Use a kernel that is built with CONFIG_SECCOMP_FILTER, as the distributions' own are")},
		{need: "user namespaces", run: stage(stageNamespaces, "created, with network, mount and PID namespaces"), cure: h.namespaceCure},
		{need: "nftables", after: []string{"user namespaces"}, run: stage(stageRules, "the box's rules load"), cure: h.modulesCure},
	}
}

func findings(checks []check) iter.Seq[Finding] {
	return func(yield func(Finding) bool) { runChecks(checks, make(map[string]bool), yield) }
}

// runChecks notes in met which needs are met. It returns false if yield does.
func runChecks(checks []check, met map[string]bool, yield func(Finding) bool) bool {
	for _, c := range checks {
		finding := c.try(met)
		met[c.need] = finding.State == OK
		if !yield(finding) {
			return false
		}
	}
	return true
}

// try runs the check, if the needs that it depends on are met.
func (c check) try(met map[string]bool) Finding {
	for _, need := range c.after {
		if !met[need] {
			return Finding{Need: c.need, State: NotTried, Detail: "it needs " + need}
		}
	}
	seen, err := c.run()
	if err == nil {
		return Finding{Need: c.need, State: OK, Detail: seen}
	}
	cures := cure.Of(err)
	if c.cure != nil {
		cures = append(cures, c.cure())
	}
	return Finding{Need: c.need, State: Failed, Detail: err.Error(), Cure: strings.Join(cures, "\n")}
}

func say(cure string) func() string { return func() string { return cure } }
