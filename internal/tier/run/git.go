package run

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/git/gitguard"
	"github.com/postern/postern/internal/record"
)

// startInspectingGit looks at the repository in the background, and returns a function that waits for the result.
func (s *site) startInspectingGit() func() (*gitguard.Plan, error) {
	await := sync.OnceValues(func() (*gitguard.Plan, error) {
		return gitguard.Inspect(s.grants.Dirs, s.grants.Workspace, s.writable)
	})
	go await() //nolint:errcheck // a later call returns the same result
	return await
}

// serveGit starts the server of the guarded git folders.
func (s *site) serveGit(device *os.File) error {
	var covered []string
	for _, guard := range s.plan.Layout.Guards {
		covered = append(covered, guard.Path)
	}
	return s.git.Serve(device, covered)
}

// patrolGit ends the task if git could run what has taken the place of its own files. It returns when ctx ends.
func (s *site) patrolGit(ctx context.Context) {
	if !s.git.NeedsPatrol() {
		return
	}
	ticker := time.NewTicker(gitguard.PatrolInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if s.git.IsBreached() {
			s.killAll()
			return
		}
	}
}

// finishGit tells the user, and the record, what the run has done to git. It runs when no process of the task is left.
func (s *site) finishGit() error {
	if s.git == nil {
		return nil
	}
	outcome, err := s.git.Finish()
	for _, notice := range outcome.Notices {
		s.session.Console.Say("%s", notice)
	}
	for _, warning := range outcome.Warnings {
		s.session.Console.Warn("%s", warning)
	}
	said := slices.Concat(outcome.Warnings, outcome.Notices)
	if len(said) == 0 {
		return err
	}
	return errors.Join(err, s.session.Record.Update(func(run *record.Run) { run.Git = said }))
}
