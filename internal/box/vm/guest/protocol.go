// Package guest is the host's side of the conversation with a guest's init, which is in guestinit.
//
// The guest writes Greeting to its port, and from then on the port carries mux streams. The host
// makes a call by opening a group of them, and sends a Call on the first. Replies come back there.
// A task may have taken the guest over, so everything that comes from it is bounded and checked.
package guest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"syscall"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/vm/kernel"
	"github.com/postern/postern/internal/box/vm/mux"
	"github.com/postern/postern/internal/sys/wire"
)

const (
	// InitRole is the part that the binary plays as the guest's init.
	InitRole = "guest-init"
	// Cmdline is the kernel's command line.
	Cmdline = "panic=-1 reboot=t cryptomgr.notests console=ttyS0 quiet LD_LIBRARY_PATH=" + kernel.LibraryDir +
		" rdinit=" + kernel.InitPath + " -- --internal-role=" + InitRole
	// Port is the name of the one virtio-serial port, whose number is 1.
	Port = "postern"
	// Greeting comes first, since the guest's kernel drops what arrives before the port is open.
	Greeting = "postern\n"
	// RelayPort is where init takes the connections to published ports. Each starts with a netip.AddrPort
	// in a message, and init answers with an empty Reply once it has connected there.
	RelayPort = 4
)

// The sizes that a message may have.
const (
	MaxReply = 8 << 10
	MaxCall  = 64 << 20
)

// Call is a request to init. One field is set. Unless it says otherwise, it has one Reply.
type Call struct {
	// Setup comes first, and once.
	Setup *Setup `json:",omitempty"`
	// Beat asks whether the guest is alive, and gives it the time.
	Beat time.Time `json:",omitzero"`
	// Start is followed by boxinit's Orders, and its Replies are boxinit's Reports, but for Started. See ProcessStreams.
	Start *Start `json:",omitempty"`
	// Signal goes to every process of the guest.
	Signal syscall.Signal `json:",omitempty"`
	// Find asks for the process behind a socket.
	Find *event.Flow `json:",omitempty"`
	// LocalhostPort makes a port of the guest's localhost lead to the host's.
	LocalhostPort uint16 `json:",omitempty"`
	// AcceptAgent is answered when a program connects to the ssh agent's socket. The stream then carries that connection.
	AcceptAgent bool `json:",omitempty"`
}

// Setup is how the guest is to be arranged.
type Setup struct {
	Time     time.Time
	Hostname string
	UID, GID int
	Umask    int
	IPv6     bool
	// Root makes the task root, on an overlay of the shared files. Writes to the paths in Through go past the overlay.
	Root    bool
	Through []wire.Text
	// SSHAgent is the path of the agent's socket, or "".
	SSHAgent wire.Text
}

// Start starts a process.
type Start struct {
	Task boxinit.Task
	// Main is set for the process with whose end all others are killed.
	Main bool
	// OneOutput is set if stderr is the same file as stdout. They then share a pipe, which keeps their order.
	OneOutput bool
}

// The places of the streams in the group of a Start. Each standard stream has the place of its number, plus StdinStream.
const (
	ControlStream = iota
	TerminalStream
	StdinStream
	StdoutStream
	StderrStream
	ProcessStreams
)

// Reply is a message from init.
type Reply struct {
	Error string `json:",omitempty"`
	// Release is the kernel's, in the reply to Setup.
	Release string `json:",omitempty"`
	// Process answers Find.
	Process event.Process `json:",omitzero"`

	// These are as in a boxinit.Report.
	Kind       boxinit.Kind   `json:",omitempty"`
	Status     int            `json:",omitempty"`
	Signal     syscall.Signal `json:",omitempty"`
	LocalModes uint32         `json:",omitempty"`
}

// Message is what Send and Receive carry.
type Message interface {
	Call | Reply | boxinit.Order | netip.AddrPort
}

const lengthSize = 4

// Send writes a message's length, in four bytes with the highest first, and then its JSON.
func Send[M Message](to io.Writer, message M) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Receive reads one message of at most limit bytes, and nothing beyond it.
func Receive[M Message](from io.Reader, limit uint32) (M, error) {
	var message M
	var header [lengthSize]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return message, err
	}
	length := binary.BigEndian.Uint32(header[:])
	if length > limit {
		return message, fmt.Errorf("%w: it has %d bytes", mux.ErrMalformed, length)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(from, body); err != nil {
		return message, err
	}
	if json.Unmarshal(body, &message) != nil {
		return message, fmt.Errorf("%w: it is not the JSON that was due", mux.ErrMalformed)
	}
	return message, nil
}
