// Package hostpath reasons about host paths that a task may have tampered with.
package hostpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Expand makes a policy's path absolute: "~" is home, and others start at base.
func Expand(path, home, base string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// Within reports whether path is dir or lies under it. Both are clean and absolute.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// WithinAny is Within for several folders.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Trace is where a path leads, and how.
type Trace struct {
	// Real has no symlinks. If the path does not exist, it is where it would be made.
	Real   string
	Exists bool
	// Links are the symlinks passed on the way, each at its real location.
	Links []string
}

// Resolve follows an absolute path one element at a time.
func Resolve(path string) (Trace, error) {
	const maxLinks = 40
	trace := Trace{Real: "/", Exists: true}
	for rest := path; rest != ""; {
		var element string
		element, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(trace.Real, element)
		if next == trace.Real {
			continue
		}
		target, err := os.Readlink(next)
		switch {
		case err == nil:
			if trace.Links = append(trace.Links, next); len(trace.Links) > maxLinks {
				return trace, fmt.Errorf("%s: %w", path, syscall.ELOOP)
			}
			if filepath.IsAbs(target) {
				trace.Real = "/"
			}
			rest = target + "/" + rest
			continue
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, fs.ErrPermission):
			trace.Exists = false
		case !errors.Is(err, syscall.EINVAL): // EINVAL: there, but no link
			return trace, err
		}
		trace.Real = next
	}
	return trace, nil
}

// Real is Resolve for callers that need only the destination. A path that
// cannot be followed stays as it is, and fails when it is used.
func Real(path string) string {
	if trace, err := Resolve(path); err == nil {
		return trace.Real
	}
	return filepath.Clean(path)
}

// Touches reports whether someone who can write to dirs controls what the path holds.
func (t Trace) Touches(dirs []string) bool {
	return WithinAny(t.Real, dirs) || t.LinkWithin(dirs) != ""
}

// LinkWithin returns the first link on the way that lies in dirs, or "".
func (t Trace) LinkWithin(dirs []string) string {
	for _, link := range t.Links {
		if WithinAny(link, dirs) {
			return link
		}
	}
	return ""
}

// LookPath finds a program on PATH for Postern to run outside the box. It
// passes over everything that a task could have written, given the writable folders.
func LookPath(name string, writable []string) (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			continue
		}
		if trace, err := Resolve(path); err == nil && !trace.Touches(writable) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH (folders that the task can write to do not count)", name)
}
