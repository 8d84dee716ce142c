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
	// commondir would make git take config and hooks from another folder.
	commonStubs        = []stub{{name: "hooks"}, {"config", configStub}, {"commondir", "./\n"}}
	worktreeConfigStub = stub{"config.worktree", configStub}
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

// freezeOrStub belongs to the repository that was locked last.
func (p *Plan) freezeOrStub(dir string, s stub) error {
	path := filepath.Join(dir, s.name)
	p.Freeze = append(p.Freeze, path)
	var err error
	if s.content == "" {
		err = os.Mkdir(path, 0o755)
	} else {
		p.stubs.repositories[len(p.stubs.repositories)-1].stubs[path] = s.content
		err = createWhole(path, s.content)
	}
	// Where Postern may not create it, neither may the task; unless it owns the folder.
	if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, unix.EROFS) || errors.Is(err, fs.ErrPermission) && !isOwn(dir) {
		return nil
	}
	return fmt.Errorf("cannot guard git's %s: %w", s.name, err)
}

func isOwn(path string) bool {
	var info unix.Stat_t
	return unix.Stat(path, &info) != nil || int(info.Uid) == os.Geteuid()
}

// createWhole never shows an empty file, at which a git running beside it would stop.
func createWhole(path, content string) error {
	return atomicfile.Create(path, []byte(content), atomicfile.Options{Public: true, Concurrent: true})
}

func (s *stubs) release() {
	for _, repo := range s.repositories {
		if unix.Flock(int(repo.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			for path, content := range repo.stubs {
				if readText(path) == content {
					os.Remove(path)
				}
			}
		}
		repo.lock.Close()
	}
	s.repositories = nil
}
