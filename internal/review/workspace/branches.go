package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/ignore"
	"github.com/postern/postern/internal/sys/tree"
)

// refStore reads a repository's refs, of which `git gc` moves the loose ones into one file.
type refStore struct {
	read   ignore.Reader
	dir    string
	packed map[string]string // the commit of each ref
}

func (v *view) refs(when moment) refStore {
	s := refStore{read: v.reader(when), dir: string(v.CommonDir), packed: make(map[string]string)}
	for line := range strings.Lines(string(s.read(s.dir + "/packed-refs"))) {
		commit, ref, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.HasPrefix(ref, "refs/heads/") || ref == "refs/stash" {
			s.packed[ref] = commit
		}
	}
	return s
}

func (s refStore) commit(ref string) string {
	if loose := strings.TrimSpace(string(s.read(s.dir + "/" + ref))); loose != "" {
		return loose
	}
	return s.packed[ref]
}

// noteOtherBranches warns of commits that the work tree, and so the patch, may
// not show: a stash, or a branch that the task moved and did not stay on.
func (v *view) noteOtherBranches(summary *Summary) {
	r, refsDir, found := v.locate(string(v.CommonDir) + "/refs")
	if v.CommonDir == "" || !found {
		return
	}
	before := v.refs(beforeTask)
	after := v.refs(afterTask)
	head := strings.TrimSpace(string(after.read(string(v.GitDir) + "/HEAD")))
	if branch, ok := strings.CutPrefix(head, "ref: "); ok {
		head = after.commit(branch)
	}
	var written []string
	prefix := strings.TrimSuffix(refsDir, "refs")
	w := &walker{view: v, root: r, summary: new(Summary)}
	for _, start := range []string{"packed-refs", "refs/heads", "refs/stash"} {
		w.each(r.left, prefix+start, func(name string, info tree.Info) {
			switch {
			case !info.HasContent() || info.Changed <= v.Started:
			case start == "packed-refs":
				written = slices.AppendSeq(written, maps.Keys(after.packed))
			default:
				written = append(written, name[len(prefix):])
			}
		})
	}
	slices.Sort(written)
	for _, ref := range slices.Compact(written) {
		if commit := after.commit(ref); commit != head && commit != before.commit(ref) {
			summary.leaveOut(ref, "the task did not leave it checked out")
		}
	}
}
