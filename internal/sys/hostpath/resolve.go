package hostpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is how many symlinks the kernel follows in one path.
const maxLinks = 40

// Trace is where a path leads, and how.
type Trace struct {
	// Real has no symlinks. If the path does not exist, it is where it would be made.
	Real string
	// Exists is false too for a path that the user may not reach.
	Exists bool
	// Links are the symlinks passed on the way, each at its real location.
	Links []string
}

// Resolve follows an absolute path one element at a time, as the kernel does.
func Resolve(path string) (Trace, error) {
	trace := Trace{Real: "/", Exists: true}
	pending := elements(path)
	for len(pending) > 0 {
		element := pending[0]
		pending = pending[1:]
		next := filepath.Join(trace.Real, element)
		// The kernel gets the element as it is, since it refuses "." and ".." after a file.
		target, err := os.Readlink(strings.TrimSuffix(trace.Real, "/") + "/" + element)
		switch {
		case err == nil:
			trace.Links = append(trace.Links, next)
			if len(trace.Links) > maxLinks {
				return trace, fmt.Errorf("%s: %w", path, syscall.ELOOP)
			}
			if filepath.IsAbs(target) {
				trace.Real = "/"
			}
			pending = append(elements(target), pending...)
		case errors.Is(err, syscall.EINVAL): // it is there, and is no link
			trace.Real = next
		case isOutOfReach(err):
			trace.Real = next
			trace.Exists = false
		default:
			return trace, err
		}
	}
	return trace, nil
}

// elements splits a path. A slash at the end leaves an empty element, which only a folder satisfies.
func elements(path string) []string { return strings.Split(strings.TrimLeft(path, "/"), "/") }

func isOutOfReach(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrPermission)
}

// Real is Resolve for callers that need only the destination. A path that
// cannot be followed stays as it is, and fails when it is used.
func Real(path string) string {
	trace, err := Resolve(path)
	if err != nil {
		return filepath.Clean(path)
	}
	return trace.Real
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
