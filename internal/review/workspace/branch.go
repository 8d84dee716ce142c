package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/git/intake"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/flock"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
)

// intakeTimeout bounds the work that a task's objects can cause.
const intakeTimeout = 10 * time.Minute

// Branch describes a branch that was made of a task's commits.
type Branch struct {
	// Commits counts those that no ref of the user's led to.
	Commits uint64
	Tip     string
}

// MakeBranch brings the task's commits into the target's repository as a new branch. It changes no file of the checkout.
func (c *Changes) MakeBranch(ctx context.Context, target Target, name string) (made Branch, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, intakeTimeout, fmt.Errorf("git took more than %v", intakeTimeout))
	defer cancel()
	unlock, err := flock.Wait(ctx, c.rec.Dir)
	if err != nil {
		return made, err
	}
	defer unlock()
	v, err := c.viewForBranch()
	if err != nil {
		return made, err
	}
	defer v.close()
	temp := v.scratch.path(intakeDir)
	if err := errors.Join(record.RemoveAll(temp), os.Mkdir(temp, 0o700)); err != nil {
		return made, err
	}
	defer func() { _ = record.RemoveAll(temp) }() // it goes with the scratch folder at the latest
	in, err := intake.Begin(ctx, target.Dir, temp)
	if err != nil {
		return made, err
	}
	if err := in.CheckName(ctx, name); err != nil {
		return made, err
	}
	made, commits, err := c.checkCommits(ctx, v, in, target.Say)
	if err != nil {
		return made, fmt.Errorf("cannot take the task's commits, so no branch was made: %w", err)
	}
	isCommitted, err := c.isCommitted(ctx, commits.After)
	if err != nil {
		return made, err
	}
	if !target.CheckOnly {
		if err := in.MakeBranch(ctx, name, made.Tip, "postern apply --branch: from run "+safetext.Escape(c.rec.ID)); err != nil {
			return made, err
		}
	}
	if beyond := c.beyondPatch(commits, isCommitted); beyond.Count > 0 {
		target.Say("warning: the branch also changes or removes what `postern diff` does not show: " + beyond.brief())
	}
	lacking := c.sortUnbranched(isCommitted, commits.After)
	c.sayWhatStays(v, lacking, target.Say)
	if target.CheckOnly || lacking.uncommitted.Count+lacking.inSubmodules.Count > 0 {
		return made, nil
	}
	// No checkout has this name, so the patch can still be applied to one.
	application := record.Application{Checkout: wire.Text("refs/heads/" + name), LeftOut: c.LeftOut.Count > 0}
	return made, errors.Join(record.NoteApplied(c.rec.Dir, application), noteAppliedEarlier(c.rec.Dir, application))
}

func (c *Changes) viewForBranch() (*view, error) {
	s := scratchOf(c.rec.Dir)
	st, err := s.state()
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, cure.With(fmt.Errorf("the commits of run %s were discarded, or not copied with the record", c.rec.ID),
			"The record still has the patch: `postern diff %s`", Ref(c.rec.Dir))
	case err != nil:
		return nil, err
	case st.CommonDir == "":
		return nil, cure.With(fmt.Errorf("the workspace of run %s was in no git repository that its task could use", c.rec.ID),
			"Leave out --branch")
	}
	return s.viewOf(st)
}

func (c *Changes) checkCommits(ctx context.Context, v *view, in *intake.Intake, say func(string)) (Branch, intake.Commits, error) {
	if err := v.addObjects(ctx, in); err != nil {
		return Branch{}, intake.Commits{}, err
	}
	tip, err := c.chooseTip(ctx, v, in, say)
	if err != nil {
		return tip, intake.Commits{}, err
	}
	commits, err := in.Check(ctx, tip.Tip)
	return tip, commits, err
}

// addObjects hands over the files of objects, and of Git LFS, that the task wrote.
func (v *view) addObjects(ctx context.Context, in *intake.Intake) error {
	common := string(v.CommonDir) + "/"
	for _, name := range slices.Concat(v.writtenUnder(common, "objects"), v.writtenUnder(common, intake.LargeDir)) {
		r, path, _ := v.locate(common + name)
		info, err := r.left.Stat(path)
		if err != nil {
			return err
		}
		// Git touches a file whose object it would write again.
		if own, _ := r.host.Stat(path); own.Exists() || info.IsLink() || !intake.Wants(name) {
			continue
		}
		makeReadable(r.left.Path(path))
		file, err := r.left.OpenFile(path, os.O_RDONLY, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(in.Add(ctx, name, file, info.Size), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// chooseTip takes what the task left checked out, or else the only other branch that it made commits on.
func (c *Changes) chooseTip(ctx context.Context, v *view, in *intake.Intake, say func(string)) (tip Branch, err error) {
	left := v.taskCheckout()
	if left.err != nil {
		return tip, left.err
	}
	if left.hasMoved && left.commit != "" {
		tip.Tip = left.commit
		if tip.Commits, err = in.CountNew(ctx, tip.Tip); err != nil || tip.Commits > 0 {
			return tip, err
		}
	}
	refs := v.refs(afterTask)
	var others List
	var other string
	for _, ref := range v.otherBranches(refs) {
		if ref != stashRef {
			others.add(strings.TrimPrefix(ref, "refs/heads/"))
			other = refs.commit(ref)
		}
	}
	switch {
	case others.Count == 1:
		say("taking the task's branch " + others.brief() + ", which it did not leave checked out")
		tip.Tip = other
		tip.Commits, err = in.CountNew(ctx, other)
		return tip, err
	case others.Count > 1:
		return tip, cure.With(fmt.Errorf("it left none of its branches checked out: %s", others.brief()),
			"Choose one with `postern run --resume %s -- git switch BRANCH`, and apply that run", Ref(c.rec.Dir))
	case tip.Tip != "" && hasCommits(c.rec.Dir, c.Summary): // an earlier --branch has brought them
		return tip, nil
	}
	return tip, cure.With(errors.New("it made none on a branch of this repository"), "Take its files with `postern apply %s`", Ref(c.rec.Dir))
}

func (c *Changes) sayWhatStays(v *view, lacking unbranched, say func(string)) {
	if uncommitted := lacking.uncommitted; uncommitted.Count > 0 {
		say(fmt.Sprintf("the branch lacks the task's uncommitted changes to %s: %s", notice.Count(uncommitted.Count, "file"), uncommitted.brief()))
		say(fmt.Sprintf("they stay in the record; `postern run --resume %s` can commit them, and `postern apply --only PATH` takes a file", Ref(c.rec.Dir)))
	}
	if files := lacking.inSubmodules; files.Count > 0 {
		say(fmt.Sprintf("no branch holds the task's changes to %s in submodules, but `postern apply --only PATH` takes them: %s",
			notice.Count(files.Count, "file"), files.brief()))
	}
	if refs := v.tagsAndNotes(); refs.Count > 0 {
		say("the task's tags and notes are not taken, and stay in the record: " + refs.brief())
	}
	if others := v.otherRepositories(); others.Count > 0 {
		say("the task's commits in submodules or other repositories are not taken, and stay in the record: " + others.brief())
	}
	if c.Ignored.Count > 0 {
		say("the branch lacks " + notice.Count(c.Ignored.Count, "ignored file") + "; those stay in the record")
	}
}
