package review

import (
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestApplyInParts(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	const disposable = "--disposable=overlay"
	n.Shell(repository + "; echo f > file; echo r > removed").Want(0)
	left := n.Boxed(`echo 31 >> sub/lines; echo n > sub/new; echo s > subway; mv draft moved; rm file removed; mkdir file; echo x > file/x
echo new > own.log; echo n > new.log; `+listTree, disposable).Want(0).Stdout
	before := n.Shell(listStamps).Stdout
	n.Postern("apply", "--only=sub", "--only=nowhere").Want(2, "nothing at nowhere")
	n.Postern("apply", "--only=own.log").Want(2, "--ignored")
	n.Postern("apply", "--only=../x").Want(2, "lies outside")
	n.Postern("apply", "--only=sub", "--check").Want(0, "would change 2 files")
	equal(t, "the checkout", n.Shell(listStamps).Stdout, before)

	n.Shell("echo mine > subway; cd sub; postern apply --only .").Want(0, "changed 2 files", "still holds changes to 6 files")
	n.Postern("prune", "--older-than=0s", "--leftovers").Want(0, "removed 0")
	n.Postern("apply", "--only=draft", "--only=file/x").Want(0, "changed 4 files", "also taking moved", "removal of file")
	n.Shell("postern apply --only own.log --ignored; test -e removed; test ! -e new.log").Want(0, "changed 1 file")
	n.Postern("apply").Want(1, "subway")
	n.Shell("rm subway; echo mine > sub/new; postern apply; cat sub/new").Want(0, "changed 2 files", "passing over 6 files", "mine\n")
	n.Shell("echo n > sub/new; postern apply --ignored").Want(0, "changed 1 file")
	equal(t, "all the parts", n.Shell(listTree).Stdout, left)
	n.Shell("git checkout -q sub/lines; postern apply --only sub/lines").Want(0, "changed 1 file")
}

func TestApplyAsABranch(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(repository).Want(0)
		n.Boxed("echo a > a", disposable).Want(0)
		n.Postern("apply", "--branch=none").Want(2, "made none")
		n.Postern("discard").Want(0)
		tip := n.Boxed(`echo a > a; git add a; git commit -qm 'Add a' -m 'Because.'; git repack -qd; git rm -q sub/lines; git commit -qm 'Drop lines'
git tag v1; git rev-parse HEAD; echo more >> a; git config core.fsmonitor "touch $HOME/ran; false"
printf '#!/bin/sh\ntouch ~/ran' > .git/hooks/reference-transaction; chmod +x .git/hooks/*`, disposable).Want(0, "apply --branch").Stdout
		const checkout = listTree + "git status --short --branch; git tag"
		before := n.Shell("git switch -qc mine; git commit -q --allow-empty -m mine; " + checkout).Stdout

		for name, complaint := range map[string]string{"main": "already", "main/x": "already", "a..b": "not a name", "-f": "not a name", "": "empty"} {
			n.Postern("apply", "--branch="+name).Want(2, complaint)
		}
		n.Shell("postern apply --check --branch work; ! git cat-file -e "+tip).Want(0, "would make")
		n.Postern("apply", "--branch=work").Want(0, "2 new commits", "uncommitted changes to 1 file: a", "stay in the record: refs/tags/v1").
			Without("does not show", "submodules")
		n.Shell("git rev-parse work; git log --format=%B work; git fsck --strict; test ! -e ~/ran").Want(0, tip, "Add a\n\nBecause.").Without("mine")
		equal(t, "the checkout", n.Shell(checkout).Stdout, before)
		n.Postern("prune", "--older-than=0s", "--leftovers").Want(0, "await")

		resumeLast(n, "git commit -qam 'The rest'; git branch --show-current").Want(0, "main\n")
		n.Postern("apply", "--branch=all").Want(0, "1 new commit").Without("uncommitted")
		n.Postern("prune", "--older-than=0s", "--leftovers").Want(0).Without("await")
	})
}

func TestABranchFromASubfolderIsWholeOrSaysWhatStays(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Shell(repository + `; git lfs install; git lfs track '*.bin'; echo '*.bat eol=crlf' >> .gitattributes; git add .gitattributes; git commit -qm lfs
echo unfinished >> sub/lines`).Want(0)
	n.Workspace += "/sub"
	n.Boxed(`seq 999 > large.bin; printf 'a\r\n' > a.bat; git add .; git commit -qm task; git notes add -m note
git init -q inner; git -C inner commit -q --allow-empty -m inner`, "--disposable").Want(0)
	n.Postern("apply", "--branch=work").Want(0, "does not show: sub/lines\n", "record: refs/notes/commits\n", "record: sub/inner/.git\n").Without("uncommitted")
	n.Shell("git checkout -q lines; git merge -q work; seq 999 | cmp - large.bin").Want(0)

	n.Shell("echo mine > a.bat; git commit -qam mine").Want(0)
	resumeLast(n, "git status -s -uno; git log -1 --format=%s; cat a.bat; echo b > b; git add b; git commit -qm more").
		Want(0, "you have merged", "mine\nmine\n", "1 file changed").Without(" a.bat")
	n.Shell("postern apply --branch more; git merge --ff-only more").Want(0, "1 new commit")
}

