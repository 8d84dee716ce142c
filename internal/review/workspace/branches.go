package workspace

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/ignore"
	"github.com/postern/postern/internal/git/reftable"
	"github.com/postern/postern/internal/sys/tree"
)

// refStore reads a repository's refs. Each is a file of its own, or is
// packed with others: by `git gc`, or always in the reftable format.
type refStore struct {
	read           ignore.Reader
	dir, commonDir string
	packed         reftable.Refs
	err            error // why packed may lack some
}

func (v *view) refs(when moment) *refStore {
	s := &refStore{read: v.reader(when), dir: string(v.GitDir), commonDir: string(v.CommonDir), packed: reftable.Refs{}}
	for line := range strings.Lines(string(s.read(s.commonDir + "/packed-refs"))) {
		commit, ref, _ := strings.Cut(strings.TrimSpace(line), " ")
		s.packed[ref] = commit
	}
	// A linked worktree has tables of its own, for its HEAD.
	for _, dir := range slices.Compact([]string{s.commonDir, s.dir}) {
		for name := range strings.FieldsSeq(string(s.read(dir + "/reftable/tables.list"))) {
			if s.err == nil {
				s.err = s.packed.Update(s.read(dir + "/reftable/" + path.Base(name)))
			}
		}
	}
	return s
}

func (s *refStore) commit(ref string) string {
	if loose := strings.TrimSpace(string(s.read(s.commonDir + "/" + ref))); loose != "" {
		return loose
	}
	return s.packed[ref]
}

// head returns the commit that is checked out.
func (s *refStore) head() string {
	head, isPacked := s.packed["HEAD"]
	if !isPacked {
		head = strings.TrimSpace(string(s.read(s.dir + "/HEAD")))
	}
	if branch, ok := strings.CutPrefix(head, "ref: "); ok {
		return s.commit(branch)
	}
	return head
}

// noteOtherBranches warns of work that the work tree, and so the patch, may not
// show: a stash, or a branch that the task moved and did not stay on.
func (v *view) noteOtherBranches(summary *Summary) {
	if v.CommonDir == "" {
		return
	}
	after := v.refs(afterTask)
	if after.err != nil {
		summary.leaveOut("any other branches", after.err.Error())
	}
	for _, ref := range v.otherBranches(after) {
		summary.leaveOut(ref, "the task did not leave it checked out")
	}
}

const stashRef = "refs/stash"

// otherBranches returns the stash and the branches that the task moved, unless they are at
// the commit that it left checked out, or at one that the user had merged.
func (v *view) otherBranches(after *refStore) []string {
	head := after.head()
	return slices.DeleteFunc(v.movedRefs(after), func(ref string) bool {
		commit := after.commit(ref)
		return !strings.HasPrefix(ref, "refs/heads/") && ref != stashRef || commit == head || slices.Contains(v.Merged, commit)
	})
}

// movedRefs returns the refs that the task wrote, and that the checkout does not have alike.
func (v *view) movedRefs(after *refStore) []string {
	before := v.refs(beforeTask)
	common := string(v.CommonDir) + "/"
	written := v.writtenUnder(common, "refs")
	if len(v.writtenUnder(common, "packed-refs"))+len(v.writtenUnder(common, "reftable")) > 0 {
		written = slices.AppendSeq(written, maps.Keys(after.packed))
	}
	slices.Sort(written)
	return slices.DeleteFunc(slices.Compact(written), func(ref string) bool {
		return !strings.HasPrefix(ref, "refs/") || after.commit(ref) == before.commit(ref)
	})
}

// writtenUnder returns the files that the task wrote at or under a name in a git folder, whose path ends in a slash.
func (v *view) writtenUnder(gitDir, start string) (written []string) {
	r, top, found := v.locate(gitDir + start)
	if !found {
		return nil
	}
	w := &walker{view: v, root: r, summary: new(Summary)}
	w.each(r.left, top, func(name string, info tree.Info) {
		if info.HasContent() && info.Changed > v.Started {
			written = append(written, name[len(top)-len(start):])
		}
	})
	return written
}
