package tools

import (
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// terminalPrograms are shell scripts by name. The shell of the test is dash, which repairs no terminal's mode.
var terminalPrograms = map[string]string{
	"prompt": `printf 'name? '; read name; stty -echo; printf 'password? '; read password </dev/tty; stty echo
		echo; echo "$name has ${#password} in $(stty size)"; cat | tr a-z A-Z`,
	"key": `mode=$(stty -g); stty raw -echo; printf 'key?\r\n'; key=$(dd bs=1 count=1 2>/dev/null | od -An -tx1); stty $mode; echo "got$key"`,
	// Two tools overlap, and a program beside them prints two lines.
	"jobs": `inner 'touch a; until test -e c; do sleep 0.02; done' </dev/tty & first=$!
		until test -e a; do sleep 0.02; done
		inner 'touch b; until test -e d; do sleep 0.02; done; printf "three\nfour\n"' </dev/tty &
		until test -e b; do sleep 0.02; done
		printf 'one\ntwo\n'; touch c; wait $first; touch d; wait`,
	"both": `trap 'echo; echo caller interrupted' INT; inner 'trap "exit 3" INT; echo waiting; while :; do sleep 0.02; done'; echo status $?`,
}

// typeAtATerminal returns what the screen shows of one session at an interactive shell.
func typeAtATerminal(n *testnet.Net, shell string) string {
	w := n.Tmux("rm -f a b c d; "+shell, 90, 70)
	enter := func(line string, awaited ...string) {
		w.Press(line, "Enter")
		w.Await(awaited...)
	}
	w.Await("$")
	enter("PS1='> '; clear; mode=$(stty -g); echo beg''un", "begun\n>")
	enter("inner '. ./prompt'", "name?")
	enter("Ada", "password?")
	enter("hush", "Ada has 4 in 70 90")
	enter("last line", "last line\n")
	w.Press("C-d")
	w.Await("LAST LINE\n>")

	enter(`inner 'echo cou""nt? >&3; read word <&3; echo "[$word]" >&3' 3<&0 </dev/null >/dev/null 2>&1`, "count?")
	enter("three", "[three]\n>")

	enter("inner '. ./key'", "key?")
	w.Press("C-c")
	w.Await("got 03\n>")

	enter("sh jobs", "one\ntwo\nthree\nfour\n>")

	enter("sh both", "waiting")
	w.Press("C-c")
	w.Await("caller interrupted\nstatus 3\n>")

	enter("inner 'echo paus''ing; read word; echo read $word; exec sleep 100'", "pausing")
	w.Press("C-z")
	w.Await("Stopped")
	enter("fg", "> fg\ninner")
	enter("on", "read on")
	w.Press("C-c")
	w.Await("^C\n>")
	enter(`echo status $?; test $mode = $(stty -g) && echo same mo''de`, "status 130\nsame mode\n>")
	screen := w.Screen()
	// A stand-in stops with another signal, which the shell names.
	return strings.Join(strings.FieldsFunc(strings.ReplaceAll(screen, " (signal)", "         "), func(r rune) bool { return r == '\n' }), "\n")
}

func TestAToolHasATerminalAsOutside(t *testing.T) {
	n := newNet(t, "")
	for name, script := range terminalPrograms {
		n.Write(name, script+"\n")
	}
	inside := typeAtATerminal(n, "postern run --quiet -- dash -i")
	if outside := typeAtATerminal(n, "dash -i"); inside != outside {
		t.Errorf("with tools, the screen shows\n%s\noutside, it shows\n%s", inside, outside)
	}
}

func TestLinesThatAToolHasNotReadAreNotLostInSilence(t *testing.T) {
	n := newNet(t, "")
	w := n.Tmux(`postern run -- inner 'echo busy; bash -c "until read -t 0; do sleep 0.02; done"'`, 100, 20)
	w.Await("busy")
	w.Press("npm test", "Enter")
	w.Await("what you typed went to the tool inner")
}

func TestAToolDoesNotGetTheKeysOfAnAgent(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"raw", "raw setsid", "icanon"} { // the last is a prompt for a password
		t.Run(way, func(t *testing.T) { pressAKeyForTheAgent(t, way) })
	}
}

func pressAKeyForTheAgent(t *testing.T, way string) {
	n := newNet(t, "")
	n.Write("reader", `stty raw -echo <&3; echo reading >&3; bash -c 'read -n1 -t1 key; echo "tool got [$key]"' <&3 >got`)
	n.Write("agent", `stty $1 -echo; $2 inner '. ./reader' 3<&0 </dev/null >/dev/null 2>&1
		cat got; echo "agent got [$(dd bs=1 count=1 2>/dev/null)]"; sleep 100`)
	w := n.Tmux("postern run -- sh agent "+way, 100, 20)
	w.Await("reading")
	w.Press("y", "Enter")
	w.Await("tool got [")
	if screen := w.Screen(); !strings.Contains(screen, "tool got []") {
		t.Fatalf("the tool has read the key:\n%s", screen)
	}
	w.Await("agent got [y]")
}
