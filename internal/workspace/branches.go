package workspace

import (
	"strings"

	"github.com/postern/postern/internal/tree"
)

// noteOtherBranches warns of commits that the work tree, and so the patch, may
// not show: a stash, or a branch that the task moved and did not stay on.
func (v *view) noteOtherBranches(summary *Summary) {
	r, refs, found := v.locate(string(v.CommonDir) + "/refs")
	if v.CommonDir == "" || !found {
		return
	}
	read := v.reader(true)
	readLine := func(path string) string { return strings.TrimSpace(string(read(path))) }
	head := readLine(string(v.GitDir) + "/HEAD")
	if branch, ok := strings.CutPrefix(head, "ref: "); ok {
		head = readLine(string(v.CommonDir) + "/" + branch)
	}
	w := &walker{view: v, root: r, summary: new(Summary)}
	for _, name := range []string{refs + "/heads", refs + "/stash"} {
		w.each(r.left, name, func(ref string, info tree.Info) {
			if info.HasContent() && info.Changed > v.Started && readLine(r.host.Path(ref)) != head {
				summary.leaveOut("refs"+ref[len(refs):], "the task did not leave it checked out")
			}
		})
	}
}
