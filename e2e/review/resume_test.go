package review

import (
	"testing"

	"github.com/postern/postern/e2e/agents/standin"
	"github.com/postern/postern/e2e/testnet"
)

// resumeLast goes on with the latest run.
func resumeLast(n *testnet.Net, script string, flags ...string) testnet.Result {
	return n.Boxed(script, append(flags, "--resume="+n.LastRun().ID)...)
}

// listAll prints all that a task can tell of its files and its repository.
const listAll = listTree + `find . -name .git -prune -o -type f -printf '%p %n %m\n' -o -printf '%p %y %m\n' | LC_ALL=C sort
git status --short --branch; git log --all --format='%H %s %D'; git stash list; git -C nested log --oneline; git fsck --no-dangling 2>&1
`

func TestAResumedTaskFindsWhatTheLastOneLeft(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(repository + "; git branch objects; mkdir -p gone/deep tofile hollow; echo g > gone/deep/g; echo f > tofile/f; echo d > todir; echo l > tolink").Want(0)
		before := n.Shell(listStamps).Stdout
		first := n.Boxed(`exec 3>&1 >/dev/null; git switch -qc work; echo a > a; git add a; git commit -qm second; git branch -f objects; echo s >> a; git stash -q
rm -r gone tofile todir own.log hollow; echo f > tofile; mkdir todir empty; echo x > todir/x; ln -sf a tolink; chmod 600 draft; chmod +x sub/lines
echo n > new.log; ln new.log same.log; echo staged > staged; git add staged; git init -q nested; git -C nested commit -q --allow-empty -m inner
mkdir closed; echo c > closed/c; chmod 500 closed; exec >&3
`+listAll, disposable).Want(0)
		second := resumeLast(n, listAll+"echo b >> a; git commit -qam third; git gc -q").Want(0)
		equal(t, "the second task's view", second.Stdout, first.Stdout)
		other := map[string]string{"--disposable=copy": "--disposable=overlay", "--disposable=overlay": "--disposable=copy"}[disposable]
		resumeLast(n, "git log --format=%s; git fsck --no-dangling", other).Want(0, "third\nsecond\nfirst\n")
		left := resumeLast(n, "echo c >> a; "+listTree).Want(0).Stdout
		equal(t, "the checkout", n.Shell(listStamps).Stdout, before)

		n.Postern("prune", "--older-than=0s").Want(0, "removed 0 of 4", "went on with its changes")
		n.Postern("apply", "--ignored").Want(0)
		equal(t, "the applied files", n.Shell(listTree).Stdout, left)
		n.Postern("prune", "--older-than=0s", "--leftovers").Want(0, "removed 4 of 4")
	})
}

func TestResumeKeepsWhatTheUserDidInBetween(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Shell(repository + "; mkdir old; echo o > old/o").Want(0)
		n.Boxed("sed -i s/^3$/three/ sub/lines; rm -r old; touch draft; echo task > own.log; git status -s", disposable).Want(0)
		first := "--resume=" + n.LastRun().ID

		n.Shell("sed -i s/^3$/XX/ sub/lines").Want(0)
		n.Boxed("echo started", first).Want(125, "sub/lines: changed both", "git stash").Without("started")
		n.Postern("diff").Want(0, "+three")

		n.Shell("seq 31 > sub/lines; git commit -qam mine; echo m > old/mine; echo mine > draft; echo mine > own.log").Want(0)
		n.Boxed("cat sub/lines draft own.log; ls old; git diff --cached --quiet && git log -1 --format=%s; echo two > two", first).
			Want(0, "2\nthree\n", "31\nmine\ntask\nmine\nmine\n", "your HEAD has moved")
		n.Postern("apply", "--ignored").Want(1, "own.log: changed in the checkout")
		n.Shell("postern apply; cat sub/lines draft own.log two; ls old").Want(0, "changed 3 files", "three\n", "31\nmine\nmine\ntwo\nmine\n")
	})
}