func TestResumeAfterASquashCarriesWhatWasNotCommitted(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Shell(repository).Want(0)
	n.Boxed(`for f in a b c; do seq 5 > $f; git add $f; git commit -qm $f; done; echo 6 | tee -a b c
git init -q inner; touch inner/file; git -C inner add file; git -C inner commit -qm inner; git add inner; git commit -qm inner`, "--disposable").Want(0)
	first := n.LastRun().ID
	n.Postern("apply", "--branch=work").Want(0, "uncommitted changes to 2 files: b, c\n", "1 file in submodules")
	n.Shell("git merge -q --squash work; git commit -qm squashed; git branch -D work; echo mine > a; sed -i s/1/one/ b; git commit -qam mine").Want(0)
	resumeLast(n, "git log -1 --format=%s; cat a b c | xargs; echo 7 >> c").Want(0, "you have merged", "mine\nmine one 2 3 4 5 6 1 2 3 4 5 6\n")
	n.Shell("echo mine >> c").Want(0)
	n.Boxed("true", "--resume="+first).Want(125, "c: changed since the task's last commit")
}

func TestMergedCommitsAreNoNewsInALaterRun(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(repository).Want(0)
		n.Boxed("git switch -qc own; for f in a b; do echo $f > $f; git add $f; git commit -qm $f; done", disposable).Want(0)
		n.Shell("postern apply --branch work; git merge -q --no-ff --no-edit work").Want(0)
		resumeLast(n, "true").Want(0, "0 files changed;").Without("--branch", "leaves out")
		resumeLast(n, "true").Want(0, "0 files changed;").Without("--branch", "leaves out")
		resumeLast(n, "git commit -q --allow-empty -m more").Want(0, "the task made commits")
	})
}

func TestAnEarlierRunCanBeTakenBack(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Shell(repository).Want(0)
	n.Workspace += "/sub"
	n.Boxed("echo 1 > a; echo 1 > b", "--disposable").Want(0)
	first := n.LastRun().ID
	resumeLast(n, "echo 2 > a").Want(0)
	for _, part := range []string{"--only=a", "--only=.", "--check=false"} {
		_, advice, _ := strings.Cut(n.Postern("apply", part, first).Want(0).Stderr, "take this one back with `")
		command, _, _ := strings.Cut(advice, "`")
		file := map[string]string{"--only=a": "a", "--only=.": "[ab]"}[part]
		n.Shell(strings.Replace(command, "PATH", file, 1) + "; test ! -e a; test ! -e b").Want(0)
	}
	n.Shell("postern apply "+n.LastRun().ID+"; cat a b").Want(0, "2\n1\n")
}

func TestABranchTakesNoUnsoundObject(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Shell(repository).Want(0)
	const prelude = `file() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); }
commit() { git update-ref HEAD $(git commit-tree -p HEAD -m task $1); }
blob=$(echo one | git hash-object -w --stdin)
`
	const repositoryState = "git for-each-ref; find .git/objects -type f | sort"
	before := n.Shell(repositoryState).Stdout
	for _, script := range []string{
		`commit $(printf '100644 blob %s\ta\n' $blob | git mktree); cp -f $(file $(echo two | git hash-object -w --stdin)) $(file $blob)`,
		`commit $(printf '100644 blob %s\ta\n' $blob | git mktree); rm -f $(file $blob)`,
		`commit $(printf '100644 blob %s\t.git\n' $blob | git mktree)`,
		`echo $blob > .git/refs/heads/main`,
		`commit HEAD^{tree}; mkdir -p .git/lfs/objects/00/00; echo false > .git/lfs/objects/00/00/$(printf %064d 0)`,
		`echo --all > .git/refs/heads/main`,
	} {
		n.Boxed(prelude+script, "--disposable").Want(0)
		n.Postern("apply", "--branch=work", n.LastRun().ID).Want(2, "no branch was made")
		equal(t, "the repository", n.Shell(repositoryState).Stdout, before)
	}
}
