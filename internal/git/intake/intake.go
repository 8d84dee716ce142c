// Package intake brings a task's commits into the user's repository, as a new branch.
//
// The task's git folder is never used as a repository, so none of its settings, hooks, alternates,
// grafts or indexes count. Its object files pass through two repositories that Postern makes:
//
//	unchecked  holds them as the task named them. Git picks what a commit needs, and packs that.
//	checked    takes the pack as it would from a stranger: git works out each id afresh, checks
//	           each object's form, and compares any that the user has too.
//
// Only then does the user's repository get the same pack, and the branch.
package intake

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// These bound what a task can make git read, hold in memory, and later check out.
const (
	maxBytes      = 2 << 30 // of the object files, and of the new objects when they are unpacked
	maxObjectSize = 512 << 20
	maxObjects    = 1_000_000
	maxListing    = 256 << 20
)

// ErrTooLarge says that the task's objects pass a bound.
var ErrTooLarge = errors.New("they pass the bounds of 2 GiB in all, 512 MiB for a file, and a million objects or files")

// Intake is one transfer into a repository.
type Intake struct {
	user, unchecked, checked repository
	temp, commonDir          string
	// large names the files of Git LFS that wait in temp.
	large []string
	// known is the input that makes `git rev-list --stdin` stop at what the user has.
	known string
	room  int64
}

// Begin prepares a transfer to the repository that holds a folder. Its files go in temp, which the caller removes.
func Begin(ctx context.Context, dir, temp string) (*Intake, error) {
	user, err := openUsers(dir)
	if err != nil {
		return nil, cure.With(err, "A branch needs git; install it, or use `postern apply` without --branch")
	}
	in := &Intake{user: user, temp: temp, room: maxBytes}
	common, err := in.user.text(ctx, "", "rev-parse", "--git-common-dir")
	if err != nil {
		return nil, err
	}
	if !filepath.IsAbs(common) {
		common = filepath.Join(dir, common)
	}
	in.commonDir = common
	format, formatErr := in.user.text(ctx, "", "rev-parse", "--show-object-format")
	in.known, err = in.user.text(ctx, "", "for-each-ref", "--format=^%(objectname)")
	if err := errors.Join(formatErr, err); err != nil {
		return nil, err
	}
	if head, err := in.user.text(ctx, "", "rev-parse", "--verify", "HEAD"); err == nil { // it may be detached
		in.known = strings.TrimSpace(in.known + "\n^" + head)
	}
	if in.unchecked, err = in.makeRepository(ctx, "unchecked", format); err != nil {
		return nil, err
	}
	in.checked, err = in.makeRepository(ctx, "checked", format)
	return in, err
}

// makeRepository makes one that has no settings, and can read the user's objects.
func (in *Intake) makeRepository(ctx context.Context, name, format string) (repository, error) {
	r := repository{program: in.user.program, dir: filepath.Join(in.temp, name)}
	r.env = append(inertEnv(), "GIT_DIR="+r.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_ALLOC_LIMIT="+strconv.Itoa(maxObjectSize+1))
	if err := os.Mkdir(r.dir, 0o700); err != nil {
		return r, err
	}
	if _, err := r.text(ctx, "", "init", "--quiet", "--bare", "--template=", "--object-format="+format); err != nil {
		return r, err
	}
	// A shallow clone's history ends at the commits that this file lists. The links spare quoting a path for git.
	return r, errors.Join(
		os.Symlink(filepath.Join(in.commonDir, "shallow"), filepath.Join(r.dir, "shallow")),
		os.Symlink(filepath.Join(in.commonDir, "objects"), filepath.Join(r.dir, "users-objects")),
		os.WriteFile(filepath.Join(r.dir, "objects/info/alternates"), []byte("../users-objects\n"), 0o600),
	)
}

// Wants is true of a name in a git folder that is a loose object's, a pack's, or that of a file of Git LFS.
func Wants(name string) bool {
	inObjects, isInObjects := strings.CutPrefix(name, "objects/")
	folder, base, _ := strings.Cut(inObjects, "/")
	switch {
	case !isInObjects:
		return isLargeFile(name)
	case folder == "pack":
		return strings.HasPrefix(base, "pack-") && filepath.Ext(base) == ".pack"
	}
	return len(folder) == 2 && isID(folder+base)
}

func isID(text string) bool {
	id, err := hex.DecodeString(text)
	return err == nil && (len(id) == 20 || len(id) == 32)
}

// Add takes one of the task's files for which Wants is true.
func (in *Intake) Add(ctx context.Context, name string, content io.Reader, size int64) error {
	in.room -= size
	if in.room < 0 {
		return ErrTooLarge
	}
	content = io.LimitReader(content, size)
	if isLargeFile(name) {
		return in.addLarge(ctx, name, content)
	}
	if strings.HasPrefix(name, "objects/pack/") {
		return in.unchecked.stream(ctx, content, io.Discard, maxListing, "index-pack", "--stdin")
	}
	path := filepath.Join(in.unchecked.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), context.Cause(ctx))
}

func (in *Intake) since(commit string) string { return commit + "\n" + in.known + "\n" }

// CountNew counts the commits that lead to one, and that no ref of the user's leads to.
func (in *Intake) CountNew(ctx context.Context, commit string) (uint64, error) {
	if !isID(commit) {
		return 0, errors.New("its ref names no commit")
	}
	count, err := in.unchecked.text(ctx, in.since(commit), "rev-list", "--count", "--stdin")
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(count, 10, 64)
}

