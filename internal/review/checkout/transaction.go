package checkout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// transaction is one apply, under way or left behind.
type transaction struct {
	*journal
	checkout *tree.Tree
	say      func(line string)
}

// Apply carries the plan out, and notes that in a record. If it
// fails or ctx ends, it leaves the checkout as it was, or says otherwise.
func (p *Plan) Apply(ctx context.Context, journals *Journals, recordDir string, outcome record.Outcome) error {
	id := rand.Text()[:8]
	p.assignSlots(id)
	t := &transaction{checkout: p.checkout, say: journals.say, journal: &journal{
		V:        wholeJournalVersion,
		Outcome:  outcome,
		Identity: tree.Identify(p.checkout.Path(".")),
		Record:   wire.Text(recordDir),
		Steps:    p.steps,
		Vacated:  p.vacatedFolders(),
		dir:      journals.dir,
		id:       id,
		phase:    staging,
	}}
	if len(outcome.Part) > 0 {
		t.V = journalVersion
	}
	if err := t.write(); err != nil {
		return fmt.Errorf("nothing was applied: cannot write the journal: %w", err)
	}
	failure := t.carryOut(ctx, p)
	isDone := t.phase == done
	err := t.settle()
	switch {
	case isDone && err != nil:
		return fmt.Errorf("the changes are applied, but %w", errors.Join(err, failure))
	case isDone:
		return nil
	case err != nil:
		return cure.With(fmt.Errorf("%w, and then could not put everything back: %w", failure, err), retryCure)
	}
	return fmt.Errorf("nothing was applied: %w", failure)
}

const retryCure = "Remove the cause; the next `postern apply` or `postern diff` tries again"

func (t *transaction) carryOut(ctx context.Context, p *Plan) error {
	stagings := t.stagings()
	written, err := p.stage(ctx, stagings)
	if err != nil {
		return err
	}
	if err := t.sync(ctx, slices.Concat(written, stagings)); err != nil {
		return err
	}
	if err := t.enter(moving); err != nil {
		return err
	}
	for _, s := range t.Steps {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := s.take(t.checkout); err != nil {
			return fmt.Errorf("%s: %w", s.name(), err)
		}
	}
	if err := t.sync(ctx, t.parents()); err != nil {
		return err
	}
	return t.enter(done)
}

// sync waits until these files and folders would survive a power cut.
// It asks for several at once, so that the file system can commit them together.
func (t *transaction) sync(ctx context.Context, names []string) error {
	const atOnce = 32
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, name := range names {
		group.Go(func() error {
			select {
			case <-ctx.Done():
				return nil
			default:
				return t.syncOne(name)
			}
		})
	}
	return errors.Join(group.Wait(), context.Cause(ctx))
}

func (t *transaction) syncOne(name string) error {
	if info, err := t.checkout.Stat(name); err != nil || !info.Exists() || info.IsLink() {
		return err // a folder that a step has replaced
	}
	file, err := t.checkout.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); !errors.Is(err, unix.EINVAL) { // some file systems sync no folders
		return err
	}
	return nil
}

// settle finishes an apply that is done, and undoes any other. After a failure it can be called again.
func (t *transaction) settle() (err error) {
	switch t.phase {
	case done:
		return t.finish()
	case moving:
		for _, s := range slices.Backward(t.Steps) {
			err = errors.Join(err, t.undo(s))
		}
		if err := errors.Join(err, t.sync(context.Background(), t.parents())); err != nil {
			return err
		}
		if err := t.enter(staging); err != nil {
			return err
		}
	}
	if err := t.removeStagings(); err != nil {
		return err
	}
	return t.remove()
}

func (t *transaction) finish() error {
	// A program that had a file open may have written to it since it went to its slot.
	for _, s := range t.Steps {
		if err := t.keepUnless(s, s.Before); err != nil {
			return err
		}
	}
	if err := t.removeStagings(); err != nil {
		return err
	}
	for _, dir := range t.Vacated {
		_ = t.checkout.Rmdir(string(dir)) // it may hold other files
	}
	err := t.Note(string(t.Record))
	if errors.Is(err, fs.ErrNotExist) { // the record is gone
		err = nil
	}
	if err != nil {
		err = fmt.Errorf("the record cannot note that: %w", err)
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return cure.With(err, retryCure)
	}
	return errors.Join(err, t.remove())
}

func (t *transaction) removeStagings() (err error) {
	for _, dir := range t.stagings() {
		if info, _ := t.checkout.Stat(dir); info.Exists() { // and so no symlink leads to it
			err = errors.Join(err, record.RemoveAll(t.checkout.Path(dir)))
		}
	}
	return err
}
