package patch

import (
	"errors"
	"slices"
	"strings"
)

var (
	errExists  = errors.New("the task added it, and the checkout now has another")
	errGone    = errors.New("the task changed it, and it is gone from the checkout")
	errEdited  = errors.New("changed both by the task and in the checkout")
	errDamaged = errors.New("the patch does not give the content that it names")
)

// onto returns what the file becomes, given what the checkout has. A change
// that is there already is no conflict, nor is an edit to other lines.
func (f File) onto(current Blob) (Blob, error) {
	result := Blob{Mode: f.After}
	switch {
	case f.After == Absent && current.Mode == Absent:
		return result, nil
	case f.Before == Absent && current.Mode == f.After && current.hasID(f.afterID):
		return current, nil
	case f.Before == Absent && current.Mode != Absent:
		return result, errExists
	case f.Before != Absent && current.Mode == Absent:
		return result, errGone
	case f.Before != Absent && (f.Before == Symlink) != (current.Mode == Symlink):
		return result, errEdited
	case f.Before == f.After:
		result.Mode = current.Mode
	}
	untouched := current.hasID(f.beforeID)
	var err error
	switch {
	case f.afterID == "" || current.hasID(f.afterID):
		result.Content = current.Content
		return result, nil
	case !untouched && !f.canMerge():
		return result, errEdited
	case f.Binary:
		result.Content, err = inflate(f.deflated)
	default:
		result.Content, err = replaceLines(current.Content, f.hunks, untouched)
	}
	if err == nil && untouched && !result.hasID(f.afterID) {
		err = errDamaged
	}
	return result, err
}

// canMerge reports whether the change can be made beside another edit: only one to the lines of a file can.
func (f File) canMerge() bool { return len(f.hunks) > 0 && f.After != Absent && f.After != Symlink }

func replaceLines(content []byte, hunks []hunk, untouched bool) ([]byte, error) {
	lines := slices.Collect(strings.Lines(string(content)))
	var result []string
	done := 0
	for _, h := range hunks {
		at := h.start
		if !untouched {
			at = h.onlyPlace(lines)
		}
		if at < done || !h.fits(lines, at) {
			return nil, errEdited
		}
		result = append(result, lines[done:at]...)
		result = append(result, h.after...)
		done = at + len(h.before)
	}
	result = append(result, lines[done:]...)
	return []byte(strings.Join(result, "")), nil
}

func (h hunk) fits(lines []string, at int) bool {
	return at <= len(lines)-len(h.before) && slices.Equal(lines[at:at+len(h.before)], h.before)
}

// onlyPlace returns where the hunk fits, or -1 unless that is exactly one place.
func (h hunk) onlyPlace(lines []string) int {
	place := -1
	for at := range len(lines) + 1 {
		leavesTheStart := h.start == 0 && at != 0
		leavesTheEnd := h.atEnd && at+len(h.before) != len(lines)
		if leavesTheStart || leavesTheEnd || !h.fits(lines, at) {
			continue
		}
		if place >= 0 {
			return -1
		}
		place = at
	}
	return place
}