// Commits describes those that are new by the files that they lead from and to.
type Commits struct{ Before, After Files }

// Check packs and checks all that a commit needs. The commit has passed CountNew.
func (in *Intake) Check(ctx context.Context, commit string) (commits Commits, err error) {
	if err := in.checkObjects(ctx, commit); err != nil {
		return commits, err
	}
	if err := in.checkFileCounts(ctx, commit); err != nil {
		return commits, err
	}
	commits.After, err = in.checked.listFiles(ctx, commit)
	if err != nil {
		return commits, err
	}
	depth, err := in.checked.text(ctx, in.since(commit), "rev-list", "--first-parent", "--count", "--stdin")
	if err != nil {
		return commits, err
	}
	base, err := in.checked.text(ctx, "", "rev-list", "--first-parent", "--max-count=1", "--skip="+depth, commit)
	if err != nil || base == "" { // a new history starts from no files
		return commits, err
	}
	commits.Before, err = in.checked.listFiles(ctx, base)
	return commits, err
}

func (in *Intake) checkObjects(ctx context.Context, commit string) error {
	objects, err := in.unchecked.text(ctx, in.since(commit), "rev-list", "--objects", "--no-object-names", "--stdin")
	if err != nil {
		return err
	}
	if objects != "" {
		if err := in.pack(ctx, objects+"\n"); err != nil {
			return err
		}
	}
	// An object that the task gave a false id has its true one now, and so is missing.
	if _, err := in.checked.text(ctx, in.since(commit), "rev-list", "--objects", "--quiet", "--stdin"); err != nil {
		return err
	}
	if kind, err := in.checked.text(ctx, "", "cat-file", "-t", commit); err != nil || kind != "commit" {
		return errors.Join(errors.New("its ref names no commit"), err)
	}
	return nil
}

func (in *Intake) packPath() string { return filepath.Join(in.temp, "new.pack") }

func (in *Intake) pack(ctx context.Context, objects string) error {
	if strings.Count(objects, "\n") > maxObjects {
		return ErrTooLarge
	}
	sizes, err := in.unchecked.text(ctx, objects, "cat-file", "--batch-check=%(objectsize)")
	if err != nil {
		return err
	}
	var total uint64
	for text := range strings.SplitSeq(sizes, "\n") {
		size, err := strconv.ParseUint(text, 10, 64)
		total += size
		if err != nil {
			return errors.New("an object is missing or damaged")
		} else if size > maxObjectSize || total > maxBytes {
			return ErrTooLarge
		}
	}
	file, err := os.Create(in.packPath())
	if err != nil {
		return err
	}
	err = in.unchecked.stream(ctx, strings.NewReader(objects), file, maxBytes, "pack-objects", "--quiet", "--stdout")
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return in.givePack(ctx, in.checked)
}

func (in *Intake) givePack(ctx context.Context, to repository) error {
	file, err := os.Open(in.packPath())
	if err != nil {
		return err
	}
	defer file.Close()
	return to.stream(ctx, file, io.Discard, maxListing, "index-pack", "--stdin", "--strict")
}

// CheckName refuses a name that is not free for a new branch.
func (in *Intake) CheckName(ctx context.Context, branch string) error {
	ref := "refs/heads/" + branch
	_, err := in.user.text(ctx, "", "check-ref-format", ref)
	if err != nil || branch == "HEAD" || branch == "@" || strings.HasPrefix(branch, "-") {
		return fmt.Errorf("%q is not a name that git allows for a branch", branch)
	}
	refs, err := in.user.text(ctx, "", "for-each-ref", "--format=%(refname)", "refs/heads")
	if err != nil {
		return err
	}
	// A branch that is checked out and has no commit yet is no ref, but making it would change that checkout.
	worktrees, err := in.user.text(ctx, "", "worktree", "list", "--porcelain")
	if err != nil {
		return err
	}
	for _, taken := range slices.Concat(strings.Fields(refs), strings.Fields(worktrees)) {
		if strings.HasPrefix(taken, "refs/heads/") && (hostpath.Within(ref, taken) || hostpath.Within(taken, ref)) {
			return cure.With(fmt.Errorf("you have a branch named %s already", strings.TrimPrefix(taken, "refs/heads/")), "Choose another name")
		}
	}
	return nil
}

// MakeBranch gives the user's repository a commit that has passed Check. It fails if the branch exists.
func (in *Intake) MakeBranch(ctx context.Context, branch, commit, reason string) error {
	for _, name := range in.large {
		if err := errors.Join(in.giveLarge(name), context.Cause(ctx)); err != nil {
			return err
		}
	}
	if hostpath.Exists(in.packPath()) {
		// Started in a subfolder, index-pack loses its way to the repository that it has found.
		store := repository{program: in.user.program, dir: in.commonDir, env: append(inertEnv(), "GIT_DIR="+in.commonDir)}
		if err := in.givePack(ctx, store); err != nil {
			return err
		}
	}
	const mustNotExist = ""
	_, err := in.user.text(ctx, "", "update-ref", "--no-deref", "-m", reason, "refs/heads/"+branch, commit, mustNotExist)
	return err
}
