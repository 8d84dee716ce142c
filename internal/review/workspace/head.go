package workspace

import (
	"cmp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/ignore"
	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// taskCheckout is what the task's git had checked out when the run ended.
type taskCheckout struct {
	// head is the text of HEAD, and branch is the ref that it names, if it names one.
	head, branch, commit string
	// hasMoved says that the task committed, reset or switched.
	hasMoved     bool
	usesReftable bool
	// err says why the refs cannot be read whole.
	err error
}

// readHead returns the text of the checkout's HEAD, or "".
func readHead(repo ignore.Repository) wire.Text {
	const maxHead = 4096
	if repo.GitDir == "" {
		return ""
	}
	text, _ := hostpath.ReadFile(repo.GitDir+"/HEAD", maxHead) // without it, the checkout's counts
	return wire.Text(strings.TrimSpace(string(text)))
}

func (v *view) taskCheckout() (c taskCheckout) {
	if v.CommonDir == "" {
		return c
	}
	gitDir := string(v.GitDir) + "/"
	common := string(v.CommonDir) + "/"
	refs := v.refs(afterTask)
	c.err = refs.err
	c.head, c.usesReftable = refs.packed["HEAD"]
	wroteHead := len(v.writtenUnder(gitDir, "HEAD")) > 0
	written := v.writtenUnder(common, "refs/heads")
	if !c.usesReftable {
		c.head = strings.TrimSpace(string(refs.read(gitDir + "HEAD")))
	}
	// An overlay shows the user's HEAD, who may have switched since. An earlier Postern did not note the former one.
	if v.Method == Overlay && !wroteHead && !c.usesReftable {
		if len(written) == 1 && v.userWrote(gitDir+"HEAD") {
			c.head = "ref: " + written[0]
		}
		c.head = cmp.Or(string(v.Head), c.head)
	}
	c.commit = c.head
	if branch, isBranch := strings.CutPrefix(c.head, "ref: "); isBranch {
		if !strings.HasPrefix(branch, "refs/heads/") || !patch.Carries(branch, patch.Regular) {
			return taskCheckout{}
		}
		c.branch = branch
		c.commit = refs.commit(branch)
	}
	wroteMany := len(v.writtenUnder(common, "packed-refs"))+len(v.writtenUnder(common, "reftable")) > 0
	c.hasMoved = c.head != "" && (wroteHead || wroteMany || slices.Contains(written, c.branch))
	return c
}

// usersCheckout is what the user has checked out, for a task that is to be moved there.
func (v *view) usersCheckout() taskCheckout {
	c := taskCheckout{head: string(v.Head), commit: v.refs(beforeTask).head(), hasMoved: true}
	if branch, isBranch := strings.CutPrefix(c.head, "ref: "); isBranch && patch.Carries(branch, patch.Regular) {
		c.branch = branch
	}
	return c
}

// userMovedHead reports whether the user may have committed, reset or switched since the run began.
func (v *view) userMovedHead() bool {
	if v.CommonDir == "" {
		return false
	}
	gitDir := string(v.GitDir)
	files := []string{gitDir + "/HEAD", gitDir + "/logs/HEAD", gitDir + "/reftable/tables.list"}
	if branch, isBranch := strings.CutPrefix(string(v.Head), "ref: "); isBranch {
		files = append(files, string(v.CommonDir)+"/"+branch)
	}
	return slices.ContainsFunc(files, v.userWrote)
}

// userWrote reports whether a file of the checkout has changed since the run began.
func (v *view) userWrote(file string) bool {
	r, name, found := v.locate(file)
	if !found {
		return false
	}
	info, _ := r.host.Stat(name)
	return info.Changed > v.Started
}
