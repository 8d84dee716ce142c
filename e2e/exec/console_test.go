package exec

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/postern/postern/e2e/testnet"
)

// console is a user at a shell of the host's.
type console struct {
	t      *testing.T
	master *os.File
	screen testnet.Buffer
	seen   int
}

func openConsole(t *testing.T, n *testnet.Net) *console {
	master, terminal, err := pty.Open()
	testnet.Must(t, err)
	c := &console{t: t, master: master}
	t.Cleanup(func() {
		terminal.Close()
		master.Close()
		if t.Failed() {
			t.Logf("the screen: %q", c.screen.String())
		}
	})
	c.resize(30, 200)
	testnet.Must(t, terminal.Chown(testnet.UID, testnet.GID))
	cmd := n.Command("bash", "--norc")
	cmd.Env = append(cmd.Env, "PS1=host> ", "TERM=vt100")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr.Setctty = true
	n.Host.Start(cmd)
	go func() { _, _ = io.Copy(&c.screen, master) }()
	c.enter("", "host> ")
	return c
}

func (c *console) resize(rows, columns uint16) {
	testnet.Must(c.t, pty.Setsize(c.master, &pty.Winsize{Rows: rows, Cols: columns}))
}

// enter types keys, and waits for each text in turn.
func (c *console) enter(keys string, texts ...string) {
	c.t.Helper()
	_, err := c.master.WriteString(keys)
	testnet.Must(c.t, err)
	for _, text := range texts {
		testnet.Eventually(c.t, fmt.Sprintf("%q", text), func() bool { return strings.Contains(c.screen.String()[c.seen:], text) })
		c.seen += strings.Index(c.screen.String()[c.seen:], text) + len(text)
	}
}
