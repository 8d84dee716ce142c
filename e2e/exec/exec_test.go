package exec

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/cases"
	"github.com/postern/postern/e2e/testnet"
)

func TestTable(t *testing.T) {
	t.Parallel()
	for _, c := range slices.Concat(cases.Passes, cases.Refusals) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			world := cases.NewWorld(n)
			n.Policy(cases.Policy)
			startRun(n, "", "--quiet")
			result := execScript(n, c.Script)
			n.Postern("stop").Want(0)
			world.Check(t, c, result.Stdout+result.Stderr, n.Events())
		})
	}
}

func TestProcessIsLikeTheTask(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write(".env", "secret")
	n.Write("describe", `env | sort; pwd; id; umask; cat .env; ls /proc/self/fd; readlink /proc/self/ns/*
		grep -E '^(Cap|NoNew|Seccomp|SigIgn|SigBlk)' /proc/self/status; cat /proc/self/limits /proc/self/oom_score_adj /proc/self/cgroup`)
	startRun(n, "sh describe >task.txt 2>&1", "--hide", ".env", "--env", "MODE=test")
	n.Env = append(n.Env, "ONLY_THE_CALLERS=1")
	execScript(n, "sh describe 2>&1 | diff task.txt - && grep MODE task.txt").Want(0, "MODE=test")
}

func TestStreamsStatusAndRecord(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Mkdir("sub")
	run := startRun(n, "echo note >/tmp/note")
	execScript(n, "cat /tmp/note; echo err >&2; exit 7").Want(7, "note", "err")
	execScript(n, "kill -USR1 $$").Want(138)
	n.Shell("head -c 1M /dev/urandom >data; cat data | postern exec cat | cmp data; postern exec yes | head -1").Want(0, "y\n")
	n.Shell("echo 'echo from a $((1+1))nd shell' | postern exec").Want(0, "from a 2nd shell")
	n.Shell("cd sub; postern exec pwd; cd /; postern exec pwd").Want(0, n.Path("sub")+"\n"+n.Workspace+"\n")
	n.Postern("exec", "absent").Want(127, "absent: command not found in the box", "--read")
	n.Postern("exec", "/etc/passwd").Want(126, "cannot run it")
	n.Shell("postern exec true <.").Want(125, "is a folder")
	n.Postern("exec", "--run", "").Want(125, "--run")

	n.Postern("stop").Want(0, "has ended (exit 143)")
	run.Wait().Want(143, "stopped with `postern stop`", "record digest")
	n.Postern("status").Want(0, "exit 7' (exit status 7)", "absent (exit status 127)", "with postern stop")
	n.Postern("verify").Want(0, "intact")
	n.Postern("exec", "true").Want(125, "no run is live")
	n.Postern("exec", "--run", n.LastRun().ID, "true").Want(125, "is finished")
	n.Postern("stop").Want(2, "no run is live")
}

func TestEitherSideEnds(t *testing.T) {
	t.Parallel()
	const wait = "echo waiting; while :; do sleep 0.02; done"
	for name, test := range map[string]func(t *testing.T, n *testnet.Net, run, exec *testnet.Process){
		"the caller is terminated": func(t *testing.T, n *testnet.Net, _, exec *testnet.Process) {
			testnet.Must(t, exec.Cmd.Process.Signal(syscall.SIGTERM))
			exec.Wait().Want(143)
			execScript(n, "true").Want(0)
		},
		"the caller is killed": func(t *testing.T, n *testnet.Net, _, exec *testnet.Process) {
			testnet.Must(t, exec.Cmd.Process.Kill())
			testnet.Eventually(t, "a recorded hangup", func() bool { return strings.Contains(n.Postern("status").Stdout, "(exit status 129)") })
			execScript(n, "true").Want(0)
		},
		"the task ends": func(t *testing.T, n *testnet.Net, run, exec *testnet.Process) {
			testnet.Must(t, run.Cmd.Process.Signal(syscall.SIGTERM))
			exec.Wait().Want(137, "the process was killed")
			run.Wait().Want(143)
			n.Postern("status").Want(0, "(exit status 137)")
		},
		"the run is killed": func(t *testing.T, _ *testnet.Net, run, exec *testnet.Process) {
			testnet.Must(t, run.Cmd.Process.Kill())
			exec.Wait().Want(125, "has gone")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			run := startRun(n, "")
			exec := startExec(n, wait)
			exec.Await("waiting")
			test(t, n, run, exec)
		})
	}
}

// busy prints "busy" once it is the foreground job, and then waits.
const busy = `sh -c 'echo bu""sy; exec sleep 100'`

func TestShellHasItsOwnTerminal(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	task := openConsole(t, n)
	task.enter("postern run --env 'PS1=box''> ' --env SHELL=/bin/dash -- bash --norc\r", "box> ")
	c := openConsole(t, n)
	c.enter("postern exec\r", "box> ")
	c.enter("echo $0 $TERM; tty; stty size\r", "/bin/dash vt100", "/dev/pts/1", "30 200", "box> ")
	c.resize(40, 180)
	c.enter("until stty size | grep 180; do sleep 0.02; done\r", "40 180", "box> ")
	c.enter(busy+"\r", "busy")
	c.enter("\x03", "box> ")
	c.enter(busy+"\r", "busy")
	c.enter("\x1a", "Stopped", "box> ")
	// A job that keeps the terminal open does not hold the caller up.
	c.enter("kill -9 %1; nohup sleep 100 3>/dev/tty &\r", "box> ")
	c.enter("seq 20000; exit 5\r", "\n20000\r", "host> ")
	c.enter("echo status $?\r", "status 5")
	c.enter("postern exec sh -c 'test -t 2 && : </dev/tty && echo ha\"\"s one' </dev/null | cat\r", "has one", "host> ")
	// What a command leaves in the background gets no hangup.
	c.enter("postern exec sh -c '(until test -e go; do sleep 0.02; done; touch alive) &'\r", "host> ")
	execScript(n, "touch go; until test -e alive; do sleep 0.02; done").Want(0)
	execScript(n, ": </dev/tty").Want(2, "No such device")
	task.enter("stty size\r", "30 200", "box> ")
}

func TestJobControlOfACommand(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	startRun(n, "")
	n.Write("ask", `echo ready; read -r line; echo "got $line"; exec sleep 100`)
	c := openConsole(t, n)
	for _, command := range []string{"postern exec sh ask", "sh -c 'postern exec sh ask; true'"} {
		c.enter(command+"\r", "ready")
		c.enter("\x1a", "Stopped", "host> ")
		c.enter("fg\r", "sh ask")
		c.enter("words\r", "got words")
		c.enter("\x03", "host> ")
		c.enter("echo status $?\r", "status 130")
	}
}
