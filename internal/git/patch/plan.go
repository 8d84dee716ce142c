package patch

import (
	"errors"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
)

// Conflict is a file that keeps a patch from being applied.
type Conflict struct{ Path, Reason string }

// Conflicts is the error of a patch that does not fit the checkout.
type Conflicts []Conflict

func (c Conflicts) Error() string {
	lines := []string{"the checkout has changed in a conflicting way, so nothing was applied:"}
	for _, conflict := range c {
		lines = append(lines, "  "+safetext.Escape(conflict.Path)+": "+conflict.Reason)
	}
	return strings.Join(lines, "\n")
}

// step is what happens at one path.
type step struct {
	path   string
	found  tree.Info // what the checkout had there
	result Mode
	staged string // where the result waits
}

// Check returns how many files a patch would change in dir, or its Conflicts. It writes nothing.
func Check(dir string, files iter.Seq2[File, error]) (int, error) {
	checkout, err := tree.Open(dir)
	if err != nil {
		return 0, err
	}
	defer checkout.Close()
	steps, err := plan(checkout, files, func(*step, Blob) error { return nil })
	return len(steps), err
}

// plan works out each step, and hands it to stage with the file's new content.
func plan(checkout *tree.Tree, files iter.Seq2[File, error], stage func(*step, Blob) error) ([]step, error) {
	var steps []step
	var conflicts Conflicts
	for changes, err := range byPath(files) {
		if err != nil {
			return nil, err
		}
		s := step{path: changes[0].Path}
		result, differs, err := s.resolve(checkout, changes)
		if err != nil {
			conflicts = append(conflicts, Conflict{s.path, err.Error()})
		} else if differs {
			if err := stage(&s, result); err != nil {
				return nil, err
			}
			steps = append(steps, s)
		}
	}
	conflicts = append(conflicts, obstacles(checkout, steps)...)
	if len(conflicts) > 0 {
		return nil, conflicts
	}
	return steps, nil
}

// byPath keeps the two halves of a change of type together.
func byPath(files iter.Seq2[File, error]) iter.Seq2[[]File, error] {
	return func(yield func([]File, error) bool) {
		var group []File
		for file, err := range files {
			if err != nil {
				yield(nil, err)
				return
			}
			if len(group) > 0 && group[0].Path != file.Path {
				if !yield(group, nil) {
					return
				}
				group = nil
			}
			group = append(group, file)
		}
		if len(group) > 0 {
			yield(group, nil)
		}
	}
}

// resolve fills in the step, and returns what the changes make of the checkout's file.
func (s *step) resolve(checkout *tree.Tree, changes []File) (result Blob, differs bool, err error) {
	if s.found, err = checkout.Stat(s.path); err != nil {
		return result, false, err
	}
	current := Blob{Mode: ModeOf(s.found)}
	if current.Mode != Absent {
		if current.Content, err = checkout.Read(s.path, MaxFileSize); err != nil {
			return result, false, err
		}
	} else if s.found.Exists() && !s.found.IsDir() {
		return result, false, errors.New("the checkout has a special file there")
	}
	if last := changes[len(changes)-1]; current.Mode == last.After && current.hasID(last.afterID) {
		return result, false, nil
	}
	result = current
	for _, change := range changes {
		if result, err = change.onto(result); err != nil {
			return result, false, err
		}
	}
	s.result = result.Mode
	return result, !result.Equal(current), nil
}

// obstacles finds the new files whose place is taken, or lies beyond a file or a symlink.
func obstacles(checkout *tree.Tree, steps []step) (conflicts Conflicts) {
	results := make(map[string]Mode, len(steps))
	for _, s := range steps {
		results[s.path] = s.result
	}
	var stays func(name string) bool // whether any file is left at or under a name
	stays = func(name string) bool {
		if info, err := checkout.Stat(name); err == nil && !info.IsDir() {
			result, planned := results[name]
			return !planned || result != Absent
		}
		names, err := checkout.List(name)
		return err != nil || slices.ContainsFunc(names, stays)
	}
	for _, s := range steps {
		if s.found.IsDir() && stays(s.path) {
			conflicts = append(conflicts, Conflict{s.path, "a folder with other files is in its place"})
		}
		if s.found.Exists() {
			continue
		}
		for dir := path.Dir(s.path); dir != "."; dir = path.Dir(dir) {
			info, _ := checkout.Stat(dir) // what cannot be seen fails when it is applied
			becomesAFile := results[dir] != Absent
			remainsAFile := info.Exists() && !info.IsDir() && stays(dir)
			if becomesAFile || remainsAFile {
				conflicts = append(conflicts, Conflict{s.path, quote(dir) + " is a file or a symlink, not a folder"})
				break
			}
		}
	}
	return conflicts
}