func TestResumeAfterEachDecision(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	const disposable = "--disposable=overlay"
	n.Shell(repository).Want(0)
	run := n.Host.Start(n.BoxedCommand("echo 1 > a; echo 1 > b; touch .git/index.lock; echo written; sleep 600", disposable))
	run.Await("written")
	first := n.LastRun().ID
	resumeLast(n, "true").Want(125, "still going")
	testnet.Must(t, run.Cmd.Process.Kill())
	run.Wait()

	resumeLast(n, "git add a; echo 2 >> a").Want(0, "2 files changed")
	one := n.LastRun().ID
	n.Postern("run", "--resume", "--", "true").Want(125, "--resume names no run")
	n.Postern("run", "--resume", first, "no-such-command").Want(127)
	n.Postern("apply").Want(2, "2 runs could be meant").Without(first)
	n.Postern("discard", n.LastRun().ID).Want(0).Without("still holds")
	resumeLast(n, "true").Want(125, "discarded")
	n.Postern("discard", one).Want(0, "run "+first+", which this one resumed, still holds")
	n.Shell("cd sub; postern run --resume "+first+" true").Want(125, "another folder")

	n.Shell("postern apply --only a " + first + "; echo mine > a").Want(0)
	n.Boxed("cat a b", "--resume="+first).Want(0, "mine\n1\n", "1 file changed")
	n.Shell("postern apply; echo mine > b").Want(0)
	resumeLast(n, "cat a b; echo c > c").Want(0, "mine\nmine\n", "1 file changed")
	n.Postern("apply").Want(0, "changed 1 file")
	n.Postern("runs").Want(0, "PROJECT", " project ")
}

func TestResumeTakesNoGrantFromTheTask(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Write("~/outside/data/secret", "the secret\n")
		n.Shell(repository + "; mkdir -p out/data; echo e > .env; git worktree add -q ../linked").Want(0)
		n.Boxed(`rm -r out; ln -s ~/outside out; echo 'filesystem: {read: [~/outside]}' > postern.yaml; echo x >> sub/lines`, disposable, "--hide=.env").Want(0)
		first := "--resume=" + n.LastRun().ID
		n.Boxed("cat out/data/secret", first).Want(1, "the earlier run hid").Without("the secret")
		for _, flag := range []string{"--read=out/data", "--write=out/data", "--hide=sub"} {
			n.Boxed("cat out/data/secret", first, flag).Want(125, "grants, hides or guards").Without("the secret")
		}

		n.Workspace = n.Path("~/linked/sub")
		n.Boxed("echo 31 >> lines; git commit -qam second", disposable).Want(0)
		resumeLast(n, "echo 32 >> lines; git commit -qam third").Want(0)
		n.Shell("postern apply --branch taken; git log --format=%s taken").Want(0, "2 new commits", "third\nsecond\nfirst\n").Without("uncommitted")
	})
}

func TestResumeCarriesKeptFoldersAndSharesNoLogin(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	const preset, login = "--preset=claude-code", "~/.claude/.credentials.json"
	n.Boxed(`echo talk > ~/.claude/history; echo '{"claudeAiOauth": {"accessToken": "made-here"}}' > `+login, preset, "--disposable", "--record=rec").Want(0)
	n.Shell("! grep -r made-here rec --exclude=run.json").Want(0)
	n.Boxed("ls ~/.claude", "--resume=./rec").Want(2, "kept ~/.claude, and this one does not get it")
	resumeLast(n, "cat ~/.claude/history "+login, preset).Want(0, "talk", "made-here")
	resumeLast(n, "cat ~/.claude/history "+login, preset, "--no-credentials").Want(1, "talk").Without("made-here")
	n.Boxed("cat ~/.claude/history "+login, preset).Want(1).Without("talk", "made-here")
	n.Shell("postern discard ./rec; postern prune --older-than 0s; ls ~/.local/state/postern/resumable-v1 | wc -l").Want(0, "runs\n0\n")
}

func TestClaudeCodeContinuesItsConversation(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	claude := standin.NewClaude(t, n)
	flags := claude.Flags
	claude.Flags = append(flags, "--disposable")
	claude.Script(standin.Bash("echo one > notes"))
	claude.Turn("the first prompt").Want(0, standin.Reply)
	session := claude.Session

	claude.Flags = append(flags, "--resume="+n.LastRun().ID)
	claude.Script(standin.Bash("echo two >> notes"))
	claude.Turn("go on", "--continue").Want(0, standin.Reply)
	equal(t, "the session", claude.Session, session)
	n.Shell("postern apply; cat notes").Want(0, "one\ntwo\n")
}

func TestResumeInARepositoryThatIsNewerThanTheRun(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		n.Boxed("echo a > a", disposable).Want(0)
		n.Shell("git init -q").Want(0)
		resumeLast(n, "git add a; git commit -qm first").Want(0)
		n.Shell("rm " + n.LastRun().Dir + "/scratch/0/files/a").Want(0)
		resumeLast(n, "true").Want(125, "no longer has a")
	})
}
