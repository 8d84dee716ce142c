package box

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
)

// HelperRole is the part that the binary plays in HelperMain.
const HelperRole reexec.Role = "postern-helper"

// The sockets that the helper inherits.
const (
	initFD = 3 + iota
	controlFD
	networkFD
	lendingFD
)

// helperProcess is the supervisor's hold on the helper. The helper does nothing
// outside its own namespaces, and ends when these sockets are closed.
type helperProcess struct {
	init, control, network, lending *os.File
	// output is what the helper, bwrap and init print.
	output *os.File
	cmd    *exec.Cmd
}

// startHelper returns a running helper, which must be closed.
func startHelper() (*helperProcess, error) {
	cmd := reexec.Command(context.Background(), HelperRole.Arg())
	reexec.InNewUserNamespace(cmd, reexec.OwnIDs(), reexec.IDs{})
	cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID
	cmd.SysProcAttr.Setsid = true // signals from the terminal are the supervisor's to pass on
	h := &helperProcess{cmd: cmd}
	if err := h.start(); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

func (h *helperProcess) start() error {
	output, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stderr.Close()
	h.output = output
	h.cmd.Stderr = stderr

	defer func() { wire.CloseAll(h.cmd.ExtraFiles) }()
	for _, socket := range []**os.File{&h.init, &h.control, &h.network, &h.lending} {
		ours, theirs, err := localsocket.Pair()
		if err != nil {
			return err
		}
		*socket = ours
		h.cmd.ExtraFiles = append(h.cmd.ExtraFiles, theirs)
	}
	return h.cmd.Start()
}

// kill ends the helper, and with it every process of its PID namespace.
func (h *helperProcess) kill() {
	if h.cmd.Process != nil {
		_ = h.cmd.Process.Kill() // it may have ended already
	}
}

// close returns when none of those processes is left. It may be called twice.
func (h *helperProcess) close() {
	h.kill()
	_ = h.cmd.Wait() // how it ended has been told over the sockets
	wire.CloseAll([]*os.File{h.init, h.control, h.network, h.lending, h.output})
}
