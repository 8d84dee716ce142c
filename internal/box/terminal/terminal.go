// Package terminal joins the user's terminal to the box's own. The task never
// holds the real one, so it cannot type into the user's shell.
package terminal

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
)

// pollInterval is how soon a move to the foreground or a change of mode in the box is seen.
const pollInterval = 50 * time.Millisecond

// Terminal is the user's terminal during a run.
type Terminal struct {
	request boxinit.Terminal
	in      int      // for keys and modes
	out     *os.File // for what the task prints
	stderr  io.Writer
	// isShared is set by DetectShared.
	isShared bool

	master     *os.File
	resize     func(unix.Winsize)
	outputDone chan struct{} // closed when relayOutput has returned
	closing    chan struct{}

	mu        sync.Mutex
	cooked    *unix.Termios // the mode to restore; nil unless the terminal is raw
	suspended bool
	// lastKey is the last one that went to the task.
	lastKey []byte
	// echoed is the last line that a shared terminal has echoed, until the box's has echoed it too.
	echoed []byte
	// innerModes are the local modes of the box's terminal, where the master cannot be asked.
	innerModes uint32
	screen     screen
	lastOutput time.Time
}

// Detect returns nil if no standard stream is a terminal. Print writes to stderr.
func Detect(stderr io.Writer) *Terminal { return detect(stderr, false, nil) }

func detect(stderr io.Writer, isShared bool, extra []int) *Terminal {
	t := &Terminal{in: -1, stderr: stderr, isShared: isShared, closing: make(chan struct{})}
	for fd, file := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		mode, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil {
			continue
		}
		t.request.Streams[fd] = true
		if t.in < 0 {
			t.in = fd
			t.request.Mode = *mode
		}
		if t.out == nil || t.out == os.Stdin {
			t.out = file
		}
	}
	t.request.Extra = extra
	if t.in < 0 && len(extra) > 0 {
		if mode, err := unix.IoctlGetTermios(extra[0], unix.TCGETS); err == nil {
			t.in = extra[0]
			t.out = os.NewFile(uintptr(t.in), "terminal")
			t.request.Mode = *mode
		}
	}
	if t.in < 0 {
		return nil
	}
	// In the background or beside a pager, the mode just read is another program's.
	mode := &t.request.Mode
	if mode.Lflag&unix.ICANON == 0 {
		mode.Lflag |= unix.ICANON | unix.ECHO | unix.ISIG
		mode.Iflag |= unix.ICRNL
		if isShared {
			mode.Oflag |= unix.OPOST
		}
	}
	if t.request.Streams[unix.Stdin] && !t.interactive() && !isShared {
		mode.Lflag &^= unix.ECHO // the user's terminal stays cooked, and echoes
	}
	if size, err := unix.IoctlGetWinsize(t.in, unix.TIOCGWINSZ); err == nil {
		t.request.Size = *size
	}
	return t
}

// interactive is false in a pipeline, where other programs share the terminal.
func (t *Terminal) interactive() bool {
	return t.request.Streams[unix.Stdin] && t.request.Streams[unix.Stdout]
}

// Request describes the terminal that the box should make.
func (t *Terminal) Request() *boxinit.Terminal { return &t.request }

// Attach starts relaying to and from the box's terminal, whose master it takes over. For a terminal
// under another kernel, master is a stream that takes deadlines, and SetInnerModes must be called.
func (t *Terminal) Attach(master *os.File, resize func(unix.Winsize)) {
	signal.Ignore(unix.SIGTTIN, unix.SIGTTOU)
	t.master = master
	t.resize = resize
	t.innerModes = t.request.Mode.Lflag
	t.outputDone = make(chan struct{})
	t.syncMode()
	go t.relayOutput()
	go t.relayInput()
}

func (t *Terminal) relayOutput() {
	defer close(t.outputDone)
	buffer := make([]byte, 32<<10)
	for {
		n, err := t.master.Read(buffer)
		if t.isShared {
			t.syncMode() // before a prompt for a password shows
		}
		t.show(buffer[:n])
		if err != nil {
			return
		}
	}
}

// drainOutput shows what has been written so far. A background process may keep
// the box's terminal open and go on writing, so this waits for nothing and is bounded.
func (t *Terminal) drainOutput() {
	const maxReads = 256
	buffer := make([]byte, 32<<10)
	t.control(func(fd int) {
		for range maxReads {
			n, _ := unix.Read(fd, buffer)
			if n <= 0 {
				return
			}
			t.show(buffer[:n])
		}
	})
}

func (t *Terminal) show(output []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.screen.watch(output)
	t.lastOutput = time.Now()
	if t.isShared {
		output = t.withoutRepeats(output)
	}
	_, _ = t.out.Write(output) // after a hangup the task still must not block
}

// Resize copies the window size, and the kernel tells the task.
func (t *Terminal) Resize() {
	if size, err := unix.IoctlGetWinsize(t.in, unix.TIOCGWINSZ); err == nil {
		t.resize(*size)
	}
}

// SetInnerModes takes the local modes of a terminal under another kernel.
func (t *Terminal) SetInnerModes(modes uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.innerModes = modes
}

func (t *Terminal) control(call func(fd int)) {
	if raw, err := t.master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { call(int(fd)) })
	}
}

// Print writes a message of Postern's to stderr, unless that would tear a
// program that is drawing on the screen. It reports whether it did.
func (t *Terminal) Print(message string) bool {
	if !t.request.Streams[unix.Stderr] {
		_, _ = io.WriteString(t.stderr, message) // without the lock, since a pipe may be full
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isDrawing() {
		return false
	}
	if t.cooked != nil {
		message = strings.ReplaceAll(message, "\n", "\r\n")
	}
	_, _ = io.WriteString(t.stderr, message)
	return true
}

// isDrawing reports whether a full-screen program has the terminal. A shell's
// prompt reads key by key too, but leaves signals on and the cursor shown.
func (t *Terminal) isDrawing() bool {
	takesEveryKey := t.innerFlags()&(unix.ICANON|unix.ISIG) == 0
	return takesEveryKey || t.screen.isAlternate() || t.screen.changed[cursorMode]
}

// TakeLastKey reports whether the user's last key, which only the task got,
// was a control key such as unix.VINTR. It reports each key once.
func (t *Terminal) TakeLastKey(control int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := t.lastKey
	t.lastKey = nil
	return bytes.Equal(key, []byte{t.request.Mode.Cc[control]})
}

// Suspend gives the terminal back while stop runs.
func (t *Terminal) Suspend(stop func()) {
	// Let the task's last output, such as leaving the alternate screen, come first.
	time.Sleep(pollInterval)
	t.setSuspended(true)
	stop()
	t.setSuspended(false)
	t.Resize()
}

func (t *Terminal) setSuspended(suspended bool) {
	t.mu.Lock()
	t.suspended = suspended
	t.mu.Unlock()
	t.syncMode()
}

// Close prints the task's last output and restores the terminal. The task must have ended.
func (t *Terminal) Close() {
	if t.master == nil {
		return
	}
	close(t.closing)
	_ = t.master.SetReadDeadline(time.Now()) // fails only after a hangup has closed it
	<-t.outputDone
	t.drainOutput()
	t.setSuspended(true)
	_, _ = io.WriteString(t.out, t.screen.undo())
	t.master.Close()
}
