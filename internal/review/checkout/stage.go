package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

const stagingPrefix = ".postern-apply-"

// assignSlots puts each slot under the nearest folder that is there throughout. So no
// rename leaves its mount, and a new file inherits the group and ACL that it should.
func (p *Plan) assignSlots(id string) {
	changing := make(map[string]bool, len(p.steps))
	for _, s := range p.steps {
		changing[s.name()] = true
	}
	for i, s := range p.steps {
		home := path.Dir(topmost(s.name(), changing))
		s.Slot = wire.Text(path.Join(home, stagingPrefix+id, strconv.Itoa(i)))
	}
}

// stage fills the slots, and returns the files that it wrote. It works out
// each content again, so that no more than one is in memory at a time.
func (p *Plan) stage(ctx context.Context, stagings []string) (written []string, err error) {
	for _, dir := range stagings {
		if err := p.checkout.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
		// If the apply is killed, `git add -A` and `git clean` pass over the folder.
		if err := writeNew(p.checkout, dir+"/.gitignore", []byte("*\n"), 0o600); err != nil {
			return nil, err
		}
	}
	files := make(map[string]*step)
	for _, s := range p.steps {
		if s.mode != patch.Absent {
			files[s.name()] = s
		} else if s.After == bareFolder {
			if err := p.checkout.Mkdir(s.slot(), p.freshPermissions(s, 0o777)); err != nil {
				return nil, err
			}
		}
	}
	for changes, err := range ByPath(ctx, p.patch.Files) {
		if err != nil {
			return nil, err
		}
		s := files[changes[0].Path]
		if s == nil {
			continue
		}
		if err := p.stageFile(s, changes); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name(), err)
		}
		if s.inPlace {
			written = append(written, s.backup())
		}
		if s.mode != patch.Symlink {
			written = append(written, s.slot())
		}
	}
	return written, nil
}

func (p *Plan) stageFile(s *step, changes []patch.File) error {
	_, current, err := p.read(s.name())
	if err != nil {
		return err
	}
	result, err := p.resolve(changes, current)
	if err != nil || fingerprintOf(current) != s.Before || fingerprintOf(result) != s.After {
		return errChanged
	}
	switch {
	case result.Mode == patch.Symlink:
		return p.checkout.Symlink(string(result.Content), s.slot())
	case s.staysRegular():
		return p.stageSuccessor(s, current.Content, result.Content)
	case s.origin != nil:
		return p.stageMoved(s, result.Content)
	case result.Mode == patch.Executable:
		return writeNew(p.checkout, s.slot(), result.Content, p.freshPermissions(s, 0o777))
	}
	return writeNew(p.checkout, s.slot(), result.Content, p.freshPermissions(s, 0o666))
}

// freshPermissions narrows the usual ones of a new file or folder if the task shut out the group
// or the others, as for a key, or made a file read-only. The rest is for the umask or the folder's ACL to decide.
func (p *Plan) freshPermissions(s *step, usual uint32) uint32 {
	const group, others, writing = 0o070, 0o007, 0o222
	left := p.patch.StatLeft(s.name())
	withheld := []uint32{group, others}
	if !left.IsDir() { // a folder has yet to be filled
		withheld = append(withheld, writing)
	}
	for _, bits := range withheld {
		if left.Exists() && left.Mode&bits == 0 {
			usual &^= bits
		}
	}
	return usual
}

// stageSuccessor stages the new content of a regular file. If the new file cannot be given all that
// the former one has, such as another user as its owner, the former one is rewritten where that is allowed.
func (p *Plan) stageSuccessor(s *step, former, content []byte) error {
	if err := writeNew(p.checkout, s.slot(), content, 0o600); err != nil {
		return err
	}
	// A linked file that keepLinks passed over must not change under its other names.
	mayRewrite := !s.linked && s.mayRewrite(p.checkout)
	onlyTheModeChanges := s.Before == s.After
	s.inPlace = s.inPlace || onlyTheModeChanges && mayRewrite
	if !s.inPlace {
		err := copyAttributes(p.checkout, s.name(), s.slot(), s.newPermissions())
		if !errors.Is(err, errNotReproducible) {
			return err
		}
		if !mayRewrite {
			return p.takeOver(s, content, s.newPermissions())
		}
		s.inPlace = true
	}
	return writeNew(p.checkout, s.backup(), former, s.Permissions&0o777|0o600)
}

// stageMoved stages a file under its new name, so that one that was private, or that the task made so, stays private.
func (p *Plan) stageMoved(s *step, content []byte) error {
	if err := writeNew(p.checkout, s.slot(), content, 0o600); err != nil {
		return err
	}
	permissions := p.freshPermissions(s, s.origin.Permissions)
	err := copyAttributes(p.checkout, s.origin.name(), s.slot(), permissions)
	if errors.Is(err, errNotReproducible) {
		return p.takeOver(s, content, permissions)
	}
	return err
}

// takeOver stages a file of the user's own in place of one that they may replace but not write, as git would.
func (p *Plan) takeOver(s *step, content []byte, permissions uint32) error {
	p.note(s, "could not keep its owner, group or attributes, and becomes a new file of yours")
	if err := p.checkout.At("remove", s.slot(), unlinkAt); err != nil {
		return err
	}
	return writeNew(p.checkout, s.slot(), content, permissions&0o777)
}

func writeNew(checkout *tree.Tree, name string, content []byte, permissions uint32) error {
	file, err := checkout.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
