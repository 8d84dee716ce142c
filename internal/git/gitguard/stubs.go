package gitguard

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/xdg"
)

// stub is something that git would obey if a task created it, in a form that
// changes nothing. Stubs are known by their content, so one that a killed run
// left behind goes when the next run ends.
type stub struct {
	name    string
	content string // "" makes a folder, which is never removed
}

const configStub = "# Postern keeps this file here, empty, while a task runs.\n"

var (
	commonStubs = []stub{
		{name: "hooks"},
		{name: "config", content: configStub},
		// Any other commondir would make git take config and hooks from another folder.
		{name: "commondir", content: "./\n"},
	}
	worktreeConfigStub = stub{name: "config.worktree", content: configStub}
)

// stubs tracks the stubs in use. Runs in one repository share them, and
// removing one would take the other runs' guard with it, so each run holds a
// shared lock and the last one out cleans up. The lock is in the state folder,
// where no task can take it.
type stubs struct {
	repositories []*lockedRepository
}

type lockedRepository struct {
	lock  *os.File
	stubs map[string]string // path to content
}

func (s *stubs) lock(dirs xdg.Dirs, commonDir string) error {
	path := filepath.Join(dirs.State, "locks", fmt.Sprintf("%x", sha256.Sum256([]byte(commonDir))))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	s.repositories = append(s.repositories, &lockedRepository{lock: file, stubs: make(map[string]string)})
	return unix.Flock(int(file.Fd()), unix.LOCK_SH)
}

// create makes a stub, for the repository that was locked last.
func (s *stubs) create(path, content string) error {
	if content == "" {
		return os.Mkdir(path, 0o755)
	}
	current := s.repositories[len(s.repositories)-1]
	current.stubs[path] = content
	return createWhole(path, content)
}

// guardWithStub guards a path, and makes its stub if nothing is there.
func (p *Plan) guardWithStub(dir string, s stub) error {
	path := filepath.Join(dir, s.name)
	p.Freeze = append(p.Freeze, path)
	err := p.stubs.create(path, s.content)
	if err == nil || errors.Is(err, fs.ErrExist) || stopsTheTaskToo(err, dir) {
		return nil
	}
	return fmt.Errorf("cannot guard git's %s: %w", s.name, err)
}

// stopsTheTaskToo reports whether the task would also fail to create a file in dir.
// Permissions do not stop it in a folder of the user's, whose mode it can change.
func stopsTheTaskToo(createErr error, dir string) bool {
	if !errors.Is(createErr, fs.ErrPermission) {
		return errors.Is(createErr, unix.EROFS)
	}
	info, err := os.Stat(dir)
	return err == nil && !isOwn(info)
}

// createWhole never shows an empty file, at which a git running beside it would stop.
func createWhole(path, content string) error {
	return atomicfile.Create(path, []byte(content), atomicfile.Options{Public: true, Concurrent: true})
}

func (s *stubs) release() {
	for _, repo := range s.repositories {
		isLastRun := unix.Flock(int(repo.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
		if isLastRun {
			repo.removeStubs()
		}
		repo.lock.Close()
	}
	s.repositories = nil
}

func (r *lockedRepository) removeStubs() {
	for path, content := range r.stubs {
		if readText(path) == content {
			os.Remove(path)
		}
	}
}
