package tools

import (
	"testing"

	"github.com/postern/postern/event"
)

// This file tests tools together with the other things that can be done to a run.

func TestAToolIsCalledFromExecAndStoppedWithTheRun(t *testing.T) {
	n := newNet(t, "")
	n.Write("server", `trap "echo cleaned up; exit 0" TERM; echo ready; while :; do sleep 0.02; done`)
	run := n.Host.Start(n.BoxedCommand(`exec inner 'sh server; echo unreachable'`))
	run.Await("ready")
	n.Postern("exec", "--", "outer", "where; curl -s https://model.test").Want(6, "outer")
	n.Shell(`echo piped | postern exec -- sh -c 'pm install; inner cat'`).Want(0, "pm install in outer\npiped\n")
	n.Postern("stop").Want(0)
	if result := run.Wait(); result.Stdout != "ready\ncleaned up\n" {
		t.Errorf("the tool was not asked to end: %v", result)
	}
	n.Events().Want(t, event.Event{Verdict: event.Deny, Host: "model.test", Tool: "outer"})
}

func TestNoToolOutlivesAKilledPostern(t *testing.T) {
	n := newNet(t, "")
	n.Write("install", "echo work >~/result.txt; echo ready; exec sleep 100")
	command := n.BoxedCommand(`exec 9>lock; flock 9; inner '. ./install'`)
	run := n.Host.Start(command)
	run.Await("ready")
	if err := command.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	n.Shell("flock lock true").Want(0)
	n.Boxed("true").Want(0, "~/result.txt")
}

func TestAResumedRunHasItsTools(t *testing.T) {
	n := newNet(t, "")
	n.Write("old", "old\n")
	n.Boxed(`inner 'echo first >made; rm old'; echo mine >private`, "--disposable").Want(0)
	n.Shell(`postern run --resume "$(ls ~/.local/state/postern/runs)" -- inner 'where; cat made private; test ! -e old; echo second >>made'`).
		Want(0, "inner\nfirst\n").Without("mine")
	n.Shell("test ! -e made; postern apply; test ! -e old; cat made").Want(0, "first\nsecond\n")
}

func TestADenialNamesTheToolAndItsCure(t *testing.T) {
	n := newNet(t, "")
	n.Boxed(`inner 'curl -s http://model.test || curl -s $POSTERN_DENIALS; curl -s http://both.test:81 >reply'`).
		Want(0, "in the tool inner", "postern allow --tool inner model.test")
	n.Shell("cat reply").Want(0, "in the tool inner", "postern allow --tool inner both.test:81")
	n.Postern("check", "--tool", "inner", "model.test").Want(1)
	n.Postern("check", "--tool", "inner", "both.test").Want(0)
}

func TestAGuestRefusesTools(t *testing.T) {
	newNet(t, "").Boxed("true", "--tier", "vm").Want(125, "`tools` cannot work with --tier vm")
}

func TestAToolsOwnFoldersCountForTheScratchCap(t *testing.T) {
	n := newNet(t, "")
	n.Write("fill", "head -c 30M /dev/zero >~/big; exec sleep 100")
	n.Boxed(`inner '. ./fill'`, "--scratch", "10M").Want(137, "passed its --scratch cap")
}
