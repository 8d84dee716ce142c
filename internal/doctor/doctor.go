// Package doctor checks that a host can run a box, and says how to cure it if not.
package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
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

// Examine checks each need in turn. sources are those of the current folder.
func Examine(ctx context.Context, sources policy.Sources) iter.Seq[Finding] {
	h := thisHost()
	checks := append(hostChecks(ctx, h, sources),
		check{need: "box", after: []string{"kernel", "bwrap", "seccomp", "user namespaces", "nftables"}, run: func() (string, error) { return checkBox(ctx, sources) }},
		check{need: "records", run: func() (string, error) { return checkWritable(sources.Dirs.Runs()) }, cure: say("Set XDG_STATE_HOME to a folder that you can write to")},
		check{need: "caches", run: func() (string, error) { return checkWritable(sources.Dirs.Cache) }, cure: say("Set XDG_CACHE_HOME to a folder that you can write to")},
		check{need: "policy", run: func() (string, error) { return checkPolicy(sources) }},
	)
	return runChecks(checks)
}

// Demo shows a box at work, after the checks that it depends on.
func Demo(ctx context.Context, sources policy.Sources, out io.Writer) error {
	for f := range runChecks(hostChecks(ctx, thisHost(), sources)) {
		if f.State != OK {
			return cure.With(fmt.Errorf("%s: %s", f.Need, f.Detail),
				"%s", f.Cure)
		}
	}
	return runTrial(ctx, sources, out)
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

func runChecks(checks []check) iter.Seq[Finding] {
	return func(yield func(Finding) bool) {
		met := make(map[string]bool)
		for _, c := range checks {
			f := Finding{Need: c.need, State: OK}
			var err error
			if i := slices.IndexFunc(c.after, func(need string) bool { return !met[need] }); i >= 0 {
				f.State, f.Detail = NotTried, "it needs "+c.after[i]
			} else if f.Detail, err = c.run(); err != nil {
				f.State, f.Detail = Failed, cure.Explain(err)
			}
			if f.State == Failed && c.cure != nil {
				f.Cure = c.cure()
			}
			if met[c.need] = f.State == OK; !yield(f) {
				return
			}
		}
	}
}

func say(cure string) func() string { return func() string { return cure } }

// atLeast compares the start of a version, such as "6.1.0-18-amd64", with MAJOR.MINOR.
func atLeast(version string, major, minor int) bool {
	found := make([]int, 2)
	_, err := fmt.Sscanf(version, "%d.%d", &found[0], &found[1])
	return err == nil && slices.Compare(found, []int{major, minor}) >= 0
}

func checkKernel() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release := unix.ByteSliceToString(name.Release[:])
	if !atLeast(release, 5, 12) {
		return "", fmt.Errorf("this is Linux %s, and Postern needs 5.12 or later", release)
	}
	return "Linux " + release, nil
}

func findBwrap(sources policy.Sources) (string, error) {
	return hostpath.LookPath("bwrap", sources.Writable(policy.Policy{}))
}

func checkBwrap(ctx context.Context, sources policy.Sources) (string, error) {
	path, err := findBwrap(sources)
	if err != nil {
		return "", err
	}
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s does not run: %w", path, err)
	}
	version := strings.TrimPrefix(strings.TrimSpace(string(output)), "bubblewrap ")
	if !atLeast(version, 0, 8) {
		return "", fmt.Errorf("%s is version %.40s, and Postern needs 0.8 or later", path, version)
	}
	return path + " " + version, nil
}

// checkSeccomp offers no filter at all, which a kernel with filters calls a bad address.
func checkSeccomp() (string, error) {
	if err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, 0, 0, 0); !errors.Is(err, unix.EFAULT) {
		return "", fmt.Errorf("the kernel takes no filter: %w", err)
	}
	return "the kernel takes filters", nil
}

func checkBox(ctx context.Context, sources policy.Sources) (string, error) {
	var output bytes.Buffer
	if err := runTrial(ctx, sources, &output); err != nil {
		return "", errors.Join(err, errors.New(output.String()))
	}
	return "one request passed; a name, an address and UDP were refused and recorded", nil
}

// checkWritable asks about the nearest folder that exists, and makes none.
func checkWritable(dir string) (string, error) {
	existing := dir
	for _, err := os.Stat(existing); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
	}
	if err := unix.Access(existing+"/.", unix.W_OK|unix.X_OK); err != nil {
		return "", fmt.Errorf("cannot write to %s: %w", existing, err)
	}
	return dir, nil
}

func checkPolicy(sources policy.Sources) (string, error) {
	p, err := policy.Load(sources)
	return notice.Count(uint64(len(p.Network.Allow)), "allow rule") + " in this folder", err
}
