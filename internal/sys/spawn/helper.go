package spawn

import (
	"os"
	"syscall"
)

// HelperName is the program name under which Postern's binary acts as a box's helper.
const HelperName = "postern-helper"

// The helper's inherited sockets.
const (
	InitFD = 3 + iota
	ControlFD
	NetworkFD
)

// Helper is a box's helper process. It does nothing outside its own namespaces
// until it is asked to, and ends when these sockets are closed.
type Helper struct {
	Init, Control, Network *os.File
	// Output is what the helper, bwrap and init print.
	Output *os.File

	process *os.Process
}

type started struct {
	helper *Helper
	err    error
}

// ahead holds the result of StartAhead until it is taken. It is the main goroutine's.
var ahead chan started

// StartAhead starts, in the background, the helper that the next TakeHelper
// returns. If none is taken, DropAhead must be called.
func StartAhead() {
	result := make(chan started, 1)
	ahead = result
	go func() {
		helper, err := startHelper()
		result <- started{helper, err}
	}()
}

// DropAhead ends the helper of StartAhead, if that is still there.
func DropAhead() {
	if ahead == nil {
		return
	}
	if helper, err := TakeHelper(); err == nil {
		helper.Close()
	}
}

// TakeHelper returns a running helper, which must be closed.
func TakeHelper() (*Helper, error) {
	if ahead == nil {
		return startHelper()
	}
	result := <-ahead
	ahead = nil
	return result.helper, result.err
}

func startHelper() (_ *Helper, err error) {
	h := new(Helper)
	var inherited [4]*os.File // the output, then the sockets
	defer func() {
		for _, file := range inherited {
			file.Close()
		}
		if err != nil {
			h.Close()
		}
	}()
	if h.Output, inherited[0], err = os.Pipe(); err != nil {
		return nil, err
	}
	for i, socket := range []**os.File{&h.Init, &h.Control, &h.Network} {
		if *socket, inherited[1+i], err = SocketPair(); err != nil {
			return nil, err
		}
	}
	const namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID
	if h.process, err = Self(HelperName, namespaces, 0, os.Geteuid(), os.Getegid(), inherited[0], inherited[1:]...); err != nil {
		return nil, err
	}
	return h, nil
}

// Kill ends the helper, and with it every process of its PID namespace.
func (h *Helper) Kill() {
	if h.process != nil {
		_ = h.process.Kill() // it may have ended already
	}
}

// Close returns when none of those processes is left. It may be called twice.
func (h *Helper) Close() {
	if h.Kill(); h.process != nil {
		_, _ = h.process.Wait()
		h.process = nil
	}
	for _, file := range []*os.File{h.Init, h.Control, h.Network, h.Output} {
		file.Close()
	}
}
