package vm

import "golang.org/x/sys/unix"

// Signal only asks the guest, which may not obey. These act on QEMU and the file server, from the host.

// Freeze stops the guest, and all writing on its behalf, until Thaw.
func (m *Machine) Freeze() {
	m.box.Signal(unix.SIGSTOP)
	m.qemuBox.Signal(unix.SIGSTOP)
}

// Thaw lets a frozen guest go on.
func (m *Machine) Thaw() {
	m.box.Signal(unix.SIGCONT)
	m.qemuBox.Signal(unix.SIGCONT)
}

// Kill returns when the guest is gone. Each of its processes ends as by SIGKILL.
func (m *Machine) Kill() {
	m.client.Abandon()
	m.end(errEnded)
}
