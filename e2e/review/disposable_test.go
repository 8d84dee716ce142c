package review

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/record"
)

const repository = `git init -q; mkdir sub; seq 30 > sub/lines; echo '*.log' > .gitignore; echo t > tracked.log
git add -f .; git commit -qm first; echo old > own.log; echo draft > draft`

func TestCommitsAndIgnoredFiles(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		before := n.Shell(repository + "; touch forced.log\n" + listStamps).Want(0).Stdout
		n.Boxed(`cat draft own.log; echo a > committed; echo f > forced.log; touch fresh.log; git add -f committed forced.log fresh.log; git commit -qm second
echo new > own.log; echo n > new.log; echo u >> tracked.log; echo draft >> .gitignore; echo more >> draft
mkdir locked; echo s > locked/file; chmod 0 locked/file locked; mkfifo pipe; mkdir .GIT; echo x > .GIT/config; truncate -s 1T huge; kill -9 $$`, disposable).
			Want(137, "draft\nold\n", "7 files changed, and 2 ignored", "leaves out pipe", "leaves out .GIT/config", "huge: it is larger than 100 MiB")
		equal(t, "the checkout", n.Shell(listStamps).Stdout, before)
		n.Postern("status").Want(0, "disposable ("+disposable[len("--disposable="):]+")")
		n.Shell("echo mine > own.log; echo mine > draft")
		n.Postern("diff").Want(0, "b/committed", "b/forced.log", "b/fresh.log", "b/tracked.log", " draft\n+more", "b/locked/file").Without("own.log", "new.log", "mine")
		n.Postern("diff", "--ignored").Want(0, "-old\n+new", "b/new.log").Without("mine")
		n.Postern("discard").Want(0)
		if _, err := os.Stat(n.LastRun().Dir + "/scratch"); err == nil || record.HoldsChanges(n.LastRun().Dir) {
			t.Error("discard left the task's files")
		}
		n.Postern("apply").Want(2, "were discarded")
		n.Postern("verify").Want(0, "changes.patch")
	})
}

func TestGitFolderOutsideTheWorkspace(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(repository + "; git worktree add -q ../linked").Want(0)
		for _, dir := range []string{"~/linked/sub", "~/project/sub"} {
			n.Workspace = n.Path(dir)
			before := n.Shell("cd ~/project; " + listStamps).Stdout
			n.Boxed("echo 31 >> lines; echo x > a.log; git commit -qam second; git config core.pager evil", disposable).Want(0, "1 file changed, and 1 ignored")
			equal(t, "the repository", n.Shell("cd ~/project; "+listStamps).Stdout, before)
			n.Shell("postern diff | git apply; tail -1 lines; git checkout -q lines; postern apply; tail -1 lines").Want(0, "31\nchanged 1 file", "\n31\n")
		}
	})
}

func TestDiffRunsAndFollowsNothing(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Write("~/outside/secret", "the secret\n")
		n.Shell(repository).Want(0)
		n.Boxed(`for key in core.fsmonitor diff.external filter.x.clean diff.x.textconv; do git config $key "touch $HOME/ran"; done
echo '* filter=x diff=x -diff' > .gitattributes; rm -r sub; ln -s ~/outside sub; ln -s ~/outside/secret link; printf 'a\033[2Jb\n' > draft`, disposable).Want(0)
		n.Shell("postern diff --ignored; postern report").Want(0, "new file mode 120000", "+a\x1b[2Jb").Without("the secret")
		n.Shell("script -qec 'postern diff' /dev/null").Want(0, `+a\x1b[2Jb`).Without("\x1b")
		n.Shell("postern apply; test ! -e ~/ran; ! grep touch .git/config").Want(0)
	})
}

func TestApplyIsAllOrNothing(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(repository + "; mkdir out ~/elsewhere z").Want(0)
		n.Boxed("sed -i s/^20$/twenty/ sub/lines; echo new > added; echo new > out/file; rm draft; echo z > z/z", disposable).Want(0)
		before := n.Shell("sed -i s/^20$/XX/ sub/lines; echo mine >> draft; rmdir out; ln -s ~/elsewhere out; " + listStamps).Stdout
		n.Postern("apply").Want(1, "sub/lines: changed both", "draft: changed both", "out/file: out is a file or a symlink")
		equal(t, "after a conflict", n.Shell(listStamps).Stdout, before)

		before = n.Shell("rm out; echo draft > draft; seq 0 30 > sub/lines; chmod 555 z; " + listTree).Stdout
		n.Postern("apply").Want(2, "nothing was applied", "permission denied")
		equal(t, "after a failure", n.Shell(listTree).Stdout, before)

		n.Shell("cd ~/elsewhere; postern apply").Want(2, "another folder")
		n.Shell("cd ~/elsewhere; postern discard").Want(2, "another folder")
		n.Shell("chmod 755 z; postern apply --check; test ! -e added; postern apply; cat sub/lines; ls -A . ~/elsewhere").Want(0, "\n0\n1\n", "19\ntwenty\n").Without(".postern", "draft")
	})
}

