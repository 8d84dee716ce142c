package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
	"github.com/postern/postern/ruleset"
)

// CheckProjectKeys refuses keys that a file within a task's reach may never
// hold, because they run commands on the host, take over all traffic or decide what holds a guest.
func (f File) CheckProjectKeys(dirs xdg.Dirs) error {
	key := ""
	if f.Policy.Network.UpstreamProxy.isSet() {
		key = "network.upstream_proxy"
	}
	for _, c := range f.Policy.Credentials {
		if c.From.IsSet() {
			key = "credentials.from"
		}
	}
	if f.Policy.VM.Kernel != "" {
		key = "vm.kernel"
	}
	if f.Policy.VM.Emulate {
		key = "vm.emulate"
	}
	if key == "" {
		return nil
	}
	return fmt.Errorf("%s lies where a task can write, so it cannot hold %s; move that to %s",
		f.Path, key, UserFile(dirs))
}

// Trust pins the content that was read, beside those that were trusted before.
func (f File) Trust(dirs xdg.Dirs) error { return f.pins(dirs).add(f) }

// IsTrusted reports whether the file counts as it is.
func (f File) IsTrusted(dirs xdg.Dirs) bool { return f.checkTrust(dirs) == nil }

// WasTrusted reports whether any content of the file has a pin.
func (f File) WasTrusted(dirs xdg.Dirs) bool {
	wasTrusted, _, _ := f.pins(dirs).history() // checkTrust reports pins that cannot be read
	return wasTrusted
}

// LastTrusted returns the policy that the file held when it was last trusted.
func (f File) LastTrusted(dirs xdg.Dirs) (last Policy, found bool) {
	return f.pins(dirs).latest()
}

// checkTrust wants a pin for the content. An absent file needs one only if it once had
// limits in it, which a task could otherwise lift by deleting it.
func (f File) checkTrust(dirs xdg.Dirs) error {
	if err := f.CheckProjectKeys(dirs); err != nil {
		return err
	}
	pinned := f.pins(dirs)
	if pinned.has(f.digest) {
		return nil
	}
	wasTrusted, hadLimits, err := pinned.history()
	if err != nil {
		return err
	}
	command := "postern trust " + safetext.ShellWord(f.Path)
	if f.IsAbsent() && hadLimits {
		return cure.With(fmt.Errorf("%s was trusted, with limits in it, and is gone", f.Path),
			"Restore it, or go on without it: %s", command)
	}
	if f.IsAbsent() {
		return nil
	}
	hasOld, err := pinned.hasOld(f)
	switch {
	case hasOld, err != nil:
	case wasTrusted:
		err = fmt.Errorf("%s has changed since it was trusted", f.Path)
	default:
		err = fmt.Errorf("%s is not trusted, and a task could have written it", f.Path)
	}
	return cure.With(err, "Read it, then run: %s", command)
}

// isInDoubt reports whether the file was trusted once, and has changed or gone without approval.
func (f File) isInDoubt(dirs xdg.Dirs) bool {
	return !f.pins(dirs).has(f.digest) && f.WasTrusted(dirs)
}

// hadLimits reports whether a trusted content of the file took something away.
func (f File) hadLimits(dirs xdg.Dirs) bool {
	_, hadLimits, err := f.pins(dirs).history()
	return hadLimits || err != nil
}

// restricts reports whether the policy takes something away, so that a run without it could do more.
func (p Policy) restricts() bool {
	limitsNetwork := len(p.Network.Deny) > 0 || slices.ContainsFunc(p.Network.Allow, ruleset.Rule.Inspects)
	limitsFiles := len(p.Filesystem.Hide) > 0 || len(p.Filesystem.Read) > 0
	limitsModels := len(p.Models.Endpoints) > 0 || p.Models.Egress != ""
	limitsTask := len(p.Tools) > 0 || p.IsolatesInstalls() || p.Limits != Limits{} || p.Tier == TierVM
	return limitsNetwork || limitsFiles || limitsModels || limitsTask
}

// mayRestrict also counts a preset of the user's own, which may hold any limit.
func (p Policy) mayRestrict(dirs xdg.Dirs) bool {
	return p.restricts() || slices.ContainsFunc(p.Presets, func(name string) bool { return UserPreset(dirs, name) != "" })
}

// HideEntries returns what a file hides, which needs no trust. While its content
// is not trusted, a task may have changed it, so the last trusted entries hold too.
func (f File) HideEntries(dirs xdg.Dirs) []string {
	pinned := f.pins(dirs)
	if pinned.has(f.digest) {
		return f.Policy.Filesystem.Hide
	}
	last, _ := pinned.latest()
	return unite(f.Policy.Filesystem.Hide, last.Filesystem.Hide)
}

// Forget removes every pin of a path in its project, whether or not the file still exists.
func Forget(path string, dirs xdg.Dirs) error {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	pinned := File{Path: pinnedPath(absolute)}.pins(dirs)
	stored := []string{pinned.dir(), pinned.oldPinPath(pinned.path)}
	for _, pin := range pinned.allOldPins() {
		stored = append(stored, pinned.oldPinPath(pin.Path))
	}
	stored = slices.DeleteFunc(stored, func(path string) bool {
		_, err := os.Lstat(path)
		return errors.Is(err, fs.ErrNotExist)
	})
	if len(stored) == 0 {
		return fmt.Errorf("%s is not trusted", absolute)
	}
	for _, path := range stored {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// Changes lists the lines of Grants that only one of two policies has, after "+ " or "- ".
func Changes(before, after Policy) []string {
	return slices.Concat(onlyIn(after, before, "+ "), onlyIn(before, after, "- "))
}

func onlyIn(p, other Policy, mark string) []string {
	seen := make(map[string]bool)
	for _, line := range other.Grants() {
		seen[line] = true
	}
	var lines []string
	for _, line := range p.Grants() {
		if !seen[line] {
			lines = append(lines, mark+line)
		}
		seen[line] = true
	}
	return lines
}
