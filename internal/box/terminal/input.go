package terminal

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"
)

func (t *Terminal) relayInput() {
	buffer := make([]byte, 4096)
	for {
		select {
		case <-t.closing:
			return
		default:
		}
		keys := []unix.PollFd{{Fd: int32(t.in)}} // a hangup is reported unasked
		if t.syncMode() {
			keys[0].Events = unix.POLLIN
		}
		ready, _ := unix.Poll(keys, int(pollInterval.Milliseconds()))
		if keys[0].Revents&^unix.POLLIN != 0 {
			t.hangUp()
			return
		}
		if ready <= 0 || !t.syncMode() {
			continue
		}
		typed := t.readKeys(buffer)
		t.mu.Lock()
		t.lastKey = bytes.Clone(typed[max(len(typed)-1, 0):])
		t.noteEcho(typed)
		t.mu.Unlock()
		if _, err := t.master.Write(typed); err != nil {
			return
		}
	}
}

// hangUp closes the box's terminal as the user's was closed, which ends the reads of a task that survives SIGHUP.
func (t *Terminal) hangUp() {
	time.Sleep(pollInterval) // the signal comes first, as it does outside
	t.master.Close()
}

// readKeys reads input that poll has announced. Reading nothing is Ctrl-D on a cooked terminal.
func (t *Terminal) readKeys(buffer []byte) []byte {
	n, err := unix.Read(t.in, buffer)
	if n == 0 && err == nil {
		return []byte{t.request.Mode.Cc[unix.VEOF]}
	}
	return buffer[:max(n, 0)]
}

// syncMode makes the user's terminal raw exactly while the task should have
// every key, and reports whether input is the task's. In a pipeline, or if it is shared, it is
// raw only while the task asks for keys, so that a pager beside it keeps its own.
func (t *Terminal) syncMode() (forward bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	active := !t.suspended && t.inForeground()
	lineMode := t.request.Mode.Lflag & (unix.ICANON | unix.ECHO)
	raw := active && (t.interactive() && !t.isShared || t.innerFlags()&lineMode != lineMode)
	if raw && t.cooked != nil {
		return true
	}
	if !raw && t.cooked != nil {
		_ = unix.IoctlSetTermios(t.in, unix.TCSETSW, t.cooked) // fails only after a hangup
		t.cooked = nil
	}
	mode, err := unix.IoctlGetTermios(t.in, unix.TCGETS)
	if err != nil || !active {
		return false
	}
	if t.isShared && mode.Lflag&unix.ICANON == 0 {
		// The mode is a neighbour's, and only that one may restore it. The keys are its own too, unless it has handed them on.
		return raw && t.request.Streams[unix.Stdin] || t.interactive()
	}
	if t.isShared && mode.Lflag&unix.ECHO == 0 && !t.request.Streams[unix.Stdin] {
		return false // a neighbour is reading a password
	}
	if raw {
		t.cooked = mode
		t.takeTypeAhead()
		return unix.IoctlSetTermios(t.in, unix.TCSETSW, rawMode(*mode)) == nil
	}
	// At a pipeline's end the task may prompt on /dev/tty. A neighbour that wants keys or a password changes the mode.
	const plain = unix.ICANON | unix.ECHO
	mayPrompt := t.request.Streams[unix.Stdin] || t.request.Streams[unix.Stdout] || len(t.request.Extra) > 0
	return t.interactive() || mayPrompt && mode.Lflag&plain == plain
}

// takeTypeAhead passes on the lines typed so far. Read raw, a Ctrl-D among them would be a NUL.
func (t *Terminal) takeTypeAhead() {
	const maxLines = 16
	buffer := make([]byte, 4096)
	for range maxLines {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(t.in), Events: unix.POLLIN}}, 0); ready <= 0 {
			return
		}
		t.control(func(fd int) { _, _ = unix.Write(fd, t.readKeys(buffer)) })
	}
}

// inForeground is true too for a terminal that is not the controlling one.
func (t *Terminal) inForeground() bool {
	group, err := unix.IoctlGetUint32(t.in, unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

// innerFlags returns the local modes of the box's terminal.
func (t *Terminal) innerFlags() uint32 {
	flags := t.innerModes
	t.control(func(fd int) {
		if mode, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
			flags = mode.Lflag
		}
	})
	return flags
}

func rawMode(mode unix.Termios) *unix.Termios {
	mode.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	mode.Oflag &^= unix.OPOST
	mode.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	mode.Cc[unix.VMIN] = 1
	mode.Cc[unix.VTIME] = 0
	return &mode
}
