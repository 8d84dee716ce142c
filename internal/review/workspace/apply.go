package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/postern/postern/internal/git/objects"
	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/checkout"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/flock"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// ErrApplied marks a run that is not applied a second time, since that could double its edits.
var ErrApplied = errors.New("was applied to this checkout already, and its files have changed since")

// Target says where and how changes are applied.
type Target struct {
	// Dir is absolute, and has no symlinks.
	Dir       string
	CheckOnly bool
	// Only names the files and folders to take, relative to Dir. Without any, all are taken.
	Only []string
	// StateDir is Postern's state folder, which holds the journal.
	StateDir string
	// Say is given what the user should know, a line at a time.
	Say func(line string)
}

// Apply changes the target's files, all or none, and returns how many they are.
func (c *Changes) Apply(ctx context.Context, target Target) (count int, err error) {
	var journals *checkout.Journals
	if !target.CheckOnly {
		if journals, err = checkout.Lock(ctx, target.StateDir, target.Dir, target.Say); err != nil {
			return 0, err
		}
		defer journals.Unlock()
		if err := journals.Settle(target.Dir); err != nil {
			return 0, err
		}
	}
	unlock, err := flock.Wait(ctx, c.rec.Dir)
	if err != nil {
		return 0, err
	}
	defer unlock()
	if record.ReadDecision(c.rec.Dir) == record.Discarded {
		return 0, cure.With(fmt.Errorf("the changes of run %s were discarded", c.rec.ID),
			"The record still has the patch: `postern diff %s | git apply`", Ref(c.rec.Dir))
	}
	files, err := tree.Open(target.Dir)
	if err != nil {
		return 0, err
	}
	defer files.Close()
	share, err := c.portionFor(files, target)
	if err != nil {
		return 0, err
	}
	plan, err := c.planOnce(ctx, files, share.selected, target.Say)
	if isConflict(err) && !target.CheckOnly {
		_ = os.WriteFile(scratchOf(c.rec.Dir).path(refusedFile), nil, 0o600) // without it, IsPassedOver is false
	}
	if err != nil {
		return 0, err
	}
	if !target.CheckOnly {
		if err := c.carryOut(ctx, plan, journals, share, target.Say); err != nil {
			return 0, err
		}
	}
	for _, note := range plan.Notes {
		target.Say(note)
	}
	return plan.Files, nil
}

func (c *Changes) carryOut(ctx context.Context, plan *checkout.Plan, journals *checkout.Journals, share portion, say func(string)) error {
	if err := c.keepIgnoredPatch(); err != nil {
		return fmt.Errorf("nothing was applied: %w", err)
	}
	if err := plan.Apply(ctx, journals, c.rec.Dir, share.outcome); err != nil {
		return err
	}
	if share.waiting > 0 {
		say(fmt.Sprintf("the run still holds changes to %s, for a later `postern apply`", notice.Count(share.waiting, "file")))
	}
	if share.outcome.IsPartial {
		return nil
	}
	if err := noteAppliedEarlier(c.rec.Dir, share.outcome.Application); err != nil {
		return fmt.Errorf("the changes are applied, but the run that this one resumed cannot note that: %w", err)
	}
	return nil
}

func isConflict(err error) bool {
	_, is := errors.AsType[checkout.Conflicts](err)
	return is
}

// planOnce lets a patch into a checkout again only if the user has taken all of it back.
func (c *Changes) planOnce(ctx context.Context, files *tree.Tree, selected selection, say func(string)) (*checkout.Plan, error) {
	applied, withIgnored, err := c.wasAppliedTo(files.Path("."))
	if err != nil {
		return nil, err
	}
	plan, err := c.plan(ctx, files, c.patches, selected)
	switch {
	case !applied || err != nil && !isConflict(err):
		return plan, err
	case err == nil && (plan.Pristine || plan.Files == 0):
		return plan, nil
	case c.withIgnored && !withIgnored:
		say("the patch was applied already, so only the ignored files follow")
		return c.plan(ctx, files, c.patches[1:], selected)
	}
	return nil, fmt.Errorf("run %s %w", c.rec.ID, ErrApplied)
}

func (c *Changes) wasAppliedTo(dir string) (applied, withIgnored bool, err error) {
	applications, err := record.ReadApplications(c.rec.Dir)
	isOwn := PlaceOf(c.rec).is(dir)
	for _, application := range applications {
		to := string(application.Checkout)
		if to == dir || isOwn && (to == "" || to == c.rec.Workspace) {
			applied = true
			withIgnored = withIgnored || application.Ignored
		}
	}
	return applied, withIgnored, err
}

func (c *Changes) plan(ctx context.Context, files *tree.Tree, patches []*os.File, selected selection) (*checkout.Plan, error) {
	left := func(change patch.File) []byte { return c.findLeft(change, objects.Store(files.Path("."))) }
	source := checkout.Patch{Files: selected.of(c.each(patches)), Left: left, StatLeft: c.statLeft, Ignored: c.ignoredPaths}
	// Another checkout need not have had the workspace's folders.
	if PlaceOf(c.rec).is(files.Path(".")) {
		folders, err := readJSON[[]wire.Text](scratchOf(c.rec.Dir).path(foldersFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		source.Folders = make(map[string]bool)
		for _, folder := range folders {
			source.Folders[string(folder)] = true
		}
	}
	plan, err := checkout.NewPlan(ctx, files, source)
	conflicts, conflicting := errors.AsType[checkout.Conflicts](err)
	if c.Unsure.Count == 0 || err != nil && !conflicting {
		return plan, err
	}
	for file, err := range source.Files {
		if err != nil {
			return nil, err
		}
		isNamed := func(conflict checkout.Conflict) bool { return conflict.Path == file.Path }
		if c.Unsure.names(file.Path) && !slices.ContainsFunc(conflicts, isNamed) {
			conflicts = append(conflicts, checkout.Conflict{Path: file.Path, Reason: "changed in the checkout while the task had it"})
		}
	}
	if len(conflicts) == 0 && c.Unsure.isCut() {
		return nil, checkout.Conflicts{{Path: ".", Reason: "too many files changed in the checkout while the task had them to tell which"}}
	}
	if len(conflicts) == 0 {
		return plan, nil
	}
	return nil, conflicts
}

// findLeft returns a file as the task left it, or nil. If the record was copied without its scratch
// folder, it is worked out of the former file in git. The patch's ids show whether it can be trusted.
func (c *Changes) findLeft(change patch.File, git objects.Store) []byte {
	if left, err := c.readLeft(change.Path); err == nil {
		return left
	}
	left, err := change.Replay(git.Read(change.BeforeID, patch.MaxFileSize))
	if err != nil {
		return nil
	}
	return left
}

func (c *Changes) readLeft(name string) ([]byte, error) {
	left, err := tree.Open(c.LeftDir())
	if err != nil {
		return nil, err
	}
	defer left.Close()
	return left.Read(name, patch.MaxFileSize)
}

func (c *Changes) statLeft(name string) tree.Info {
	left, err := tree.Open(c.LeftDir())
	if err != nil {
		return tree.Info{}
	}
	defer left.Close()
	info, _ := left.Stat(name) // what cannot be seen counts as lost
	return info
}

// LeftDir returns the folder that has the changed files as the task left them.
func (c *Changes) LeftDir() string { return scratchOf(c.rec.Dir).files(0) }
