package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/git/gitconfig"
	"github.com/postern/postern/internal/git/ignore"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// Spec describes a disposable run. Paths are absolute and have no symlinks.
type Spec struct {
	Method            Method
	Record, Workspace string
	// Repository is zero if the workspace is in none.
	Repository ignore.Repository
	// GlobalIgnore is the text of the user's own ignore file.
	GlobalIgnore string
	// Hidden paths are never copied or compared.
	Hidden []string
	// Progress is called after each file that is copied.
	Progress func(size uint64)
	// Resume is the run whose changes the task starts with, or nil.
	Resume *record.Record
	// Mounted are the paths that the box mounts or guards. A resumed run must find them as the host has them.
	Mounted []string
}

// Mount is a mount(2) call, for a mount namespace of the box's own.
type Mount struct {
	Source, Target, Type, Data string
	Flags                      uintptr
}

// Setup is what Prepare made.
type Setup struct {
	Method Method
	// NoOverlay says why Auto became Copy.
	NoOverlay error
	Mounts    []Mount
	Scratch   *Scratch
	// Notes tell, a line each, how a resumed run differs from the earlier one.
	Notes []string
}

// Prepare makes the scratch folder. If it fails, it leaves nothing behind.
func Prepare(ctx context.Context, spec Spec) (Setup, error) {
	s := scratchOf(spec.Record)
	setup, err := s.prepare(ctx, spec)
	if err != nil {
		err = errors.Join(err, record.RemoveAll(string(s)))
	}
	return setup, err
}

func (s scratch) prepare(ctx context.Context, spec Spec) (setup Setup, err error) {
	if err := os.Mkdir(string(s), 0o700); err != nil {
		return setup, err
	}
	repo := spec.Repository
	roots := []string{spec.Workspace}
	if repo.CommonDir != "" && !hostpath.Within(repo.CommonDir, spec.Workspace) {
		roots = append(roots, repo.CommonDir)
	}
	setup.Method = Copy
	if spec.Method != Copy {
		setup.NoOverlay = s.probeOverlay(roots)
		if setup.NoOverlay == nil {
			setup.Method = Overlay
		} else if spec.Method == Overlay {
			return setup, cure.With(fmt.Errorf("cannot use an overlay: %w", setup.NoOverlay), "Use --disposable=copy")
		}
	}
	for i, root := range roots {
		var mount Mount
		if setup.Method == Overlay {
			mount, err = s.makeOverlay(i, root)
		} else {
			mount, err = s.makeCopyMount(ctx, i, root, spec)
		}
		if err != nil {
			return setup, err
		}
		// A git folder may hold the workspace, so it is mounted first.
		setup.Mounts = slices.Insert(setup.Mounts, 0, mount)
	}
	st := state{
		V:               version,
		Method:          setup.Method,
		Started:         time.Now().UnixNano(),
		Roots:           wire.Convert[wire.Text](roots),
		Top:             wire.Text(cmp.Or(repo.Top, spec.Workspace)),
		GitDir:          wire.Text(repo.GitDir),
		CommonDir:       wire.Text(repo.CommonDir),
		GlobalIgnore:    wire.Text(spec.GlobalIgnore),
		Hidden:          wire.Convert[wire.Text](spec.Hidden),
		SHA256:          usesSHA256(repo),
		Surveyed:        setup.Method == Overlay,
		Identity:        tree.Identify(spec.Workspace),
		ScratchIdentity: tree.Identify(string(s)),
		Head:            readHead(repo),
	}
	if spec.Resume != nil {
		if setup.Notes, err = s.resume(ctx, &st, spec); err != nil {
			return setup, fmt.Errorf("cannot resume run %s: %w", spec.Resume.ID, err)
		}
	}
	if err := writeJSON(s.path(stateFile), st); err != nil {
		return setup, err
	}
	setup.Scratch = s.attend(st)
	return setup, nil
}

func (s scratch) makeCopyMount(ctx context.Context, n int, root string, spec Spec) (Mount, error) {
	if err := s.makeCopy(ctx, n, root, spec); err != nil {
		return Mount{}, cure.With(fmt.Errorf("cannot copy %s: %w", root, err),
			"The copy goes to the record's folder, which --record DIR chooses; --hide PATH leaves a path out")
	}
	return Mount{Source: s.files(n), Target: root, Flags: unix.MS_BIND}, nil
}

func usesSHA256(repo ignore.Repository) bool {
	if repo.CommonDir == "" {
		return false
	}
	config := gitconfig.ReadFile(filepath.Join(repo.CommonDir, "config"), "objectformat")
	return config.Get("extensions.objectformat") == "sha256"
}
