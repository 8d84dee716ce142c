package terminal

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A tool shares its caller's terminal with other programs, such as the jobs of a parallel make.
// That terminal therefore keeps its mode until the tool changes the mode of its own. Until then
// it edits and echoes lines and makes signals for the whole job, as it would without a box.

// DetectShared is Detect for a terminal that other programs may be using at the same time.
// It also looks at the extra descriptors, and lists those that are on the terminal in its Request.
// Through one of those, a tool could read the keys of whatever program is in the foreground.
func DetectShared(stderr io.Writer, extra []int) *Terminal {
	var onTerminal []int
	for _, fd := range extra {
		if isCallersTerminal(fd) {
			onTerminal = append(onTerminal, fd)
		}
	}
	return detect(stderr, true, onTerminal)
}

// isCallersTerminal is false for a terminal that the caller has only opened, such as one that it has made for the tool.
func isCallersTerminal(fd int) bool {
	if _, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN); err == nil {
		return false // a master
	}
	if _, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err == nil {
		return true // only the controlling terminal answers
	}
	device, err := unix.IoctlGetUint32(fd, unix.TIOCGDEV)
	return err == nil && controlsASession(device)
}

// controlsASession looks at every process, because an agent starts its commands in sessions of their own.
func controlsASession(device uint32) bool {
	const terminalColumn = 4                       // after the program's name
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	return slices.ContainsFunc(files, func(file string) bool {
		content, _ := os.ReadFile(file) // it fails if the process has ended
		fields := strings.Fields(string(content[bytes.LastIndexByte(content, ')')+1:]))
		return len(fields) > terminalColumn && fields[terminalColumn] == fmt.Sprint(device)
	})
}

// withoutRepeats removes from the box's output what the shared terminal has done or will do itself.
func (t *Terminal) withoutRepeats(output []byte) []byte {
	if before, after, found := bytes.Cut(output, t.echoed); found && len(t.echoed) > 0 {
		output = append(before, after...)
		t.echoed = nil
	}
	const addsReturns = unix.OPOST | unix.ONLCR
	if mode, err := unix.IoctlGetTermios(t.in, unix.TCGETS); err == nil && mode.Oflag&addsReturns == addsReturns {
		return bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n"))
	}
	return output
}

// noteEcho takes keys that are about to go to the box, whose terminal will echo them a second time.
func (t *Terminal) noteEcho(typed []byte) {
	if !t.isShared || t.cooked != nil || t.innerFlags()&unix.ECHO == 0 {
		return
	}
	if mode, err := unix.IoctlGetTermios(t.in, unix.TCGETS); err == nil && mode.Lflag&unix.ECHO != 0 {
		t.echoed = bytes.ReplaceAll(typed, []byte("\n"), []byte("\r\n"))
	}
}

// HasUnreadInput reports whether lines were passed on that the task has not read. It must come before Close.
func (t *Terminal) HasUnreadInput() bool {
	waiting := 0
	t.control(func(master int) {
		peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDONLY|unix.O_NOCTTY|unix.O_CLOEXEC)
		if errno == 0 {
			waiting, _ = unix.IoctlGetInt(int(peer), unix.TIOCINQ) // it fails after a hangup
			unix.Close(int(peer))
		}
	})
	return waiting > 0
}