func TestChangesSurviveACrashOfPostern(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(repository).Want(0)
		run := n.Host.Start(n.BoxedCommand("echo task >> draft; echo task > new; echo written; sleep 600", disposable))
		run.Await("written")
		n.Postern("diff").Want(2, "still going")
		n.Postern("discard").Want(2, "still going")
		n.Postern("verify").Want(3, "running")
		n.Write("draft", "mine\n")
		testnet.Must(t, run.Cmd.Process.Kill())
		run.Wait()
		n.Postern("verify").Want(3, "interrupted")
		diff := n.Postern("diff").Want(0, "b/new", "+task")
		id := n.LastRun().ID
		apply := n.Postern("apply", id).Want(1, "draft: changed", "postern diff "+id+" | git apply --exclude=PATH")
		if disposable == "--disposable=copy" {
			diff.Without("mine")
			apply.Want(1, "try again")
		} else {
			diff.Want(0, "draft changed in the checkout too")
			apply.Want(1, "loses your edit").Without("try again")
		}
		n.Postern("report").Want(0, "interrupted", "`new`")
		n.Shell("postern diff | git apply --exclude=draft; cat draft new").Want(0, "mine\ntask\n")
	})
}

func TestFallbackGrantsAndHiddenPaths(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Shell("echo hush > .env; git init -q ../out").Want(0)
	n.Boxed("true", "--disposable=maybe").Want(125, "is unknown")
	n.Boxed("true", "--disposable=overlay", "--record", "first").Want(125, "the record lies inside")
	n.Boxed("cat .env; ls rec; echo a > a; echo real > ../out/file; ! touch ../out/.git/hooks/x", "--disposable", "--record", "rec", "--hide", ".env", "--write", "../out").
		Want(0, "no overlay", "1 file changed").Without("hush", "run.json")
	n.Shell("! grep -r hush rec; cat ../out/file; postern apply ./rec; cat .env").Want(0, "real", "changed 1 file", "hush")

	n.Workspace = n.Mkdir("~/code/mounted")
	n.Boxed("true", "--disposable", "--write", "..").Want(125, "must keep untouched")
	testnet.Must(t, unix.Mount("tmpfs", n.Mkdir("volume"), "tmpfs", 0, "mode=1777"))
	defer func() { testnet.Must(t, unix.Unmount(n.Path("volume"), unix.MNT_DETACH)) }()
	n.Write("volume/file", "one\n")
	n.Boxed("echo two >> volume/file", "--disposable").Want(0, "no overlay: the kernel refuses")
	equal(t, "the volume", n.Read("volume/file"), "one\n")
	n.Shell("postern apply; cat volume/file").Want(0, "one\ntwo\n")
}

func TestWorkOnAnotherBranchIsNamed(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(repository + "; git branch old; git commit -q --allow-empty -m second").Want(0)
		for _, end := range []string{"true", "git gc -q"} {
			n.Boxed("git checkout -qb side; touch a; git add a; git commit -qm a; git checkout -q main; git commit -q --allow-empty -m b; "+end, disposable).
				Want(0, "leaves out refs/heads/side").Without("heads/main", "heads/old")
		}
	})
}

func TestAnOpenPagerKeepsNoCommandWaiting(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Boxed("seq 100000 > long", "--disposable").Want(0)
	n.Shell("postern diff | { read -r first; postern apply; postern discard; tail -1; }").Want(0, "changed 1 file", "discarded", "+100000")
}

func TestSubmodules(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(`git init -q ../lib; (cd ../lib; echo '*.tmp' > .gitignore; echo one > file; git add .; git commit -qm one; echo two > file; git commit -qam two)
` + repository + "; git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm lib").Want(0)
		before := n.Shell(listStamps).Stdout
		n.Boxed("git -C lib checkout -q HEAD~; git commit -qam back; touch lib/a.log lib/a.tmp", disposable).Want(0, "2 files changed, and 1 ignored")
		equal(t, "the checkout", n.Shell(listStamps).Stdout, before)
		n.Shell("postern diff | git apply --check; postern apply; cat lib/file lib/a.log").Want(0, "one\n")
	})
}
