package exec

import (
	"regexp"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestScratchCap(t *testing.T) {
	t.Parallel()
	const fill = "head -c 6M /dev/zero"
	for name, script := range map[string]string{
		"the folders together": "for dir in ~ /tmp /var/tmp; do head -c 1500K /dev/zero >$dir/big; done",
		"a closed folder":      "mkdir /tmp/closed; exec 3>/tmp/closed/big; chmod 0 /tmp/closed; " + fill + " >&3",
		"a file with no name":  "exec 3>/tmp/big; rm /tmp/big; " + fill + " >&3",
		"the workspace":        fill + " >big",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			n.Boxed(script+"; sleep 1000", "--disposable", "--scratch", "4M", "--quiet").Want(137, "passed its --scratch cap of 4MiB")
			n.Postern("status").Want(0, "scratch cap", "capped")
			n.Postern("verify").Want(0, "intact")
		})
	}
}

func TestScratchCapCountsOnlyWhatTheTaskAdds(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Shell("head -c 6M /dev/zero >old").Want(0)
	const script = "head -c 3M /dev/zero >/tmp/a; ln /tmp/a /tmp/b; truncate -s 1G /tmp/sparse; head -c 6M /dev/zero >/dev/shm/c"
	run := startRun(n, script, "--disposable=copy", "--scratch", "4M")
	execScript(n, "sleep 0.5").Want(0)
	execScript(n, "head -c 2M /dev/zero >~/more; sleep 1000").Want(137)
	// Postern may measure while the last file is still growing.
	ended := run.Wait().Want(137)
	if !regexp.MustCompile(`cap of 4MiB with (4[.M]|5\.0)`).MatchString(ended.Stderr) {
		t.Errorf("want a use of 4 to 5 MiB, but %v", ended)
	}
}

func TestSuspendedRunWithAScratchCapWritesNothing(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("task", `setsid sh -c 'echo ready; exec sleep 1007' & read -r line; echo "got $line"`)
	c := openConsole(t, n)
	c.enter("postern run --scratch 1G sh task\r", "ready")
	c.enter("\x1a", "Stopped", "host> ")
	n.Shell("until ps -eo stat,args | grep -q '^T.*sleep 100[7]'; do sleep 0.02; done").Want(0)
	c.enter("fg\r", "sh task")
	c.enter("words\r", "got words", "host> ")
}
