package run

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/git/ignore"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/internal/tier"
)

const maxIgnoreFile = 1 << 20

// prepareDisposable makes an overlay or a copy of the workspace and its git
// folder, and returns the mounts that put it in their place.
func (s *site) prepareDisposable() ([]box.Underlay, error) {
	method, err := workspace.ParseMethod(s.task.Disposable)
	if err != nil {
		return nil, err
	}
	earlier, err := s.openResumed()
	if err != nil {
		return nil, err
	}
	// Other signals wait for the task, but a long copy must end at Ctrl-C.
	ctx, stop := untilStopped()
	defer stop()
	progress := newCopyProgress(s.session.Console.Notices())
	setup, err := workspace.Prepare(s.session.UntilStopping(ctx), workspace.Spec{
		Method:       method,
		Record:       hostpath.Real(s.session.Record.Dir()),
		Workspace:    s.grants.Workspace,
		Repository:   ignore.Repository(s.git.Repository),
		GlobalIgnore: s.globalIgnore(),
		Hidden:       s.hiddenPaths(),
		Progress:     progress.add,
		Resume:       earlier,
		Mounted:      s.mountedPaths(),
	})
	progress.end()
	if err != nil {
		return nil, errors.Join(err, s.agentState().Remove())
	}
	s.scratch = setup.Scratch
	s.plan.Layers = append(s.plan.Layers, s.announceScratch(setup, progress))
	s.announceResume(earlier, setup.Notes)
	err = s.session.Record.Update(func(run *record.Run) {
		run.Disposable = string(setup.Method)
		if earlier != nil {
			run.Resumes = earlier.ID
		}
	})
	return underlays(setup.Mounts), err
}

// openResumed returns nil if the run resumes none.
func (s *site) openResumed() (*record.Record, error) {
	if s.task.Resume == "" {
		return nil, nil
	}
	earlier, err := record.Open(s.task.Resume)
	return &earlier, err
}

func (s *site) announceResume(earlier *record.Record, notes []string) {
	if earlier == nil {
		return
	}
	for _, note := range notes {
		s.session.Console.Warn("%s", note)
	}
	if record.HoldsKeptFiles(earlier.Dir) {
		s.session.Console.Say("what the earlier task left in its home is not in this box; it stays in %s",
			safetext.ShellWord(filepath.Join(earlier.Dir, record.KeptDir)))
	}
}

// mountedPaths returns each path that is looked up while the box is built. The
// disposable folders are in place by then, so an earlier task's symlink could redirect it.
func (s *site) mountedPaths() []string {
	var paths []string
	for _, mount := range s.plan.Layout.Mounts {
		paths = append(paths, mount.Source, mount.Path)
	}
	for _, cover := range s.plan.Layout.Covers {
		paths = append(paths, cover.Source, cover.Path)
	}
	for _, guard := range s.plan.Layout.Guards {
		paths = append(paths, guard.Path)
	}
	return append(paths, s.bwrap)
}

func untilStopped() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), tier.NotIgnored(unix.SIGINT, unix.SIGTERM, unix.SIGHUP)...)
}

// scratchMounted is called once the box has made its mounts.
func (s *site) scratchMounted() {
	if s.scratch != nil {
		s.scratch.Mounted()
	}
}

// announceScratch tells the user of a copy, and returns the workspace's layer.
func (s *site) announceScratch(setup workspace.Setup, progress *copyProgress) record.Layer {
	layer := record.Layer{Name: "workspace", Enforced: true}
	layer.Detail = fmt.Sprintf("disposable (%s): writes go to the record, not to the checkout", setup.Method)
	for _, mount := range setup.Mounts {
		layer.Items = append(layer.Items, mount.Target)
	}
	if setup.Method != workspace.Copy {
		return layer
	}
	copied := fmt.Sprintf("copied %s", progress)
	if setup.NoOverlay != nil {
		copied += fmt.Sprintf("; no overlay: %v", setup.NoOverlay)
	}
	s.session.Console.Say("%s", copied)
	layer.Detail += "; " + copied
	return layer
}

func underlays(mounts []workspace.Mount) []box.Underlay {
	var converted []box.Underlay
	for _, m := range mounts {
		converted = append(converted, box.Underlay{
			Source: wire.Text(m.Source),
			Target: wire.Text(m.Target),
			Type:   m.Type,
			Flags:  m.Flags,
			Data:   wire.Text(m.Data),
		})
	}
	return converted
}

// hiddenPaths returns the real paths that are neither copied nor compared.
func (s *site) hiddenPaths() []string {
	var hidden []string
	for _, path := range append([]string{s.grants.Dirs.Cache}, s.plan.Hidden...) {
		path = hostpath.Real(path)
		// What does not exist is not guarded, so the task may create it.
		if unix.Access(path, unix.F_OK) == nil {
			hidden = append(hidden, path)
		}
	}
	return hidden
}

// globalIgnore returns the user's ignore file: core.excludesFile, or else git's default.
func (s *site) globalIgnore() string {
	text, _ := hostpath.ReadFile(s.plan.IgnoreFile, maxIgnoreFile) // most users have none
	return string(text)
}

// collectChanges writes the patch. It runs when no process of the task is left, before the record is finished.
func (s *site) collectChanges() error {
	console := s.session.Console
	ctx, stop := untilStopped()
	defer stop()
	summary, err := s.scratch.Collect(ctx)
	if err != nil {
		return cure.With(fmt.Errorf("cannot write the patch: %w", err),
			"The task's files are kept; `postern diff %s` tries again", s.session.Ref())
	}
	for _, warning := range summary.Warnings() {
		console.Warn("%s", warning)
	}
	changed := notice.Count(summary.Files, "file") + " changed"
	if summary.Ignored.Count > 0 {
		changed += fmt.Sprintf(", and %d ignored", summary.Ignored.Count)
	}
	if summary.Commits && summary.Files == 0 {
		changed += ", but the task made commits, which no patch carries"
	}
	if summary.Commits && s.git.Repository.CommonDir != "" {
		console.Say("`postern apply --branch NAME %s` takes the task's commits as a new branch", s.session.Ref())
	}
	console.Say("%s; read `postern diff %[2]s`, then `postern apply %[2]s` or `postern discard %[2]s`", changed, s.session.Ref())
	return nil
}
