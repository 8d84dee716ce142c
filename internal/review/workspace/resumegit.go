package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
)

// gitCarrier brings over what the earlier task wrote in one git folder. None of it is ever read as settings outside a box.
type gitCarrier struct {
	*draft
	from *view
	// skipped is a name that stays as the checkout has it.
	skipped string
	// keepsObjects is false only if the task removed the whole folder. The user's later commits may need any object.
	keepsObjects bool
}

// carryGit carries the repository's git folder, and those that the walk has met in the workspace.
func (r *resumer) carryGit(ctx context.Context, met []string) error {
	checkout := r.earlier.taskCheckout()
	if checkout.err != nil {
		return cure.With(fmt.Errorf("git has rewritten the refs that its task started from: %w", checkout.err),
			"Apply that run, and start afresh with --disposable")
	}
	// With the task's index and the user's HEAD, the next commit would take back the user's.
	index := string(r.earlier.GitDir) + "/index"
	var skipped string
	switch {
	case !r.earlier.userMovedHead():
	case r.isMerged && !checkout.usesReftable:
		skipped = index
		checkout = r.fresh.usersCheckout()
		r.notes = append(r.notes, "you have merged the task's commits, so it goes on from your HEAD")
	case checkout.hasMoved:
		r.notes = append(r.notes, "your HEAD has moved since; the task keeps its own, so its git shows your later changes as uncommitted")
	default:
		skipped = index
		r.notes = append(r.notes, "your HEAD has moved since; the task gets that, and its changes are not staged")
	}
	for dir := range r.vacated {
		met = append(met, dir+"/.git")
	}
	folders := [][]string{append(met, ".git"), {"."}}
	for i, d := range r.drafts {
		g := &gitCarrier{draft: d, from: r.earlier, skipped: strings.TrimPrefix(skipped, r.earlier.roots[i].path+"/")}
		slices.Sort(folders[i])
		for _, dir := range slices.Compact(folders[i]) {
			g.keepsObjects = !g.isGone(dir)
			if err := g.carryName(ctx, dir); err != nil {
				return err
			}
		}
	}
	if !checkout.hasMoved {
		return nil
	}
	return r.restoreCheckout(checkout)
}

// isGone reports whether the earlier task had nothing at a name when it ended.
func (g *gitCarrier) isGone(name string) bool {
	left, _ := g.earlier.Stat(name)
	isDecided := g.from.Method == Copy || covers(g.earlier, name)
	return isDecided && (!left.Exists() || isWhiteout(left))
}

// isInObjects is true at and under a git folder's objects, but not of a branch or a work tree that has that name.
func isInObjects(name string) bool {
	_, inGitDir, isNested := strings.Cut("/"+name+"/", "/.git/")
	if !isNested {
		inGitDir = name + "/"
	}
	above, _, found := strings.Cut("/"+inGitDir, "/objects/")
	return found && !strings.Contains(above+"/", "/refs/")
}

func (g *gitCarrier) carryName(ctx context.Context, name string) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	left, err := g.earlier.Stat(name)
	isObject := isInObjects(name)
	// A lock that a killed git left would stop every later one.
	if err != nil || name == g.skipped || len(name) > maxPath || path.Ext(name) == ".lock" {
		return err
	}
	switch {
	case left.IsDir():
		return g.carryFolder(ctx, name, left)
	case g.isGone(name) && isObject && g.keepsObjects:
	case g.isGone(name):
		return g.removeOld(name)
	case left.HasContent() && left.Changed > g.from.Started:
		if isObject && g.stat(name).Exists() {
			return nil
		}
		if g.stat(name).IsDir() {
			if err := g.removeOld(name); err != nil {
				return err
			}
		}
		if err := g.carry(name, left); err != nil {
			return fmt.Errorf("%s: %w", safetext.Escape(name), err)
		}
	}
	return nil
}

func (g *gitCarrier) carryFolder(ctx context.Context, dir string, left tree.Info) error {
	makeReadable(g.earlier.Path(dir))
	written, err := g.earlier.List(dir)
	if err != nil {
		return err
	}
	if left.Changed > g.from.Started && !g.stat(dir).IsDir() {
		if err := errors.Join(g.remove(dir), g.openFolder(dir)); err != nil {
			return err
		}
	}
	own, _ := g.host.List(dir) // the task may have made the folder
	names := slices.Concat(written, own)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := g.carryName(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// removeOld removes what is at or under a name, but for what the user has written since the earlier run began.
func (g *gitCarrier) removeOld(name string) error {
	own, err := g.host.Stat(name)
	if err != nil || !own.Exists() || own.Changed > g.from.Started || g.isMounted(name) {
		return err
	}
	if !own.IsDir() {
		return g.remove(name)
	}
	names, err := g.host.List(name)
	for _, child := range names {
		err = errors.Join(err, g.removeOld(child))
	}
	if err != nil || !g.isEmptyFolder(name) {
		return err
	}
	return g.remove(name)
}

// restoreCheckout puts the task back on its branch and its commit, wherever the user has moved those since.
func (r *resumer) restoreCheckout(checkout taskCheckout) error {
	if checkout.usesReftable {
		return r.restoreTables()
	}
	files := map[string]string{string(r.fresh.GitDir) + "/HEAD": checkout.head}
	if checkout.branch != "" && checkout.commit != "" {
		files[string(r.fresh.CommonDir)+"/"+checkout.branch] = checkout.commit
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := r.writeGitFile(file, []byte(files[file]+"\n")); err != nil {
			return err
		}
	}
	return nil
}

// restoreTables brings every table that the task's lists name, since the user's git may have merged the older ones away.
func (r *resumer) restoreTables() error {
	read := r.earlier.reader(afterTask)
	earlier := []string{string(r.earlier.CommonDir), string(r.earlier.GitDir)}
	for i, dir := range []string{string(r.fresh.CommonDir), string(r.fresh.GitDir)} {
		for name := range strings.FieldsSeq(string(read(earlier[i] + "/reftable/tables.list"))) {
			table := "/reftable/" + path.Base(name)
			if err := r.writeGitFile(dir+table, read(earlier[i]+table)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *resumer) writeGitFile(file string, content []byte) error {
	root, name, found := r.fresh.locate(file)
	if !found {
		return nil
	}
	d := r.drafts[slices.Index(r.fresh.roots, root)]
	return d.write(name, patch.Blob{Mode: patch.Regular, Content: content}, 0o644)
}
