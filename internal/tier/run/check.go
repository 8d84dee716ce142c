package run

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// checkHost refuses what can be refused before a record is made, and finds bwrap.
func (s *site) checkHost(recordDir string) (err error) {
	s.writable, err = s.grants.Writable()
	if err != nil {
		return err
	}
	s.bwrap, err = box.FindBwrap(s.writable)
	if err != nil {
		return err
	}
	return errors.Join(checkStreams(), s.checkRecordDir(recordDir))
}

// checkStreams refuses a folder as a standard stream, since it would be a way out of the box.
func checkStreams() error {
	for _, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil && info.IsDir() {
			return cure.With(fmt.Errorf("%s is a folder, through which the task could reach the host's files", stream.Name()),
				"Redirect it from a file or a pipe")
		}
	}
	return nil
}

// checkRecordDir keeps an earlier task's symlink from steering the record.
func (s *site) checkRecordDir(dir string) error {
	if dir == "" {
		return nil
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	trace, err := hostpath.Resolve(absolute)
	if hostpath.Within(s.grants.Workspace, trace.Real) {
		return cure.With(fmt.Errorf("--record %s holds the current folder, and a record is hidden from the task", dir),
			"Name a new folder")
	}
	if link := trace.LinkWithin(s.writable); link != "" {
		return cure.With(fmt.Errorf("--record %s leads through %s, a symlink that a task could have made", dir, link),
			"Name the folder by its real path")
	}
	return err
}
