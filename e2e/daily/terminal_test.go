package daily

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
)

// console is a user at a terminal.
type console struct {
	t        *testing.T
	process  *testnet.Process
	master   *os.File
	terminal *os.File
	screen   testnet.Buffer
	seen     int
}

func openConsole(t *testing.T, n *testnet.Net, name string, args ...string) *console {
	c := &console{t: t}
	var err error
	c.master, c.terminal, err = pty.Open()
	testnet.Must(t, err)
	t.Cleanup(func() { c.terminal.Close(); c.master.Close() })
	testnet.Must(t, pty.Setsize(c.master, &pty.Winsize{Rows: 30, Cols: 200}))
	testnet.Must(t, c.terminal.Chown(testnet.UID, testnet.GID))
	cmd := n.Command(name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = c.terminal, c.terminal, c.terminal, true
	c.process = n.Host.Start(cmd)
	go func() { _, _ = io.Copy(&c.screen, c.master) }()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the screen: %q", c.screen.String())
		}
	})
	return c
}

func openShell(t *testing.T, n *testnet.Net) *console {
	n.Env = append(n.Env, "PS1=host> ")
	c := openConsole(t, n, "bash", "--norc")
	c.expect("host> ")
	return c
}

// enter types keys, and waits for each text in turn.
func (c *console) enter(keys string, texts ...string) {
	c.t.Helper()
	_, err := c.master.WriteString(keys)
	testnet.Must(c.t, err)
	c.expect(texts...)
}

func (c *console) expect(texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		testnet.Eventually(c.t, fmt.Sprintf("%q", text), func() bool { return strings.Contains(c.screen.String()[c.seen:], text) })
		c.seen += strings.Index(c.screen.String()[c.seen:], text) + len(text)
	}
}

func (c *console) mode() unix.Termios {
	mode, err := unix.IoctlGetTermios(int(c.terminal.Fd()), unix.TCGETS)
	testnet.Must(c.t, err)
	return *mode
}

// busy prints "busy" once it is the foreground job, and then waits.
const busy = `sh -c 'echo bu""sy; exec sleep 100'`

func TestShellFeelsNative(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	c := openShell(t, n)
	c.enter("postern run --env 'PS1=box''> ' -- bash --norc\r", "box> ")
	c.enter("tty; stty size\r", "/dev/pts/0", "30 200", "box> ")
	testnet.Must(t, pty.Setsize(c.master, &pty.Winsize{Rows: 40, Cols: 180}))
	c.enter("until stty size | grep 180; do sleep 0.02; done\r", "40 180", "box> ")

	c.enter(busy+"\r", "busy")
	c.enter("\x03", "box> ")
	c.enter("echo status $?\r", "status 130")
	c.enter(busy+"\r", "busy")
	c.enter("\x1a", "Stopped", "box> ")
	c.enter("bg; jobs\r", "Running", "box> ")
	c.enter("kill %1; wait; seq 500 | less\r", "\x1b[?1049h", "39")
	c.enter("G", "500")
	c.enter("q", "\x1b[?1049l", "box> ")
	c.enter("curl -s bad.test; read -r\r", "to allow it: --allow bad.test\r\n")
	c.enter("\r", "box> ")
	c.enter("(until [ -e go ]; do sleep 0.02; done; curl -s later.test) &\r", "box> ")
	n.Write("go", "")
	c.expect("--allow later.test")
	c.enter("exit 5\r", "host> ")
	c.enter("echo status $?\r", "status 5")
	if strings.Contains(c.screen.String(), "no job control") {
		t.Error("the shell has no job control")
	}
}

func TestJobControlOfTheWholeRun(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	c := openShell(t, n)
	c.enter(`postern run -- sh -c 'echo re""ady; read -r line; echo "got $line"; exec sleep 100'`+"\r", "ready")
	c.enter("\x1a", "Stopped", "host> ")
	c.enter("fg\r", "exec sleep")
	c.enter("words\r", "got words")
	c.enter("\x03", "host> ")
	c.enter("echo status $?\r", "status 130")

	c.enter(`for i in 1 2; do postern run -- `+busy+`; echo lo""op; done`+"\r", "busy")
	if c.enter("\x03", "host> "); strings.Contains(c.screen.String(), "loop") {
		t.Error("Ctrl-C did not end the loop")
	}

	// In the background it neither stops nor takes the shell's keys.
	c.enter(`postern run -- sh -c 'echo re""ady; until [ -e go ]; do sleep 0.02; done; echo do""ne' &`+"\r", "ready")
	c.enter("touch go; wait; echo status $?\r", "done", "status 0")

	// In a pipeline the terminal stays cooked, and Ctrl-C still arrives.
	c.enter(`postern run -- sh -c 'echo re""ady; test -t 1 || read -r line; echo "got $line"; exec sleep 100' | cat`+"\r", "ready")
	c.enter("piped\r", "got piped")
	c.enter("\x03", "host> ")
	c.enter(`echo | postern run -- sh -c 'echo re""ady; read -r line </dev/tty; echo "got $line"'`+"\r", "ready")
	c.enter("answer\r", "got answer", "host> ")
	c.enter("seq 500 | postern run -- less\r", "\x1b[?1049h", "29")
	c.enter("q", "host> ")
}

func TestTerminalIsRestored(t *testing.T) {
	t.Parallel()
	const wreck = `stty raw -echo; printf '\033[?1049h\033[?25l'; curl -s bad.test; echo wrecked; `
	for name, end := range map[string]func(*console){
		"the task crashes":      func(c *console) { c.enter("x") },
		"Postern is terminated": func(c *console) { testnet.Must(c.t, c.process.Cmd.Process.Signal(syscall.SIGTERM)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := openConsole(t, testnet.New(t), "postern", "run", "sh", "-c", wreck+"head -c1; kill -KILL $$")
			c.expect("wrecked")
			if c.mode().Lflag&unix.ICANON != 0 || strings.Contains(c.screen.String(), "postern:") {
				t.Error("the terminal should be raw, and the notice held back")
			}
			end(c)
			c.process.Wait()
			c.expect("\x1b[?25h", "\x1b[?1049l", "refused a lookup of bad.test")
			if mode := c.mode(); mode.Lflag&unix.ICANON == 0 || mode.Lflag&unix.ECHO == 0 || mode.Oflag&unix.OPOST == 0 {
				t.Errorf("the terminal was left as %+v", mode)
			}
		})
	}
}

func TestTrustAsksOnATerminal(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("postern.yaml", "network: {allow: [good.test]}")
	for _, step := range []struct {
		answer       string
		trust, check int
	}{{"\r", 1, 2}, {"y\r", 0, 0}} {
		c := openConsole(t, n, "postern", "trust")
		c.expect("good.test", "[y/N]")
		c.enter(step.answer)
		c.process.Wait().Want(step.trust)
		n.Postern("check", "good.test").Want(step.check)
	}
}

func TestPipesAreBinaryClean(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	n.Write("data", string(data))
	c := openShell(t, n)
	c.enter("cat data | postern run -- sh -c 'test -p /dev/stdin && test -p /dev/stdout && test -t 2 && cat' | sha256sum\r", fmt.Sprintf("%x", sha256.Sum256(data)))
	n.Shell("postern run -- yes | head -1; postern run -- sh -c 'echo out; echo err >&2' 2>/dev/null").Want(0, "y\nout\n").Without("err")
}
