package vm

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/record"
)

// blameDelay is how long a broken conversation waits for the failure that broke it.
const blameDelay = time.Second

// errEnded is the failure of a Machine that Postern itself has ended.
var errEnded = errors.New("the guest has ended")

// Machine is a running guest. It is a boxinit.Starter.
type Machine struct {
	host       *Host
	size       size
	box        *box.Box
	fileServer *service
	qemuBox    *box.Box
	qemuLayers []record.Layer
	qemu       *service
	console    *transcript
	client     *guest.Client

	endOnce sync.Once
	// ended is closed after failure is set, and before anything is killed.
	ended   chan struct{}
	failure error
}

// end kills the guest and its file server, and returns when both are gone. The first cause counts.
func (m *Machine) end(cause error) {
	m.endOnce.Do(func() {
		m.failure = cause
		close(m.ended)
		m.qemu.kill()
		m.fileServer.kill()
	})
}

// Close returns when no process of the guest's is left.
func (m *Machine) Close() {
	m.end(errEnded)
	if m.client != nil {
		m.client.Close()
	}
	if m.qemuBox != nil {
		m.qemuBox.Close()
	}
}

// watchServices is needed because a guest hangs without its file server, and QEMU may hang after a panic.
func (m *Machine) watchServices() {
	select {
	case <-m.fileServer.ended:
	case <-m.qemu.ended:
		m.console.summary() // which waits for a panic's last words
	case <-m.console.panicked:
	case <-m.ended:
		return
	}
	m.end(m.diagnose())
}

// diagnose tries the likeliest first cause first, since each failure brings on the others.
func (m *Machine) diagnose() error {
	switch {
	case isClosed(m.console.panicked):
		return m.withConsole(errors.New("the guest's kernel panicked"))
	case isClosed(m.fileServer.ended):
		return errors.New("the guest's file server " + m.fileServer.lastWords())
	case m.qemu.ending == exitedCleanly:
		return m.withConsole(errors.New("the guest shut down or restarted"))
	}
	return errors.New("QEMU " + m.qemu.lastWords())
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func (m *Machine) withConsole(err error) error {
	if said := m.console.summary(); said != "" {
		return fmt.Errorf("%w; its console says: %s", err, said)
	}
	return err
}

// watchGuest ends a guest that has stopped answering, or has broken the protocol.
func (m *Machine) watchGuest() { _ = m.blame(m.client.Wait()) }

// blame ends the Machine after a failed conversation with the guest, and returns the cause.
func (m *Machine) blame(err error) error {
	select {
	case <-m.ended:
	case <-time.After(blameDelay):
		m.end(m.withConsole(err))
	}
	return m.failure
}

// MainProcess returns the task, with whose end the guest ends.
func (m *Machine) MainProcess() (boxinit.Process, error) {
	process, err := m.client.MainProcess()
	if err != nil {
		return nil, m.blame(err)
	}
	return &task{Process: process, machine: m}, nil
}

// NewProcess returns one more process in the guest.
func (m *Machine) NewProcess() (boxinit.Process, error) { return m.client.NewProcess() }

// Signal sends a signal to every process of the guest.
func (m *Machine) Signal(sig syscall.Signal) { m.client.Signal(sig) }

// Dial connects to a server on the guest's localhost.
func (m *Machine) Dial(addr netip.AddrPort, timeout time.Duration) (*net.TCPConn, error) {
	return m.client.Dial(addr, timeout)
}

// Find returns the process that the guest names for a flow.
func (m *Machine) Find(flow event.Flow) event.Process { return m.client.Find(flow) }

// LeastPatience is how long a program in the guest may take from connecting to its first message.
// Under emulation, a TLS client needs longer than the proxy would wait, and would be refused without the reason.
func (m *Machine) LeastPatience() time.Duration {
	if m.host.options.Emulate {
		return 8 * time.Second
	}
	return 0
}

// awaitLastPackets returns when what the task sent has met the rules. The guest's
// answer to a connection leaves by the same queue, and so arrives after all that.
func (m *Machine) awaitLastPackets() {
	const unusedPort, patience = 1, 5 * time.Second
	if isClosed(m.ended) || m.client.IsGivenUp() {
		return
	}
	if conn, err := m.box.Network.Dial(netip.AddrPortFrom(netns.GuestAddrs()[0], unusedPort), patience); err == nil {
		conn.Close()
	}
}

// task is the guest's main process. Its errors name the Machine's failure.
type task struct {
	boxinit.Process
	machine *Machine
}

func (t *task) Start(what boxinit.Task, descriptors []int) (*os.File, error) {
	master, err := t.Process.Start(what, descriptors)
	if _, isRefused := errors.AsType[*boxinit.NotStartedError](err); err != nil && !isRefused {
		return nil, t.machine.blame(err)
	}
	return master, err
}

// Signal does not leave SIGKILL to the guest. It comes when the record or the gateway has failed, so the guest must send no more.
func (t *task) Signal(sig syscall.Signal) {
	if sig == syscall.SIGKILL {
		t.machine.Kill()
		return
	}
	t.Process.Signal(sig)
}

func (t *task) Next() (boxinit.Report, error) {
	report, err := t.Process.Next()
	if err != nil {
		return report, t.machine.blame(err)
	}
	if report.Kind == boxinit.Exited {
		t.machine.awaitLastPackets()
		t.machine.end(errEnded) // The record is finished next, so the guest must send no more.
	}
	return report, nil
}
