package vm

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/postern/postern/e2e/testnet"
)

func TestATerminal(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	master, terminal, err := pty.Open()
	testnet.Must(t, err)
	defer master.Close()
	defer terminal.Close()
	testnet.Must(t, pty.Setsize(master, &pty.Winsize{Rows: 30, Cols: 200}))
	cmd := n.BoxedCommand("exec bash --norc", inVM(t, "--env", "PROMPT_COMMAND=echo ready")...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr.Setctty = true
	run := n.Host.Start(cmd)
	var screen testnet.Buffer
	go func() { _, _ = io.Copy(&screen, master) }()
	t.Cleanup(func() { t.Logf("the screen: %q", screen.String()) })
	seen := 0
	enter := func(keys string, texts ...string) {
		t.Helper()
		_, err := master.WriteString(keys)
		testnet.Must(t, err)
		for _, text := range texts {
			testnet.Eventually(t, text, func() bool { return strings.Contains(screen.String()[seen:], text) })
			seen += strings.Index(screen.String()[seen:], text) + len(text)
		}
	}

	const busy = `sh -c 'echo bu""sy; exec sleep 999'` + "\r"
	enter("", "ready")
	enter("stty size\r", "30 200", "ready")
	testnet.Must(t, pty.Setsize(master, &pty.Winsize{Rows: 40, Cols: 180}))
	enter("until stty size | grep 180; do :; done\r", "40 180", "ready")
	enter(busy, "busy")
	enter("\x03", "ready")
	enter("echo status $?\r", "status 130", "ready")
	enter(busy, "busy")
	enter("\x1a", "Stopped", "ready")
	enter("disown; exit 5\r")
	run.Wait().Want(5)
}
